"""NumPy's masked arrays, whose masks `np.asarray` drops. A masked value counts as a NaN."""

from typing import Any

import numpy as np


def with_mask(values: Any) -> np.ndarray:
    """Convert to an array that keeps any mask, also from a dask array or a list of rows."""
    if hasattr(values, "compute"):
        values = values.compute()
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        return np.ma.stack(values)
    return np.asanyarray(values)


def nan_filled(values: Any) -> np.ndarray:
    """Return numbers as a plain array, which is of floats with NaN if any were masked."""
    array = with_mask(values)
    if np.ma.is_masked(array):
        array = np.ma.filled(array if array.dtype.kind == "f" else array.astype(float), np.nan)
    return np.asarray(array)


def unmasked(values: Any, name: str) -> np.ndarray:
    """Return a plain array, and raise at the first masked value."""
    array = with_mask(values)
    if np.ma.is_masked(array):
        row = np.argwhere(np.atleast_1d(np.ma.getmaskarray(array)))[0, 0]
        raise ValueError(f"{name} has a missing value (masked, like NaN) at row {row} (from 0)")
    return np.asarray(array)
