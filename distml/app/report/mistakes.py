"""The rows that a model is most surely wrong on. Their labels are the first to check."""

from typing import Any, NamedTuple

import numpy as np

from distml.app.workflow.evaluation import Evaluation
from distml.app.workflow.steps import apply, steps_of
from distml.core.names import as_text
from distml.data.dataset import Dataset
from distml.data.table import Table


class Mistake(NamedTuple):
    """`row` counts from 1. `lead` is the predicted class's score less the true one's."""

    row: int
    id: str | None
    truth: str
    predicted: str
    lead: float | None


def scoring_method(model: Any) -> str | None:
    """Name what scores each class. Probabilities come second, as they run into 0 and 1."""
    methods = "decision_function", "predict_proba"
    return next((name for name in methods if hasattr(steps_of(model)[-1], name)), None)


def worst_mistakes(model: Any, data: Dataset, result: Evaluation, count: int) -> list[Mistake]:
    """Return the mistakes with the greatest lead, or the first ones if there are no scores."""
    n_classes = len(steps_of(model)[-1].classes_)
    rows = np.flatnonzero(result.is_wrong & (result.truth < n_classes))
    leads = _leads(model, data, result, rows, n_classes) if len(rows) else None
    order = np.arange(len(rows)) if leads is None else np.argsort(-leads, kind="stable")
    return [
        Mistake(
            int(row) + 1,
            None if data.ids is None else as_text(np.asarray(data.ids)[row : row + 1])[0],
            result.classes[result.truth[row]],
            result.classes[result.predicted[row]],
            None if leads is None else float(leads[place]),
        )
        for place, row in zip(order[:count], rows[order[:count]], strict=True)
    ]


def _leads(
    model: Any, data: Dataset, result: Evaluation, rows: np.ndarray, n_classes: int
) -> np.ndarray | None:
    if (method := scoring_method(model)) is None:
        return None
    if result.lengths is None:
        scores = apply(model, method, Dataset(data.X.select(rows)))
    else:  # a row's scores depend on its whole sequence
        scores = apply(model, method, data).select(rows)
    if scores.shape[1:] not in ((), (n_classes,)):  # one for each pair of classes
        return None
    table = Table(scores, result.truth[rows], result.predicted[rows])
    return table.map(_lead, tail=(), dtype=float).to_numpy()


def _lead(scores: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    if scores.ndim == 1:  # of two classes
        return np.abs(scores)
    rows = np.arange(len(scores))
    return np.nan_to_num(scores[rows, predicted] - scores[rows, truth])
