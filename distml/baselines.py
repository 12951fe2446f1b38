"""The plain model that each learner has to beat."""

from typing import Any

from distml.catalog import resolve
from distml.steps import joined, steps_of

_TITLES = {
    "KNeighborsClassifier": "Euclidean neighbours",
    "GMMClassifier": "Maximum likelihood",
    "OneVsAllSVC": "Plain SVM",
}
# By a learner's first step: its baseline, and the options of its last step that carry over.
_BASELINES = {
    "MEGM": ("KNeighborsClassifier", ["n_neighbors"]),
    "LargeMarginGMM": ("GMMClassifier", ["n_components", "random_state"]),
    "LargeMarginHMM": ("LargeMarginHMM", ["n_components", "random_state"]),
    "GASVM": ("OneVsAllSVC", ["class_weight"]),
}


def baseline_to_fit(learner: list[Any]) -> list[Any]:
    """Return the steps of a fitted learner's baseline, unless it has none or implies it."""
    if (first := type(learner[0]).__name__) not in _BASELINES:
        return []
    name, shared = _BASELINES[first]
    options = {key: value for key, value in learner[-1].get_params().items() if key in shared}
    options |= {"max_iter": 0} if name == first else {}  # the start is the baseline
    is_scaled = getattr(learner[0], "scaling_", None) == "standard"
    return [resolve("StandardScaler")()] * is_scaled + [resolve(name)(**options)]


def implied_baseline(model: Any) -> Any:
    """Return the Euclidean vote of an `LMNNClassifier`'s own training rows, or else None."""
    *before, last = steps_of(model)
    if type(last).__name__ != "LMNNClassifier":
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
