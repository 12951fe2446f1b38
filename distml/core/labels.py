"""Labels in and out: learners see them as codes from 0, and users get their own back."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import column_or_1d

from distml.core.limits import check_classes
from distml.core.masks import unmasked
from distml.core.names import as_text


def encode_labels(y: Any, n_rows: int, *, min_classes: int = 2) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each row's index among them."""
    labels = label_vector(y, n_rows)
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        row = np.argmax(labels != np.round(labels))
        raise ValueError(f"Unknown label type: y is continuous, with {labels[row]} at row {row}")
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise ValueError("Unknown label type: y mixes text with numbers") from None
    if len(classes) < min_classes:
        raise ValueError(
            f"y needs at least {min_classes} classes, but {n_rows} rows have {len(classes)} class"
        )
    check_classes(len(classes), "y")
    return classes, codes.astype(np.int32)


def label_vector(y: Any, n_rows: int) -> np.ndarray:
    """Bring one label a row to the driver, and raise at the first that is missing."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    labels = column_or_1d(unmasked(y, "y"), warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(labels)} labels")
    if (missing := _is_missing(labels)).any():
        row = np.argmax(missing)
        raise ValueError(f"y has a missing label (NaN, infinity or empty) at row {row} (from 0)")
    return labels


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


class Classifier(ClassifierMixin):
    """Scores by computing a lazy prediction once, for labels of any type."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows whose label is predicted."""
        predicted = np.asarray(self.predict(X))
        labels = label_vector(y, len(predicted))
        if _is_text(labels) != _is_text(predicted):
            raise ValueError(
                f"y has labels like {labels[0]!r}, but the model's are like {predicted[0]!r}"
            )
        if labels.dtype.kind != predicted.dtype.kind and _is_text(labels):
            labels, predicted = np.array(as_text(labels)), np.array(as_text(predicted))
        weights = None if sample_weight is None else unmasked(sample_weight, "sample_weight")
        return float(np.average(predicted == labels, weights=weights))


def _is_text(labels: np.ndarray) -> bool:
    return isinstance(labels[0], str | bytes)
