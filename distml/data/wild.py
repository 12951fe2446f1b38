"""Wild values, such as a sentinel of -9999 or a typing slip, which would own any scale we derive.

A value is wild if a gap parts it from the rest of its column (`core.gaps`), unless the labels show
that a class lives out there. Only order statistics and counts are used, so the answer is the same
on any workers, and on columns that a scaler has squeezed. Clean rows cost a sample and one pass.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from distml.core.errors import warn_caller
from distml.core.gaps import (
    CERTAIN_RATIO,
    LEAST_RATIO,
    MOST_WILD_SHARE,
    N_BINS,
    Gap,
    column_ranges,
    distance_counts,
    tail_gaps,
)
from distml.data.rows import Rows
from distml.data.sentinels import find_sentinels
from distml.data.sparse import columns_of, telling_columns
from distml.data.table import Table

_FEWEST_ROWS, _SAMPLE_ROWS, _NAMED_ROWS = 12, 255, 10
_LEAF_VALUES = 2**19

# Sentinels repeat and slips are few, so this many different values may be a real cluster.
_CLUSTER_VALUES = 10

# In a column that is otherwise constant, a value in more rows than this is more likely a flag.
_FEW_SLIPS = 2

# Distances this far below a column's median, or below the other columns' spread, are rounding.
_ROUNDING = 1e-12

_is_screened = ContextVar("is_screened", default=False)
_column_names = ContextVar[Any]("column_names", default=None)
_row_numbers = ContextVar[Any]("row_numbers", default=None)


class Fences(NamedTuple):
    """In each of `columns`, a value further than its limit from the median is wild."""

    columns: np.ndarray = np.empty(0, np.intp)
    medians: np.ndarray = np.empty(0)
    limits: np.ndarray = np.empty(0)

    def impute(self, rows: Rows) -> Rows:
        """Lazily put the column's median in the place of each wild value."""
        if not len(self.columns):
            return rows
        return rows.map(_imputed, self, tail=rows.shape[1:], dtype=rows.dtype, rowwise=True)

    def crossed(self, block: np.ndarray) -> np.ndarray:
        """Tell which values of the fenced columns are wild."""
        return np.abs(block[:, self.columns] - self.medians) > self.limits


class WildValues(NamedTuple):
    """The increasing indices of the rows that hold wild values, and where such values begin."""

    rows: np.ndarray = np.empty(0, np.intp)
    fences: Fences = Fences()


class Ordinary(NamedTuple):
    """The rows to learn from, their codes, and what was found. Every class is still there."""

    rows: Rows
    codes: np.ndarray
    set_aside: np.ndarray
    fences: Fences

    def of(self, values: Any) -> Any:
        """Keep the entries of these rows, given one for each original row, or None."""
        if values is None or not len(self.set_aside):
            return values
        return np.delete(np.asarray(values), self.set_aside, axis=0)


def screened() -> AbstractContextManager[None]:
    """Tell the fits inside, on this thread, that their rows come from `ordinary_rows`."""
    return _holding(_is_screened, True)


def named_columns(names: Any) -> AbstractContextManager[None]:
    """Have the warnings of the fits inside call their columns by these names, unless None."""
    return _holding(_column_names, names)


def numbered_rows(numbers: np.ndarray | None) -> AbstractContextManager[None]:
    """Have them give their rows these numbers, such as those in the file that they are part of."""
    return _holding(_row_numbers, numbers)


def rows_of_these(indices: np.ndarray) -> AbstractContextManager[None]:
    """Tell them that their rows were picked from the present ones."""
    return numbered_rows(indices if (numbers := _row_numbers.get()) is None else numbers[indices])


