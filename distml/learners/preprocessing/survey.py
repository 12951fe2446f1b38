"""What one pass shows of a table's columns: gaps, ranges, categories and a sample."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from distml.core.names import look_of
from distml.data.constant import varying_columns
from distml.data.rows import Rows
from distml.data.schema import Coding
from distml.data.table import Table

_SAMPLE_ROWS, _SAMPLE_VALUES = 20_000, 2**22

# A value this many times further from the median than three quarters of them sets no scale.
_WILD_RATIO = 20
# A spelling is a slip if it is this rare beside another.
_SLIP_SHARE = 0.2
# Counts of categories that a small table may have without their being its rows' names.
_FEW, _MANY = 3, 30


class Survey(NamedTuple):
    """`counts` has the rows of each category, for the columns that have categories."""

    n_gaps: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray
    counts: dict[int, np.ndarray]
    sample: np.ndarray


def survey(rows: Rows, codings: Mapping[int, Coding]) -> Survey:
    """Make the pass."""
    n_categories = {i: len(c.categories) for i, c in codings.items() if c.kind == "category"}
    size = min(len(rows), _SAMPLE_ROWS, max(256, _SAMPLE_VALUES // rows.shape[1]))
    picked = np.sort(np.random.default_rng(0).choice(len(rows), size, replace=False))
    table = Table(rows, Rows.arange(len(rows)))
    return table.reduce(_survey_leaf, picked, n_categories, combine=_joined)


def _survey_leaf(
    block: np.ndarray, numbers: np.ndarray, picked: np.ndarray, n_categories: dict[int, int]
) -> Survey:
    counts = {}
    for index, count in n_categories.items():
        codes = block[:, index]
        counts[index] = np.bincount(codes[codes >= 0].astype(np.intp), minlength=count)
    own = picked[slice(*np.searchsorted(picked, [numbers[0], numbers[-1] + 1]))] - numbers[0]
    extremes = np.fmin.reduce(block).astype(float), np.fmax.reduce(block).astype(float)
    return Survey(np.isnan(block).sum(axis=0), *extremes, counts, block[own])


def _joined(left: Survey, right: Survey) -> Survey:
    return Survey(
        left.n_gaps + right.n_gaps,
        np.fmin(left.lowest, right.lowest),
        np.fmax(left.highest, right.highest),
        {index: counts + right.counts[index] for index, counts in left.counts.items()},
        np.concatenate([left.sample, right.sample]),
    )


def centres_and_scales(found: Survey, columns: np.ndarray) -> np.ndarray:
    """Return the columns' medians, and their means and deviations without any wild values."""
    moments = np.tile([[0.0], [0.0], [1.0]], len(found.n_gaps))
    for index in columns:
        values = found.sample[:, index].astype(np.float64)
        if not len(values := values[~np.isnan(values)]):
            values = np.array([found.lowest[index], found.highest[index]])
        distances = np.abs(values - (median := np.median(values)))
        if distances.any():
            values = values[distances <= _WILD_RATIO * np.quantile(distances[distances > 0], 0.75)]
        moments[:, index] = median, values.mean(), values.std()
    if len(columns):
        medians, means, deviations = moments[:, columns]
        sample = found.sample[:, columns]
        filled = np.where(np.isnan(sample), medians, sample)
        filled = filled.astype(np.promote_types(sample.dtype, np.float32))
        moments[2, columns[~varying_columns(Rows.from_array(filled), means, deviations**2)]] = 1
    return moments


def common_categories(
    counts: np.ndarray, words: Sequence[str], most: int
) -> tuple[list[str], bool]:
    """Return the categories to keep, sorted, and whether there are others.

    None are kept if each has only a row or two.
    """
    counts = _without_slips(counts, words)
    n_lone, n_seen = np.sum(counts == 1), np.count_nonzero(counts)
    if n_lone > max(_FEW, counts.sum() / 2) or n_seen > max(_MANY, counts.sum() / 3):
        return [], False
    codes = np.flatnonzero(counts > (n_lone > _FEW)).tolist()
    kept = sorted(codes, key=lambda code: (-counts[code], words[code]))[:most]
    return sorted(words[code] for code in kept), bool(0 < len(kept) < n_seen)


def _without_slips(counts: np.ndarray, words: Sequence[str]) -> np.ndarray:
    """Count a rare spelling, such as PARIS, as the usual one. Short codes like Aa and AA differ."""
    counts, usual = counts.copy(), dict[str, int]()
    for code in np.argsort(-counts, kind="stable"):
        first = usual.setdefault(look_of(words[code]), code)
        if len(words[code]) > 2 and counts[code] <= _SLIP_SHARE * counts[first] and first != code:
            counts[first], counts[code] = counts[first] + counts[code], 0
    return counts
