"""Weights of rows and of classes. A row of weight 2 counts as that row given twice."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from distml.core.options import check_number
from distml.core.vectors import as_vector


def checked_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Return one float64 weight a row, or None if none are given."""
    if sample_weight is None:
        return None
    given = (
        sample_weight if np.isscalar(sample_weight) else as_vector(sample_weight, "sample_weight")
    )
    try:
        weights = np.array(given, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(f"X has {n_rows} rows, but sample_weight has shape {weights.shape}")
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if (is_wrong := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = is_wrong.argmax()
        raise ValueError(
            f"sample_weight has {weights[row]:g} at row {row} (from 0); "
            "weights must be finite and not negative"
        )
    if not weights.any():
        raise ValueError("sample_weight must have at least one weight that is not zero")
    return weights


def class_weights(class_weight: Any, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return a factor for each class. "balanced" evens out their `totals` of weight."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.mean() / totals
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}")
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class, so a spare key is only suspect if some class has no weight.
    if unknown and not all(label in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, but the classes are {labels}")
    for label, weight in class_weight.items():
        check_number(f"class_weight[{label!r}]", weight)
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
