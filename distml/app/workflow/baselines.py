"""The plain model that each learner has to beat."""

from typing import Any

from sklearn.base import clone

from distml.app.workflow.steps import joined, steps_of
from distml.catalog import ESTIMATORS, resolve

_TITLES = {
    "KNeighborsClassifier": "Euclidean neighbours",
    "GMMClassifier": "Maximum likelihood",
    "OneVsAllSVC": "Plain SVM",
}
# What a learner is with `max_iter=0`, where its start has a name.
_START_TITLES = {"LargeMarginHMM": "Maximum likelihood"}
_CARRIED_OVER = {"n_components", "prior_rows", "random_state", "class_weight"}


def baseline_to_fit(learner: list[Any]) -> list[Any]:
    """Return the steps of a fitted learner's baseline, unless it has none or implies it."""
    if len(learner) > 1:  # a transformer, then a vote
        return [clone(learner[-1])]
    own_name = type(learner[0]).__name__
    if (name := ESTIMATORS[own_name].baseline) is None:
        return []
    plain, options = resolve(name)(), learner[0].get_params()
    shared = _CARRIED_OVER & options.keys() & plain.get_params().keys()
    plain.set_params(**{key: options[key] for key in shared})
    if name == own_name:
        plain.set_params(max_iter=0)
    is_scaled = getattr(learner[0], "scaling_", None) == "standard"
    return [resolve("StandardScaler")()] * is_scaled + [plain]


def implied_baseline(model: Any) -> Any:
    """Return the Euclidean vote of the training rows, if a learner has kept them, or else None."""
    *before, last = steps_of(model)
    if type(last).__name__ in _TITLES or not {"rows_", "codes_"} <= vars(last).keys():
        return None
    vote = resolve("KNeighborsClassifier")(last.n_neighbors)
    return joined([*before, vote.fit(last.rows_, last.classes_[last.codes_])])


def baseline_title(baseline: Any) -> str:
    """Name a baseline for what it stands for."""
    names = [type(step).__name__ for step in steps_of(baseline)]
    is_start = getattr(steps_of(baseline)[-1], "max_iter", None) == 0
    title = _TITLES.get(names[-1]) or (is_start and _START_TITLES.get(names[-1], "Before learning"))
    is_plain = set(names[:-1]) <= {"StandardScaler", "PCA"}
    return title if title and is_plain else f"Baseline: {' + '.join(names)}"
