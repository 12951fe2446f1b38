"""The plain model that each learner has to beat."""

from typing import Any

from sklearn.pipeline import make_pipeline

from distml.catalog import resolve

TITLES = {
    "KNeighborsClassifier": "Euclidean neighbours",
    "GMMClassifier": "Maximum likelihood",
    "OneVsAllSVC": "Plain SVM",
}

_BASELINES = {
    "LMNNClassifier": "KNeighborsClassifier",
    "KNeighborsClassifier": "KNeighborsClassifier",
    "LargeMarginGMM": "GMMClassifier",
    "GASVM": "OneVsAllSVC",
}
_SHARED_OPTIONS = ("n_neighbors", "weights", "class_weight", "random_state")


def matching_baseline(learner: list[Any]) -> Any:
    """Return an unfitted baseline for the fitted steps of a learner, or None if it is plain."""
    last = learner[-1]
    name = _BASELINES.get(type(last).__name__)
    if name is None or (name == type(last).__name__ and len(learner) == 1):
        return None
    baseline = resolve(name)()
    shared = [*_SHARED_OPTIONS, *["n_components"] * (name == "GMMClassifier")]
    options = last.get_params(deep=False)
    return baseline.set_params(
        **{key: options[key] for key in shared if key in options and key in baseline.get_params()}
    )


def joined(steps: list[Any]) -> Any:
    """Return the one model that some steps form."""
    return make_pipeline(*steps) if len(steps) > 1 else steps[0]
