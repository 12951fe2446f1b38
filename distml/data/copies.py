"""Telling rows that were listed twice from rows that are equal by chance.

A copy must not be scored by a model that learned its original. But where new rows will repeat the
old ones too, holding out all that are equal would ask for too much.
"""

import math

import numpy as np

from distml.data.distinct import MOST_SORTED_VALUES, Distinct, distinct_rows
from distml.data.rows import Rows
from distml.data.sparse import sparse_matrix

# Repeats are taken for chance if this share of the rows has two labels, or if the columns have few
# values, whose combinations are not many more than the rows.
_CONFLICTING_SHARE, _FEW_LEVELS, _CELLS_PER_ROW = 0.1, 16, 4

# A common row, such as all zeros, repeats over this many times as often as its classmates do.
_COMMON = 8


def repeats_by_chance(data: Distinct) -> bool:
    """Tell whether a table has so few possible rows that they are bound to repeat."""
    if data.weights is None or data.weights.max() <= 1:
        return False
    if len(data.rows) > MOST_SORTED_VALUES // data.rows.shape[1]:
        return False
    values = np.nan_to_num(data.rows.to_numpy(), nan=np.inf)  # so that a gap equals a gap
    conflicts = (values[1:] == values[:-1]).all(axis=1) & (np.diff(data.codes) != 0)
    if 2 * conflicts.sum() > _CONFLICTING_SHARE * len(values):
        return True
    sample = np.sort(values[:: 1 + len(values) // 256], axis=0)
    levels = 1 + np.count_nonzero(sample[1:] != sample[:-1], axis=0)
    is_crowded = math.prod(levels.tolist()) <= _CELLS_PER_ROW * float(data.weights.sum())
    return levels.max() <= _FEW_LEVELS and is_crowded


def groups_or_copies(groups: np.ndarray | None, rows: Rows, codes: np.ndarray) -> np.ndarray | None:
    """Number the rows that must not learn from each other. Any groups are the last word on that."""
    return copy_numbers(rows, codes) if groups is None else groups


def copy_numbers(rows: Rows, codes: np.ndarray) -> np.ndarray | None:
    """Number the rows from 0, with one number for a row and its copies. None if there are none."""
    if (matrix := sparse_matrix(rows)) is not None:  # a random projection tells them apart
        rows = Rows.from_array(matrix @ np.random.default_rng(0).normal(size=(rows.shape[1], 2)))
    data, places = distinct_rows(rows, codes, np.arange(codes.max() + 1), None, None, ordered=False)
    if data.weights is None or repeats_by_chance(data):
        return None
    is_common = data.weights > _COMMON * _usual_counts(data.weights, data.codes)[data.codes]
    originals = np.where(is_common[places], np.arange(len(places)), data.numbers[places])
    return np.unique(originals, return_inverse=True)[1].astype(np.int32)


def _usual_counts(counts: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return each class's lower median, or 0 if it has one row, which new rows must repeat."""
    sizes = np.bincount(codes)
    medians = counts[np.lexsort((counts, codes))[sizes.cumsum() - sizes // 2 - 1]]
    return np.where(sizes > 1, medians, 0)
