"""The plain model that each learner has to beat."""

from typing import Any

from sklearn.base import clone

from distml.catalog import resolve
from distml.workflow.steps import joined, steps_of

_TITLES = {
    "KNeighborsClassifier": "Euclidean neighbours",
    "GMMClassifier": "Maximum likelihood",
    "OneVsAllSVC": "Plain SVM",
}
# For learners that are no vote of neighbours: the baseline, and the options that carry over.
_BASELINES = {
    "LargeMarginGMM": ("GMMClassifier", ["n_components", "random_state"]),
    "LargeMarginHMM": ("LargeMarginHMM", ["n_components", "random_state"]),
    "GASVM": ("OneVsAllSVC", ["class_weight"]),
}


def baseline_to_fit(learner: list[Any]) -> list[Any]:
    """Return the steps of a fitted learner's baseline, unless it has none or implies it."""
    if len(learner) > 1:  # a transformer, then a vote
        return [clone(learner[-1])]
    if (first := type(learner[0]).__name__) not in _BASELINES:
        return []
    name, shared = _BASELINES[first]
    options = {key: value for key, value in learner[-1].get_params().items() if key in shared}
    options |= {"max_iter": 0} if name == first else {}  # the start is the baseline
    is_scaled = getattr(learner[0], "scaling_", None) == "standard"
    return [resolve("StandardScaler")()] * is_scaled + [resolve(name)(**options)]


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
    if getattr(steps_of(baseline)[-1], "max_iter", None) == 0 and names[-1] == "LargeMarginHMM":
        names[-1] = "GMMClassifier"
    is_plain = names[-1] in _TITLES and set(names[:-1]) <= {"StandardScaler", "PCA"}
    return _TITLES[names[-1]] if is_plain else f"Baseline: {' + '.join(names)}"
