"""The rows that a fitted model keeps: they need no cluster and no scratch folder."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from distml.core.limits import check_shape
from distml.data.rows import Rows
from distml.data.sources import Stacked
from distml.runtime.jobs import on_threads
from distml.runtime.partitions import even_edges
from distml.runtime.settings import fits

_COPIED_BYTES = 2**23


def owned(rows: Rows, cached: Rows | None = None) -> Rows:
    """Return a copy of checked rows if they fit the budget, or else the rows themselves.

    `cached` is the same rows, if they have been read already.
    """
    if fits(rows.nbytes):
        # Reading a plain file again is quicker than fetching it from the workers.
        is_nearer = cached is not None and (cached.is_in_memory or not rows.in_place)
        array = (cached if cached and is_nearer else rows).to_numpy()
        return Rows.from_array(_copy(array) if rows.is_in_memory else array)
    if cached is None:
        rows.map(_nothing, tail=(0,), dtype=rows.dtype).to_numpy()  # reading checks them
    return rows


def _copy(array: np.ndarray) -> np.ndarray:
    copy = np.empty(array.shape, array.dtype)
    edges = even_edges(len(array), 1 + array.nbytes // _COPIED_BYTES)
    on_threads(np.copyto, [(copy[a:b], array[a:b]) for a, b in pairwise(edges)], array.nbytes)
    return copy


def _nothing(block: np.ndarray) -> np.ndarray:
    return np.empty((len(block), 0), block.dtype)


class _Appended(Stacked):
    """Pieces that are not joined until they are needed, so that many additions take linear time."""


def appended(rows: Rows, more: Rows) -> Rows:
    """Return the rows that a model has kept, and then some more, in the finer of their types."""
    dtype, shape = np.result_type(rows.dtype, more.dtype), (len(rows) + len(more), *rows.shape[1:])
    check_shape(shape, dtype.itemsize, "X with the earlier rows")
    rows, more = _as_type(rows, dtype), _as_type(owned(more), dtype)
    pieces, edges = (
        rows.source if isinstance(rows.source, _Appended) else ([rows.source], [0, len(rows)])
    )
    source = _Appended([*pieces, more.source], [*edges, shape[0]])
    return Rows(source, shape, dtype, rows.in_place and more.in_place, rows.guards + more.guards)


def _as_type(rows: Rows, dtype: np.dtype) -> Rows:
    if rows.dtype == dtype:
        return rows
    cast = rows.map(np.asarray, dtype, tail=rows.shape[1:], dtype=dtype, rowwise=True)
    return replace(cast, in_place=rows.in_place)


def in_one_piece(rows: Rows) -> Rows:
    """Join rows that were `appended`, if they fit the budget."""
    if isinstance(rows.source, _Appended) and fits(rows.nbytes):
        return Rows.from_array(rows.to_numpy())
    return rows
