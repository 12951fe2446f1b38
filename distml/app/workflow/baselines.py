"""The plain model that each learner has to beat."""

from typing import Any

import numpy as np
from sklearn.base import clone

from distml.app.workflow.steps import fit_steps, is_preparation, joined, steps_of
from distml.catalog import entry_of, resolve
from distml.data.dataset import Dataset
from distml.learners.neighbors.classifier import KNeighborsClassifier, Voting
from distml.learners.preprocessing.encoder import TableEncoder
from distml.learners.preprocessing.scaler import StandardScaler
from distml.optim.growing import has_gained

_CARRIED_OVER = {"n_components", "prior_rows", "random_state", "class_weight"}


def baseline_to_fit(learner: list[Any]) -> list[Any]:
    """Return the steps of a fitted learner's baseline, unless it has none or implies it."""
    if len(learner) > 1:  # a transformer, then a vote
        return [clone(learner[-1]).set_params(n_neighbors="auto")]
    if (entry := entry_of(learner[0])) is None or entry.baseline is None:
        return []
    plain, options = resolve(entry.baseline)(), learner[0].get_params()
    shared = _CARRIED_OVER & options.keys() & plain.get_params().keys()
    plain.set_params(**{key: options[key] for key in shared})
    if n_landmarks := getattr(learner[0], "n_landmarks_", None):  # exact SVMs could take hours
        plain.set_params(n_landmarks=n_landmarks)
    if type(plain) is type(learner[0]):
        plain.set_params(max_iter=0)
    is_scaled = getattr(learner[0], "scaling_", None) == "standard"
    return [StandardScaler()] * is_scaled + [plain]


def implied_baseline(model: Any) -> Any:
    """Return the best plain vote of the training rows, if a learner has kept them, or None."""
    *before, last = steps_of(model)
    if isinstance(last, KNeighborsClassifier) or not isinstance(last, Voting):
        return None
    groups = last.groups_
    if groups is not None:  # each row that was added since is a group of its own
        groups = np.append(groups, len(groups) + np.arange(len(last.codes_) - len(groups)))
    vote = KNeighborsClassifier("auto").fit(last.rows_, last.classes_[last.codes_], groups=groups)
    return joined([*before, *best_scaled(before, [vote])])


def best_scaled(before: list[Any], plain: list[Any]) -> list[Any]:
    """Return a fitted baseline, or if it is a vote that clearly gains by a scaler, that pair.

    Otherwise a metric would get the credit for putting the columns on one scale.
    """
    vote, is_raw = plain[-1], all(isinstance(step, TableEncoder) for step in before)
    if not (is_raw and isinstance(vote, KNeighborsClassifier)):
        return plain
    scaled = [StandardScaler(), clone(vote)]
    fit_steps(scaled, vote.rows_, Dataset(vote.rows_, vote.classes_[vote.codes_], vote.groups_))
    is_better = has_gained(vote._training_mistakes(), scaled[-1]._training_mistakes())
    return scaled if is_better else plain


def baseline_title(baseline: Any) -> str:
    """Name a baseline for what it stands for."""
    *before, last = steps = steps_of(baseline)
    if (entry := entry_of(last)) and all(map(is_preparation, before)):
        is_start = getattr(last, "max_iter", None) == 0
        size = f", a vote of {last.n_neighbors_}" if isinstance(last, Voting) else ""
        if size and any(isinstance(step, StandardScaler) for step in before):
            size = f" after standardising{size}"
        if (metric := getattr(last, "metric", "euclidean")) != "euclidean" and entry.title:
            return f"Neighbours by {metric.replace('_', ' ')}{size}"
        if entry.title and (is_start or entry.baseline is None):
            return entry.title + size
        if is_start:
            return "Before learning"
    return f"Baseline: {' + '.join(type(step).__name__ for step in steps)}"
