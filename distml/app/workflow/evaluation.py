"""How often a classifier is wrong, and on which classes."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array

from distml.app.speech.phones import fold_to_39, is_timit
from distml.app.workflow.losses import balanced_losses, error_losses, f1_losses
from distml.app.workflow.steps import apply, matched, steps_of, taken_by
from distml.app.workflow.uncertainty import error_interval, units_of, weighted_interval
from distml.core.labels import classes_and_codes
from distml.core.limits import MAX_CLASSES, check_classes
from distml.core.names import as_text, listed, meaning_of
from distml.core.progress import tracked
from distml.core.vectors import concatenated, factorized
from distml.core.weights import checked_weights
from distml.data.dataset import Dataset

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's predictions and the true labels, with the scores that follow from them.

    Attributes
    ----------
    classes : list of str
        The model's classes, then any that only the test rows have.
    truth, predicted : ndarray of shape (n_rows,)
        Indices into `classes`.
    lengths : ndarray of shape (n_sequences,), optional
        Of the sequences, if the model decoded them whole.
    units : ndarray of shape (n_rows,), optional
        Each row's group or sequence, numbered from 0. Rows of one unit may err together.
    weights : ndarray of shape (n_rows,), optional
        Positive weights, which the errors and macro-F1 go by. Counts of rows ignore them.
    """

    classes: list[str]
    truth: np.ndarray
    predicted: np.ndarray
    lengths: np.ndarray | None = None
    units: np.ndarray | None = None
    weights: np.ndarray | None = None

    @property
    def _row_weights(self) -> np.ndarray:
        return np.ones(len(self.truth)) if self.weights is None else self.weights

    @property
    def is_wrong(self) -> np.ndarray:
        """Whether each row was misclassified, of shape (n_rows,)."""
        return self.truth != self.predicted

    @property
    def error(self) -> float:
        """The share of the rows that were misclassified."""
        return float(np.average(self.is_wrong, weights=self.weights))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of the error. Without `units` it is Clopper and Pearson's exact one."""
        if self.weights is None:
            return error_interval(self.is_wrong, self.units)
        losses = error_losses(self.truth, self.predicted, self.weights)
        return weighted_interval(self.error, losses, self.weights, self.units)

    @property
    def balanced_error(self) -> float:
        """The mean of the classes' errors, in which a rare class counts as much as a common one."""
        return float(balanced_losses(self.truth, self.predicted, self._row_weights).mean())

    @property
    def macro_f1(self) -> float:
        """The mean F1 score of the classes that are true or predicted. More is better."""
        return 1 - float(f1_losses(self.truth, self.predicted, self._row_weights).mean())

    def confusion(self) -> np.ndarray:
        """Count the rows of each true class (down) by their predicted class (across)."""
        return self.sparse_confusion().toarray()

    def sparse_confusion(self) -> csr_array:
        """Return the same counts in memory that does not grow with the square of the classes."""
        size = len(self.classes)
        ones = np.ones(len(self.truth), np.int64)
        return coo_array((ones, (self.truth, self.predicted)), shape=(size, size)).tocsr()

    def commonest_mistakes(self, count: int) -> list[tuple[str, str, int]]:
        """Return the true class, the predicted class and the rows of the largest confusions."""
        cells = self.sparse_confusion().tocoo()
        pairs = zip((-cells.data).tolist(), cells.row.tolist(), cells.col.tolist(), strict=True)
        worst = sorted((rows, a, b) for rows, a, b in pairs if a != b)[:count]
        return [(self.classes[a], self.classes[b], -rows) for rows, a, b in worst]

    def timit_errors(self) -> dict[str, float]:
        """Return the 48-way and the 39-way error if the classes are TIMIT's phones."""
        if not is_timit(self.classes):
            return {}
        folded = fold_to_39(self.classes)
        is_wrong = folded[self.truth] != folded[self.predicted]
        return {
            "error_48": self.error,
            "error_39": float(np.average(is_wrong, weights=self.weights)),
        }

    def sequence_errors(self) -> dict[str, float]:
        """Return the phone error rate of decoded sequences, for TIMIT also on 39 phones."""
        if self.lengths is None:
            return {}
        from distml.learners.gaussian.hmm.phone_errors import phone_error_rate

        names = {"phone_error": np.arange(len(self.classes))}
        if is_timit(self.classes):
            names["phone_error_39"] = np.unique(fold_to_39(self.classes), return_inverse=True)[1]
        return {
            name: phone_error_rate(codes[self.truth], codes[self.predicted], self.lengths)
            for name, codes in names.items()
        }

    def summary(self) -> dict[str, Any]:
        """Return every figure as plain values."""
        confusion = self.sparse_confusion()
        counts, hits = confusion.sum(axis=1).tolist(), confusion.diagonal().tolist()
        totals = np.bincount(self.truth, self._row_weights, len(counts))
        errors = np.bincount(self.truth, self._row_weights * self.is_wrong, len(counts))
        errors = (errors / np.where(totals > 0, totals, 1)).tolist()
        return {
            "error": self.error,
            "interval": list(self.interval),
            "balanced_error": self.balanced_error,
            "macro_f1": self.macro_f1,
            "rows": len(self.truth),
            "wrong": int(self.is_wrong.sum()),
            **({} if self.weights is None else {"weight": float(self.weights.sum())}),
            **self.timit_errors(),
            **self.sequence_errors(),
            "classes": self.classes,
            "per_class": {
                name: {"rows": count, "wrong": count - hit, "error": error}
                for name, count, hit, error in zip(self.classes, counts, hits, errors, strict=True)
                if count
            },
            "confusion": confusion.toarray().tolist() if len(counts) <= MAX_CLASSES else None,
        }


