"""Columns that are constant but for rounding, such as `(start + 0.3) - start`.

Scaled to unit variance, such a column is noise that can be far larger in other rows.
"""

import numpy as np

from distml.core.gaps import column_ranges
from distml.data.rows import Rows
from distml.data.table import Table

# What a chain of operations can lose in float64, as a share of a value.
_FLOAT64_ROUNDING = 1e-13

# A difference of large numbers is rounded far more coarsely than its own size suggests. That is
# looked for in a column this faint, both in itself and beside its mean or another column.
_FAINT, _FAINT_SHARE = 1e-3, 1e-3

_SAMPLE_ROWS, _MOST_VALUES, _MOST_BITS = 256, 40, 5


def rounding_share(dtype: np.dtype) -> float:
    """Return the share of a value that may be rounding error."""
    return max(_FLOAT64_ROUNDING, float(np.finfo(dtype).eps))


def varying_columns(rows: Rows, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Tell for each column whether it varies by more than rounding, given its moments."""
    deviations = np.sqrt(variance)
    varies = deviations > rounding_share(rows.dtype) * np.abs(mean)
    faint = np.minimum(_FAINT, _FAINT_SHARE * np.maximum(np.abs(mean), deviations.max()))
    if len(suspects := np.flatnonzero(varies & (deviations < faint))):
        rows = rows.take_columns(suspects.tolist())
        below, above = Table(rows).reduce(column_ranges, combine=np.maximum)
        values = np.vstack([rows.sample(_SAMPLE_ROWS), -below, above], dtype=np.float64)
        varies[suspects] = [not _is_one_rounded_value(own) for own in values.T]
    return varies


def _is_one_rounded_value(values: np.ndarray) -> bool:
    """Roundings of one number are few, and most lie a few powers of two from the next."""
    steps = np.diff(np.unique(values))
    digits = np.ldexp(np.frexp(steps)[0], _MOST_BITS)
    is_short = np.abs(digits - digits.round()) < 1e-3
    return len(steps) < _MOST_VALUES and 2 * is_short.sum() >= len(steps)
