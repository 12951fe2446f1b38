"""With more columns than rows, all that depends on inner products can be done in the rows' span."""

import numpy as np


def span_basis(rows: np.ndarray) -> np.ndarray:
    """Return orthonormal columns, no more than there are rows, whose span holds the rows."""
    return np.linalg.qr(rows.T)[0]


def in_span(rows: np.ndarray) -> np.ndarray:
    """Return `rows @ span_basis(rows)`, which has the rows' inner products, without the basis."""
    return np.ascontiguousarray(np.transpose(np.linalg.qr(rows.T, mode="r")))