def evaluate(model: Any, data: Dataset, sample_weight: Any = None) -> Evaluation:
    """Predict the labels of some test rows, and compare them with the true ones.

    Parameters
    ----------
    model : estimator
        A fitted classifier, or a `Pipeline` that ends in one.
    data : Dataset
        Columns are matched by name, where both the model and the data have names.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts. Rows of weight 0 are left out.

    Returns
    -------
    Evaluation
    """
    predicted = apply(model, "predict", matched(model, data))
    blocks = tracked(predicted.blocks(), "predict", len(predicted), len)
    last = steps_of(model)[-1]
    result = compare(data.y, concatenated(blocks), last.classes_)
    lengths, units = taken_by(last.predict, data).get("lengths"), units_of(data)
    result = weighted(replace(result, lengths=lengths, units=units), sample_weight)
    if unseen := [result.classes[c] for c in np.unique(result.truth) if c >= len(last.classes_)]:
        logger.warning(
            "rows labelled %s count as wrong: the model has no such class", listed(unseen, 5)
        )
    return result


def weighted(result: Evaluation, sample_weight: Any) -> Evaluation:
    """Phone errors are edits of whole sequences, which the weights of rows say nothing of."""
    if (weights := checked_weights(sample_weight, len(result.truth))) is None:
        return result
    kept = np.flatnonzero(weights)
    units = None if result.units is None else factorized(result.units[kept])[1]
    rows = result.truth[kept], result.predicted[kept]
    return Evaluation(result.classes, *rows, units=units, weights=weights[kept])


def compare(y: Any, predicted: np.ndarray, classes: np.ndarray) -> Evaluation:
    """Set predictions against labels, which another file may have spelled in another way."""
    found, truth = classes_and_codes(y, len(predicted))
    known = as_text(classes)
    names = respelled(as_text(found), known)
    unseen = sorted(set(names) - set(known))
    check_classes(len(unseen), "beyond the model's, the test data")
    if len(unseen) == len(set(names)):
        raise ValueError(
            f"no label is among the model's classes: the data has {listed(names, 5)} and the model "
            f"{listed(known, 5)}; is --label the right column? New classes can be scored with "
            "--retrieval"
        )
    index = {name: position for position, name in enumerate(known + unseen)}
    answers, answered = factorized(predicted)
    true, given = (np.array([index[n] for n in own], np.int32) for own in (names, as_text(answers)))
    return Evaluation(known + unseen, true[truth], given[answered])


def respelled(names: list[str], known: list[str]) -> list[str]:
    """Take 6 for the model's 6.0000, or Cat for its cat, unless the model tells them apart."""
    by_meaning = {meaning_of(name): name for name in known}
    if len(by_meaning) < len(known):
        return names
    return [by_meaning.get(meaning_of(name), name) for name in names]
