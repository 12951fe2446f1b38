"""Numbers such as -9999 that many rows hold in the place of a gap.

They may fill most of a column, so they are told by their spelling as well as their distance.
"""

import numpy as np

from distml.core.gaps import LEAST_RATIO
from distml.data.rows import Rows
from distml.data.sparse import sparse_matrix

# Nines, and the ends of the integer types. In float32, so that a file's type does not matter.
_NINES = [10**digits - 1 for digits in range(2, 13)]
_FRACTIONS = [
    (10**digits - 1) / 10**places for digits in range(2, 8) for places in range(1, digits)
]
_ENDS = [2**bits - less for bits in (15, 16, 31, 32) for less in (0, 1)]
_SPELLINGS = np.array([*_NINES, *_FRACTIONS, *_ENDS, 1e20, 1e30], np.float32)

_FEWEST_ROWS, _LEAST_SHARE = 5, 0.01
# The sample is a few runs of rows, so that little of a compressed file is decoded.
_RUNS, _RUN_ROWS = 16, 32

# The rest of a column may have some wild values too.
_ORDINARY_SHARE = 0.99


def find_sentinels(sample: np.ndarray) -> dict[int, list[float]]:
    """Return the sentinels of each column that has any, given some rows with NaN for gaps."""
    fewest = max(_FEWEST_ROWS, _LEAST_SHARE * len(sample))
    rounded = _rounded(sample)
    is_spelled = np.abs(rounded) >= _SPELLINGS.min()
    is_spelled[is_spelled] = np.isin(np.abs(rounded[is_spelled]), _SPELLINGS)
    found = {}
    for column in np.flatnonzero(is_spelled.sum(axis=0) >= fewest).tolist():
        rest = sample[~is_spelled[:, column], column].astype(np.float64)
        if not len(rest := rest[np.isfinite(rest)]):
            continue
        distances = np.abs(rest - (median := np.median(rest)))
        reach = np.quantile(distances, _ORDINARY_SHARE) or distances.max()
        values, counts = np.unique(rounded[is_spelled[:, column], column], return_counts=True)
        is_far = np.abs(values - median) >= LEAST_RATIO * reach
        if reach and counts[is_far].sum() >= fewest:
            found[column] = values[is_far].tolist()
    return found


def has_sentinels(rows: Rows) -> bool:
    """Judge by a sample. Sparse rows are left as they are, since gaps would make them dense."""
    if sparse_matrix(rows) is not None:
        return False
    starts = np.arange(_RUNS) * len(rows) // _RUNS
    picked = np.unique(starts[:, None] + np.arange(_RUN_ROWS))
    sample = rows.select(picked[picked < len(rows)])
    return bool(find_sentinels(sample.to_numpy()))


def without_sentinels(rows: Rows, sentinels: dict[int, list[float]]) -> Rows:
    """Lazily put NaN in the place of each."""
    if not sentinels:
        return rows
    dtype = np.promote_types(rows.dtype, np.float32)
    return rows.map(_masked, sentinels, tail=rows.shape[1:], dtype=dtype, rowwise=True)


def _masked(block: np.ndarray, sentinels: dict[int, list[float]]) -> np.ndarray:
    block = block.astype(np.promote_types(block.dtype, np.float32))
    for column, values in sentinels.items():
        block[np.isin(_rounded(block[:, column]), values), column] = np.nan
    return block


def _rounded(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