@contextmanager
def _holding(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def ordinary_rows(rows: Rows, codes: np.ndarray, name: str) -> Ordinary:
    """Set aside the rows that hold wild values, with a warning that names them and the learner.

    A class that would lose most of its rows keeps them, with medians for the wild values. Clean
    rows and codes are returned themselves.
    """
    wild, fences = found = find_wild_values(rows, codes)
    if not len(wild):
        return Ordinary(rows, codes, wild, fences)
    if len(set_aside := rows_to_set_aside(found, codes, None, rows.shape, name)):
        kept = np.delete(np.arange(len(rows), dtype=np.int32), set_aside)
        rows, codes = rows.select(kept), codes[kept]
    rows = fences.impute(rows) if len(set_aside) < len(wild) else rows
    return Ordinary(rows, codes, set_aside, fences)


def rows_to_set_aside(
    found: WildValues,
    codes: np.ndarray,
    weights: np.ndarray | None,
    shape: tuple[int, ...],
    name: str,
) -> np.ndarray:
    """Warn of some wild rows, and return those without which their class keeps most weight."""
    wild, sizes = found.rows, np.bincount(codes, weights)
    lost = np.bincount(codes[wild], None if weights is None else weights[wild], len(sizes))
    stays = (2 * lost > sizes)[codes[wild]]
    for verb, indices in ("sets aside", wild[~stays]), ("uses medians in", wild[stays]):
        if len(indices):
            warn_caller(f"{name} {verb} {_described(indices, found.fences.columns, shape)}")
    return wild[~stays]


def find_wild_values(rows: Rows, codes: np.ndarray) -> WildValues:
    """Find the wild values, and say nothing."""
    if len(rows) < _FEWEST_ROWS or _is_screened.get():
        return WildValues()
    if (telling := telling_columns(rows)) is None:
        return _wild_values(rows, codes)
    wild, fences = _wild_values(columns_of(rows, telling.tolist()), codes)
    return WildValues(wild, fences._replace(columns=telling[fences.columns]))


def _wild_values(rows: Rows, codes: np.ndarray) -> WildValues:
    picked = np.random.default_rng(0).choice(len(rows), min(len(rows), _SAMPLE_ROWS), replace=False)
    sample = np.sort(rows.take(picked).T).astype(np.float64)
    found = _beyond_gaps(rows, codes, sample)
    for column, sentinels in find_sentinels(sample.T).items():
        found = _with_sentinels(found, rows, codes, column, sample[column], sentinels)
    return found


def _with_sentinels(
    found: WildValues,
    rows: Rows,
    codes: np.ndarray,
    column: int,
    sample: np.ndarray,
    sentinels: list[float],
) -> WildValues:
    """Add a column's sentinels, which may be too many for a gap, unless a class mostly has them."""
    median = np.median(sample[~np.isin(sample.astype(np.float32), sentinels)])
    limit = np.abs(np.array(sentinels) - median).min() / 2
    if (found.fences.limits[found.fences.columns == column] <= 2 * limit).any():
        return found
    values = rows.take_columns([column]).to_numpy()[:, 0]
    indices = np.flatnonzero(np.abs(values - median) > limit)
    if _far_classes(codes[indices], np.bincount(codes), is_cluster=False).any():
        return found
    others = found.fences.columns != column
    parts = zip(found.fences, (column, median, limit), strict=True)
    fences = Fences(*(np.append(part[others], new) for part, new in parts))
    return WildValues(np.union1d(found.rows, indices), fences)


def _beyond_gaps(rows: Rows, codes: np.ndarray, sample: np.ndarray) -> WildValues:
    medians, gaps, spread = _column_gaps(rows, sample)
    if not gaps:
        return WildValues()
    columns = np.array(list(gaps))
    inmost = Fences(columns, medians[columns], np.array([own[-1].limit for own in gaps.values()]))
    groups = list(_far_groups(rows, inmost, gaps))
    clusters = [group.rows for group in groups if group.is_cluster]
    if clusters and len(np.unique(np.concatenate(clusters))) > MOST_WILD_SHARE * len(rows):
        spread = np.inf  # together they are the data, as one-hot columns with some noise are
    is_wild, limits, sizes = np.zeros(len(rows), bool), {}, np.bincount(codes)
    for group in groups:
        if not group.is_cluster or group.gap.outer > LEAST_RATIO * spread:
            is_stray = ~_far_classes(codes[group.rows], sizes, group.is_cluster)[codes[group.rows]]
            is_wild[group.rows[is_stray]] = True
            if is_stray.all():
                limits[group.column] = group.gap.limit
    columns = np.array(list(limits), np.intp)
    fences = Fences(columns, medians[columns], np.array(list(limits.values())))
    return WildValues(np.flatnonzero(is_wild), fences)


def _column_gaps(rows: Rows, sample: np.ndarray) -> tuple[np.ndarray, dict[int, list[Gap]], float]:
    """Return the medians, the gaps of the columns that have any, and a typical column's reach.

    `sample` has some sorted values for each column.
    """
    lows, medians, highs = (sample[:, sample.shape[1] * sixths // 6] for sixths in (1, 3, 5))
    leaf_rows = max(N_BINS, _LEAF_VALUES // rows.shape[1])
    below, above = Table(rows).reduce(column_ranges, leaf_rows=leaf_rows, combine=np.maximum)
    extents = np.maximum(medians + below, above - medians)
    bulks = np.maximum(np.maximum(medians - lows, highs - medians), _ROUNDING * np.abs(medians))
    if not len(columns := np.flatnonzero(extents > LEAST_RATIO * bulks)):
        return medians, {}, 0.0
    bins = columns, medians[columns], extents[columns]
    counts = Table(rows).reduce(distance_counts, *bins, leaf_rows=leaf_rows)
    gaps = {
        column: found
        for column, own in zip(columns.tolist(), counts, strict=True)
        if (found := list(tail_gaps(own, extents[column])))
    }
    reaches = extents.copy()
    for column, found in gaps.items():
        reaches[column] = _reach(found, extents[column])
    spread = float(np.median(reaches[reaches > 0])) if reaches.any() else 0.0
    is_sparse = (lows == medians) | (highs == medians)
    usual = max(spread, reaches[is_sparse].max(initial=0)) or float(np.median(extents[columns]))
    for column, found in gaps.items():
        if is_sparse[column]:
            found[:] = [gap for gap in found if _stands_out(gap, usual, len(rows))]
    return medians, {column: found for column, found in gaps.items() if found}, spread


def _reach(gaps: list[Gap], extent: float) -> float:
    """Return how far a column's ordinary values go: nowhere, if it is constant but for a few."""
    if inners := [gap.inner for gap in gaps if gap.inner]:
        return inners[-1]
    return extent if gaps[0].n_beyond > _FEW_SLIPS else 0.0


def _stands_out(gap: Gap, usual: float, n_rows: int) -> bool:
    """Judge a gap in a column of mostly one value, whose few others say little of its scale."""
    if gap.inner > _ROUNDING * usual:
        if gap.n_within < _CLUSTER_VALUES:
            return gap.outer > LEAST_RATIO * usual
        is_repeated = gap.n_beyond >= _CLUSTER_VALUES and gap.n_levels > 2  # no burst, and no flag
        return is_repeated or gap.outer > min(CERTAIN_RATIO * gap.inner, LEAST_RATIO * usual)
    # Standardised, a flag that is set in one row is the root of the row count.
    ratio = max(LEAST_RATIO, n_rows**0.5) if gap.n_beyond <= _FEW_SLIPS else CERTAIN_RATIO
    return gap.outer > ratio * usual and gap.outer != 1


class _FarGroup(NamedTuple):
    column: int
    gap: Gap
    rows: np.ndarray
    is_cluster: bool


def _far_groups(rows: Rows, inmost: Fences, gaps: dict[int, list[Gap]]) -> Iterator[_FarGroup]:
    """Yield the rows beyond each gap, from the outside in."""
    is_far = rows.map(_any_crossed, inmost, tail=(), dtype=bool, rowwise=True).to_numpy()
    indices = np.flatnonzero(is_far)
    values = rows.select(indices).take_columns(inmost.columns.tolist()).to_numpy()
    for own, median, (column, found) in zip(values.T, inmost.medians, gaps.items(), strict=True):
        for gap in found:
            is_beyond = np.abs(own - median) > gap.limit
            is_cluster = len(np.unique(own[is_beyond])) >= _CLUSTER_VALUES
            yield _FarGroup(column, gap, indices[is_beyond], is_cluster)


def _far_classes(codes: np.ndarray, sizes: np.ndarray, is_cluster: bool) -> np.ndarray:
    """Tell which classes live beyond a gap: most of their rows do, or they own a cluster there."""
    counts = np.bincount(codes, minlength=len(sizes))
    owns = is_cluster & (counts > 0.9 * len(codes)) & (sizes < sizes.sum() / 2 + 1)
    return (2 * counts > sizes) | owns


def _any_crossed(block: np.ndarray, fences: Fences) -> np.ndarray:
    return np.logical_or.reduce(fences.crossed(block), axis=1)


def _imputed(block: np.ndarray, fences: Fences) -> np.ndarray:
    rows, slots = np.nonzero(fences.crossed(block))
    block = block.copy()
    block[rows, fences.columns[slots]] = fences.medians[slots]
    return block


def _described(indices: np.ndarray, columns: Any, shape: tuple[int, ...]) -> str:
    def listed(noun: str, numbers: Any) -> str:
        more = f" and {len(numbers) - _NAMED_ROWS:,} more" if len(numbers) > _NAMED_ROWS else ""
        return (
            f"{noun}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:_NAMED_ROWS]))}{more}"
        )

    # A later step of the same fit may have other rows or columns.
    if (numbers := _row_numbers.get()) is not None and len(numbers) == shape[0]:
        indices = np.unique(numbers[indices])
    if (names := _column_names.get()) is not None and len(names) == shape[1]:
        columns = [repr(str(names[column])) for column in columns]
    where = f" in {listed('column', columns)}" if len(columns) else ""
    return f"{listed('row', indices)} (from 0), for values far beyond all the others{where}"
