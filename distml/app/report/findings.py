"""What the report says about a model, as numbers."""

from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.extmath import randomized_svd

from distml.app.workflow.evaluation import Evaluation
from distml.app.workflow.steps import apply, embed, is_preparation, steps_of, through
from distml.app.workflow.uncertainty import paired_p_value
from distml.core.names import as_text
from distml.data.dataset import Dataset
from distml.data.rows import Rows
from distml.learners.metric.base import LinearMetric
from distml.learners.neighbors.classifier import KNeighborsClassifier
from distml.learners.preprocessing.encoder import TableEncoder
from distml.learners.preprocessing.pca import PCA
from distml.learners.preprocessing.scaler import StandardScaler

_SAMPLE_ROWS, _SAMPLE_VALUES = 1500, 2**24
_SHUFFLED_ROWS, _SHUFFLED_COLUMNS = 100_000, 500

LISTED_FEATURES = 12

# A ranking needs its first column to be this many times the mean, and the listed ones to have this
# share of all. Fewer changed predictions than the last are a handful of borderline rows.
_LEAST_EXCESS, _LEAST_SHARE, _LEAST_CHANGE = 1.3, 1 / 3, 0.02


class Difference(NamedTuple):
    """Rows that only one of two models gets right, and the two-sided p-value of that."""

    mended: int
    broken: int
    p_value: float


class Relevance(NamedTuple):
    """A weight for each named column. `method` is "metric" or "shuffle"."""

    names: list[str]
    weights: np.ndarray
    method: str

    @property
    def is_telling(self) -> bool:
        """Tell whether some columns stand out. An embedding's all weigh about the same."""
        heaviest = np.sort(self.weights)[-LISTED_FEATURES:]
        if self.method == "shuffle" and heaviest[-1] < _LEAST_CHANGE:
            return False
        is_uneven = heaviest[-1] > _LEAST_EXCESS * self.weights.mean()
        return bool(is_uneven and heaviest.sum() > _LEAST_SHARE * self.weights.sum())


def difference(model: Evaluation, baseline: Evaluation) -> Difference:
    mended, broken = baseline.is_wrong & ~model.is_wrong, model.is_wrong & ~baseline.is_wrong
    p_value = paired_p_value(mended, broken, model.units, model.weights)
    return Difference(int(mended.sum()), int(broken.sum()), p_value)


