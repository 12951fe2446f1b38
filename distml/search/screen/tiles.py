"""The screen's inner loop: which pairs of a tile score above their query's limits."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from distml.kernels.jit import inner_kernel, intrinsic
from distml.kernels.simd import I32, I64, WIDE_VECTORS, Emitter, emitting, lowest_bit
from distml.search.screen.panels import PANEL_ROWS, Panels, Queries
from distml.search.screen.plan import BUNDLE_QUERIES, TILE_QUERIES, Plan, is_allowed

# A step takes two vectors of rows: one panel, or with wide vectors two.
_LANES = 16 if WIDE_VECTORS else 8
_STEP_ROWS = 2 * _LANES

# The screen pauses once it has this many hits, as they may raise the limits for the next rows.
_ENOUGH_HITS = 256
MOST_HITS = _ENOUGH_HITS + TILE_QUERIES * 2 * PANEL_ROWS


class Hits(NamedTuple):
    """Room for hits, and for the scores of one step with a bit mask of its hits."""

    queries: np.ndarray
    positions: np.ndarray
    scores: np.ndarray
    step_scores: np.ndarray

    @classmethod
    def empty(cls) -> "Hits":
        queries, positions, scores = np.empty((3, MOST_HITS), np.int32)
        return cls(queries, positions, scores, np.empty((BUNDLE_QUERIES, _STEP_ROWS + 1), np.int32))


@inner_kernel
def screen_tile(queries: Queries, panels: Panels, plan: Plan, tile: int, hits: Hits) -> int:
    """List and count the next hits of a tile, and take the rows that are done off its start."""
    tiles, listed, scores, limits = plan.tiles, plan.queries, hits.step_scores, queries.radii.limits
    first, end, start, stop = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2], tiles[tile, 3]
    count, top = 0, start - start % _STEP_ROWS
    while top < stop and count < _ENOUGH_HITS:
        in_tile = (1 << min(stop - top, _STEP_ROWS)) - (1 << max(start - top, 0))
        for place in range(first, end, BUNDLE_QUERIES):
            members = _screen_step(
                queries.codes, limits, listed, place, panels.codes, panels.biases, panels.stages,
                top // PANEL_ROWS, scores,
            )  # fmt: skip
            members &= (1 << min(end - place, BUNDLE_QUERIES)) - 1
            while members:
                member, members = lowest_bit(members), members & members - 1
                query, mask = listed[place + member], scores[member, _STEP_ROWS] & in_tile
                label, group = queries.labels[query], queries.groups[query]
                while mask:
                    lane, mask = lowest_bit(mask), mask & mask - 1
                    hits.queries[count], hits.positions[count] = query, top + lane
                    hits.scores[count] = scores[member, lane]
                    is_wanted = is_allowed(plan.rule, label, panels.labels[top + lane])
                    count += is_wanted & (panels.groups[top + lane] != group)
        top += _STEP_ROWS
    tiles[tile, 2] = top
    return count


@intrinsic
def _screen_step(
    _: Any,
    queries: Any,
    limits: Any,
    listed: Any,
    place: Any,
    codes: Any,
    biases: Any,
    stages: Any,
    panel: Any,
    scores: Any,
) -> Any:
    """Score the bundle of queries at `listed[place]` against a step of rows, from a panel on.

    Returns a bit mask of the members with hits, whose scores and masks are then in `scores`.
    """
    arguments = (queries, limits, listed, types.int64, codes, biases, stages, types.int64, scores)
    return types.int64(*arguments), emitting(_emit_step)


def _emit_step(e: Emitter, *arguments: Any) -> Any:
    queries, limits, listed, place, codes, biases, stages, panel, scores = arguments
    op, last_stage = e.op, e.op.sub(e.size(limits, 1), I64(1))
    members = [op.zext(e.item(listed, [op.add(place, I64(i))]), I64) for i in range(BUNDLE_QUERIES)]
    sums = [[e.zeros(I32, _LANES) for _ in range(2)] for _ in members]
    result, done = cgutils.alloca_once_value(op, I64(0)), op.append_basic_block("done")
    with e.loop(I64(0), e.size(limits, 1)) as stage:
        for half, vector in enumerate(_two_vectors(e, biases, panel, stage)):
            for halves in sums:
                e.add_to(halves[half], vector)
        start, stop = (e.item(stages, [op.add(stage, I64(i))]) for i in (0, 1))
        with e.loop(start, stop) as pair:
            rows = _two_vectors(e, codes, panel, pair)
            for member, halves in zip(members, sums, strict=True):
                query = e.spread(e.item(queries, (member, pair)), _LANES)
                for total, vector in zip(halves, rows, strict=True):
                    e.add_to(total, _dot_pairs(e, vector, query))
        passes = [_passes(e, limits, m, stage, s) for m, s in zip(members, sums, strict=True)]
        with op.if_then(cgutils.is_null(op, e.bits(reduce(op.or_, passes)))):
            op.branch(done)
    for index, (member, halves) in enumerate(zip(members, sums, strict=True)):
        both = e.pick(range(_STEP_ROWS), *map(op.load, halves))
        limit = e.spread(e.item(limits, (member, last_stage)), _STEP_ROWS)
        mask = e.bits(op.icmp_signed(">", both, limit))
        e.store(scores, (index, 0), both)
        op.store(op.trunc(mask, I32), e.address(scores, (index, _STEP_ROWS)))
        bit = op.shl(op.zext(cgutils.is_not_null(op, mask), I64), I64(index))
        op.store(op.or_(op.load(result), bit), result)
    op.branch(done)
    op.position_at_end(done)
    return op.load(result)


def _two_vectors(e: Emitter, array: Any, panel: Any, line: Any) -> list[Any]:
    places = (divmod(row, PANEL_ROWS) for row in (0, _LANES))
    return [e.load(array, (e.op.add(panel, I64(p)), line, lane), _LANES) for p, lane in places]


def _dot_pairs(e: Emitter, left: Any, right: Any) -> Any:
    """In each lane, multiply two pairs of int16 and add: one instruction on x86."""
    narrow, wide = ir.VectorType(ir.IntType(16), 2 * _LANES), ir.VectorType(I32, 2 * _LANES)
    products = e.op.mul(*(e.op.sext(e.op.bitcast(v, narrow), wide) for v in (left, right)))
    return e.op.add(*e.even_and_odd(products))


def _passes(e: Emitter, limits: Any, member: Any, stage: Any, halves: list[Any]) -> Any:
    """Compare the better of each two scores with the limit."""
    totals = [e.op.load(total) for total in halves]
    best = e.op.select(e.op.icmp_signed(">", *totals), *totals)
    return e.op.icmp_signed(">", best, e.spread(e.item(limits, (member, stage)), _LANES))
