"""Hits that wait to be measured, as most are soon overtaken by better ones."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from distml.kernels.jit import inner_kernel, intrinsic
from distml.kernels.simd import I64, Emitter, emitting
from distml.search.screen.panels import NO_LIMIT, Queries

_LANES, _LONG_LIST = 16, 256


class Shortlists(NamedTuple):
    """Each query's hits in one block. Vacant places have the score `NO_LIMIT`.

    `chosen` is room for the rows of one query that are being measured.
    """

    scores: np.ndarray
    positions: np.ndarray
    counts: np.ndarray
    chosen: np.ndarray

    @classmethod
    def empty(cls, queries: Queries, k: int) -> "Shortlists":
        """Only measuring shortens the list of an unfaithful code, so long rows get a long one."""
        n_queries, n_columns = queries.rows.shape
        room = max(2 * k, 0 if queries.are_faithful else min(n_columns // 2, _LONG_LIST))
        shape = (n_queries, -(-room // _LANES) * _LANES)
        scores, positions = np.full(shape, NO_LIMIT, np.int32), np.empty(shape, np.uint32)
        return cls(scores, positions, np.zeros(n_queries, np.uint32), np.empty(shape[1], np.int64))


@inner_kernel
def score_below_best(scores: np.ndarray, query: int, k: int, low: int, high: int) -> int:
    """Return, by bisection, a score that only the k best are above, with any that tie with them.

    That is `low` if there are too few. No score may be above `high`.
    """
    count = _count_above(scores, query, low)
    while high - low > 1 and count >= k:
        middle = (low + high) >> 1
        above = _count_above(scores, query, middle)
        low, high, count = (middle, high, above) if above >= k else (low, middle, count)
        if above == k:
            break
    return low


@inner_kernel
def keep_between(lists: Shortlists, query: int, low: int, high: int) -> None:
    """Keep only a query's hits that score above `low`, and no more than `high`."""
    scores, positions, counts, _ = lists
    kept = np.uint64(0)
    for place in range(counts[query]):
        score, scores[query, place] = scores[query, place], NO_LIMIT
        is_kept = (low < score) & (score <= high)
        scores[query, kept] = score if is_kept else NO_LIMIT
        positions[query, kept] = positions[query, place]
        kept += np.uint64(is_kept)
    counts[query] = kept


@intrinsic
def _count_above(_: Any, scores: Any, query: Any, bar: Any) -> Any:
    def emit(e: Emitter, scores: Any, query: Any, bar: Any) -> Any:
        count, bars = cgutils.alloca_once_value(e.op, I64(0)), e.spread(bar, _LANES)
        with e.loop(I64(0), e.size(scores, 1), _LANES) as place:
            above = e.op.icmp_signed(">", e.load(scores, (query, place), _LANES), bars)
            e.op.store(e.op.add(e.op.load(count), e.op.ctpop(e.bits(above))), count)
        return e.op.load(count)

    return types.int64(scores, types.int64, types.int32), emitting(emit)
