"""Labelled rows in one form, whether a row was given twice or with a weight of 2.

Copies of a row are merged into one that has their total weight. A learner then sees the same
arrays either way, so its samples, starts and hold-outs are the same too, and no row is held out
while a copy of it is learned from. Rows that are all different cost one pass, and stay as they are.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from distml.data.rows import Rows
from distml.data.table import Table
from distml.kernels.jit import inner_kernel, kernel

# Sorting brings the rows to the driver.
_MOST_SORTED_VALUES = 2**24

# A common row is cut into parts of at least this weight, and at least this share of all the weight.
_LEAST_PART_WEIGHT, _LEAST_PART_SHARE = 4, 1 / 2048
_SAMPLE_ROWS, _FEW_VALUES = 2048, 8


class Distinct(NamedTuple):
    """Rows, their codes and their positive `weights`, which are None where all are 1.

    Unless the rows are just those that were given, `origins` has each one's number among those.
    `first_copies` then has, for each given row, the number of the one that stands for it, or -1.
    """

    rows: Rows
    codes: np.ndarray
    weights: np.ndarray | None = None
    origins: np.ndarray | None = None
    first_copies: np.ndarray | None = None

    @property
    def n_given(self) -> int:
        return len(self.rows if self.first_copies is None else self.first_copies)

    def as_given(self, indices: np.ndarray) -> np.ndarray:
        """Return the increasing numbers of all the given rows that some of these stand for."""
        if self.origins is None or self.first_copies is None:
            return indices
        return np.flatnonzero(np.isin(self.first_copies, self.origins[indices]))


def distinct_rows(
    rows: Rows, codes: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None
) -> Distinct:
    """Merge rows of the same values, code and group, and leave out those of weight 0.

    If any then counts more than once they are sorted, as copies may come in any order.
    """
    groups = codes if groups is None else groups
    table = Table(rows, codes, groups)
    hashes = table.map(_hashes, tail=(), dtype=np.uint64, rowwise=True).to_numpy()
    if weights is None and not len(_repeated(hashes)):
        return Distinct(rows, codes)
    first_copies = _first_copies(hashes, np.ones(len(rows), bool) if weights is None else weights)
    totals = np.bincount(first_copies + 1, weights, len(rows) + 1)[1:]
    origins = np.flatnonzero(totals)
    merged = rows if len(origins) == len(rows) else rows.select(origins)
    if totals.max() > 1 and len(origins) * rows.shape[1] <= _MOST_SORTED_VALUES:
        values = merged.to_numpy()
        order = _sorted_order(values, codes[origins], groups[origins])
        parts = _count_parts(values, order, totals[origins[order]])
        totals = totals.astype(np.float64)
        totals[origins[order]] /= parts
        order = order.repeat(parts)
        merged, origins = (
            replace(Rows.from_array(values[order]), guards=rows.guards),
            origins[order],
        )
    totals = totals[origins].astype(np.float64)
    kept_weights = None if (totals == 1).all() else totals
    return Distinct(merged, codes[origins], kept_weights, origins, first_copies)


def _repeated(hashes: np.ndarray) -> np.ndarray:
    ordered = np.sort(hashes)
    return np.unique(ordered[1:][ordered[1:] == ordered[:-1]])


def _first_copies(hashes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Number each row's first copy that has any weight. Rows without weight get -1."""
    firsts = np.arange(len(hashes), dtype=np.int32)
    if len(repeated := _repeated(hashes)):
        is_repeated = repeated[repeated[:-1].searchsorted(hashes)] == hashes
        copies = np.flatnonzero(is_repeated & (weights > 0))
        _, places, kinds = np.unique(hashes[copies], return_index=True, return_inverse=True)
        firsts[copies] = copies[places][kinds]
    firsts[weights == 0] = -1
    return firsts


def _sorted_order(values: np.ndarray, codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Sort by the first column, then the second, and so on, which their units do not change."""
    order, size = np.lexsort((groups, codes)), values.itemsize
    bits = values.view(f"i{size}").take(order, axis=0)
    bits ^= (bits >> (8 * size - 1)) | np.iinfo(bits.dtype).min  # its bytes now sort as the float
    words = bits.astype(f">i{size}", order="C").view(f"S{size * values.shape[1]}")
    return order[words[:, 0].argsort(kind="stable")]


def _count_parts(values: np.ndarray, order: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Say how many rows each is to be listed as, in sorted order.

    Where every column has few values, rows repeat by chance and will do so in new data too. A
    common one must then be on both sides of a hold-out, and show in a sample as often as it occurs.
    """
    parts = weights // max(_LEAST_PART_WEIGHT, _LEAST_PART_SHARE * weights.sum())
    if parts.max() > 1:
        sample = np.sort(values[order[:: 1 + len(order) // _SAMPLE_ROWS]], axis=0)
        n_values = 1 + np.count_nonzero(sample[1:] != sample[:-1], axis=0)
        if n_values.max() <= max(_FEW_VALUES, len(sample) ** 0.5):
            return np.maximum(parts, 1).astype(np.intp)
    return np.ones(len(order), np.intp)


def _hashes(block: np.ndarray, codes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Give each row 64 bits. Two of a million different rows share them in 1 of 37 million fits."""
    hashes = (groups.astype(np.uint64) << np.uint64(32)) | codes.astype(np.uint64)
    _add_values(block.view(f"u{block.itemsize}"), hashes)
    return hashes


@kernel
def _add_values(words: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(words)):
        total, offset = _mixed(hashes[row]), np.uint64(0)
        for column in range(words.shape[1]):
            offset += np.uint64(0x9E3779B97F4A7C15)
            total += _mixed(np.uint64(words[row, column]) + offset)
        hashes[row] = total


@inner_kernel
def _mixed(word: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: each bit of the result depends on every bit of the word."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))