def sample_indices(shape: tuple[int, ...]) -> np.ndarray:
    """Choose the rows that are drawn."""
    count = min(shape[0], _SAMPLE_ROWS, max(2, _SAMPLE_VALUES // shape[1]))
    return np.sort(np.random.default_rng(0).choice(shape[0], count, replace=False))


def training_rounds(value: Any) -> list[dict[str, Any]]:
    """Return the rounds with an objective, of the model or else of the first learner inside it."""
    if isinstance(value, list | tuple):
        return next(filter(None, map(training_rounds, value)), [])
    if not isinstance(value, BaseEstimator):
        return []
    history = getattr(value, "history_", ())
    rounds = [r for r in history if isinstance(r, dict) and np.isfinite(r.get("objective", np.nan))]
    return rounds or training_rounds(list(vars(value).values()))


def views(model: Any, sample: np.ndarray) -> dict[str, np.ndarray]:
    """Return the rows on two principal axes, as the learner gets them and as it makes them."""
    steps = steps_of(model)
    n_prepared = len([*takewhile(is_preparation, steps)])
    before = through(steps[:n_prepared], Rows.from_array(sample))
    if before.dtype.kind not in "biuf":  # the classifier itself takes text
        return {}
    spaces = {"Before": before}
    has_metric = getattr(steps[-1], "metric_learner_", True) is not None  # GASVM may learn none
    if has_metric and (after := embed(steps[n_prepared:], before)) is not None:
        spaces["After the metric"] = after
    elif hasattr(steps[-1], "decision_function"):
        scores = apply(model, "decision_function", Dataset(Rows.from_array(sample))).to_numpy()
        gaps = scores - scores.max(axis=1, keepdims=True) if scores.ndim == 2 else scores
        # Quadratic scores have long tails, which would crowd most rows into a corner.
        spaces["After, by the classes' scores"] = Rows.from_array(np.arcsinh(gaps))
    planes = {title: _plane(rows.to_numpy()) for title, rows in spaces.items()}
    return {title: _facing(plane, planes["Before"]) for title, plane in planes.items()}


def _plane(rows: np.ndarray) -> np.ndarray:
    """Rows of one column are spread at random over the second axis."""
    rows = np.nan_to_num(rows.reshape(len(rows), -1).astype(np.float64), posinf=0, neginf=0)
    rows -= rows.mean(axis=0)
    if min(rows.shape) == 1:
        return np.column_stack([rows[:, 0], np.random.default_rng(0).random(len(rows))])
    return rows @ randomized_svd(rows, 2, random_state=0)[2].T


def _facing(plane: np.ndarray, first: np.ndarray) -> np.ndarray:
    """An axis has no direction of its own, so let each run as it does in the first view."""
    return plane * np.where((plane * first).sum(axis=0) < 0, -1, 1)


def relevance(model: Any, sample: np.ndarray) -> Relevance | None:
    """Weigh the columns by the metric, or else by what shuffling each one does to predictions."""
    steps = steps_of(model)
    names = _column_names(steps[0], sample.shape[1])
    if isinstance(steps[0], TableEncoder) and all(map(_is_linear, steps[1:])):
        # A user's column weighs as much as all that were made of it.
        encoded = through(steps[:1], Rows.from_array(sample)).to_numpy()
        shares = _squared_stretch(steps[1:], encoded.shape[1]) * encoded.var(axis=0, dtype=float)
        shares = np.bincount([column for column, _ in steps[0].outputs_], shares, len(names))
        return Relevance(names, shares / (shares.sum() or 1.0), "metric")
    if all(map(_is_linear, steps)):
        shares = _squared_stretch(steps, len(names)) * sample.var(axis=0, dtype=np.float64)
        return Relevance(names, shares / (shares.sum() or 1.0), "metric")
    if len(names) > _SHUFFLED_COLUMNS:
        return None
    return Relevance(names, _changes_when_shuffled(model, sample), "shuffle")


def _is_linear(step: Any) -> bool:
    """Tell whether a step scales or projects its columns, or measures them as they are."""
    if hasattr(step, "metric_learner_"):  # which is None if no metric was worth learning
        return step.metric_learner_ is not None
    return isinstance(step, KNeighborsClassifier | StandardScaler | PCA | LinearMetric)


def _column_names(first: Any, count: int) -> list[str]:
    names = getattr(first, "feature_names_in_", None)
    return [f"column {index + 1}" for index in range(count)] if names is None else as_text(names)


def _squared_stretch(steps: list[Any], n_columns: int) -> np.ndarray:
    """Return the squared distance that a unit step along each column comes to."""
    scales, matrix = np.ones(n_columns), None
    for step in steps:
        if hasattr(step, "components_"):  # a metric for each class counts as one tall metric
            components = np.reshape(step.components_, (-1, np.shape(step.components_)[-1]))
            matrix = components if matrix is None else components @ matrix
        elif getattr(step, "with_std", False) and matrix is None:
            scales = scales / step.scale_
        elif getattr(step, "with_std", False):
            matrix = matrix / step.scale_[:, None]
    return scales**2 * (1.0 if matrix is None else np.square(matrix).sum(axis=0))


def _changes_when_shuffled(model: Any, sample: np.ndarray) -> np.ndarray:
    """Return the share of predictions that change when each column is shuffled."""
    n_columns = sample.shape[1]
    n_rows = max(2, min(_SHUFFLED_ROWS, _SAMPLE_VALUES // n_columns) // n_columns)
    rows = np.random.default_rng(0).permutation(sample)[:n_rows]
    copies = np.tile(rows, (n_columns + 1, 1, 1))  # the last stays as it is
    for column in range(n_columns):
        copies[column, :, column] = np.roll(rows[:, column], 1)
    lengths = np.ones((n_columns + 1) * len(rows), int)  # rows drawn at random form no sequence
    stacked = Dataset(Rows.from_array(copies.reshape(-1, n_columns)), lengths=lengths)
    predicted = apply(model, "predict", stacked).to_numpy().reshape(n_columns + 1, -1)
    return (predicted[:-1] != predicted[-1]).mean(axis=1)
