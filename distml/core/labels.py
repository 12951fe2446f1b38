"""Labels in and out: learners see them as codes from 0, and users get their own back."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import column_or_1d

from distml.core.limits import check_classes
from distml.core.names import as_text
from distml.core.stored import State, Stored
from distml.core.tags import TakesSparse
from distml.core.vectors import as_vector, concatenated, factorized, is_text

# Predictions have the type of the classes, so one longer name would pad every row.
_MOST_PADDED_BYTES = 128


def encode_labels(
    y: Any, n_rows: int, *, min_classes: int = 2, any_number: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each row's index among them.

    A learner that holds nothing for each class can take `any_number`, such as product ids.
    """
    classes, codes = classes_and_codes(y, n_rows)
    if classes.dtype.kind == "f" and (classes != np.round(classes)).any():
        row = np.argmax((classes != np.round(classes))[codes])
        value = classes[codes[row]]
        raise ValueError(f"Unknown label type: y is continuous, with {value} at row {row}")
    if len(classes) < min_classes:
        raise ValueError(
            f"y needs at least {min_classes} classes, but {n_rows} rows have {len(classes)} class"
        )
    if not any_number:
        check_classes(len(classes), "y")
    return _unpadded(classes), codes


def merged_classes(earlier: np.ndarray, added: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the sorted classes of two sets, and the codes that each set's own get among them."""
    if is_text(earlier) != is_text(added):
        raise ValueError(f"y has labels like {added[0]!r}, but the model's are like {earlier[0]!r}")
    if is_text(earlier) and isinstance(earlier[0], bytes) != isinstance(added[0], bytes):
        are_bytes = isinstance(earlier[0], bytes)
        added = np.array([name.encode() if are_bytes else name for name in as_text(added)], object)
    classes, codes = factorized(concatenated([earlier, added]))
    return _unpadded(classes), codes[: len(earlier)], codes[len(earlier) :]


def encode_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Return each row's index among the sorted groups, if there are any."""
    if groups is None:
        return None
    groups = as_vector(groups, "groups").ravel()
    if len(groups) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but groups has {len(groups)} entries")
    try:
        return factorized(groups)[1]
    except TypeError:
        raise ValueError("groups mixes text with numbers or missing values") from None


def classes_and_codes(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Factorize one label a row, of any number of classes, and raise at the first missing one."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    labels = column_or_1d(as_vector(y, "y"), warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(labels)} labels")
    try:
        classes, codes = factorized(labels)
        if not _is_missing(classes).any():
            return classes, codes
    except TypeError:  # as None or NaN among text also gives
        if not _is_missing(labels).any():
            raise ValueError("Unknown label type: y mixes text with numbers") from None
    row = np.argmax(_is_missing(labels))
    raise ValueError(f"y has a missing label (NaN, infinity or empty) at row {row} (from 0)")


def _is_missing(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind == "f":
        return ~np.isfinite(labels)
    if labels.dtype.kind in "SU":
        return np.char.str_len(labels) == 0
    if labels.dtype.kind == "O":
        return np.array([not _is_label(label) for label in labels], bool)
    return np.zeros(len(labels), bool)


def _is_label(value: Any) -> bool:
    if isinstance(value, str | bytes):
        return len(value) > 0
    return isinstance(value, int | float | np.number | np.bool_) and bool(np.isfinite(value))


def _unpadded(classes: np.ndarray) -> np.ndarray:
    return classes.astype(object) if classes.itemsize > _MOST_PADDED_BYTES else classes


def _unpad_classes(state: State) -> None:
    if "classes_" in state:
        state["classes_"] = _unpadded(state["classes_"])


def accuracy(y: Any, predicted: Any, sample_weight: Any = None) -> float:
    """Return the share of rows whose label is predicted. Bytes equal the text that they spell."""
    answers, answered = factorized(np.asarray(predicted))
    classes, codes = classes_and_codes(y, len(answered))
    if is_text(classes) != is_text(answers):
        raise ValueError(
            f"y has labels like {classes[0]!r}, but the model's are like {answers[0]!r}"
        )
    spell: Any = as_text if is_text(classes) else np.ndarray.tolist
    index = {name: code for code, name in enumerate(spell(classes))}
    as_codes = np.array([index.get(name, -1) for name in spell(answers)], np.int32)
    return float(np.average(as_codes[answered] == codes, weights=sample_weight))


class Classifier(TakesSparse, ClassifierMixin):
    """Scores by computing a lazy prediction once, for labels of any type."""

    _stored = Stored(upgrade=_unpad_classes)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose label is predicted."""
        return accuracy(y, self.predict(X), sample_weight)
