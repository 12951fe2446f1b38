"""The screen's inner loop: which pairs of a tile score above their query's limits."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from distml.kernels.jit import inner_kernel, intrinsic
from distml.kernels.rowwise import prefetch
from distml.kernels.simd import I32, I64, WIDE_VECTORS, Emitter, emitting, lowest_bit
from distml.search.screen.panels import PANEL_ROWS, Panels, Queries
from distml.search.screen.plan import BUNDLE_QUERIES, TILE_QUERIES, Plan, is_allowed

# A step takes two vectors of rows: one panel, or with wide vectors two.
_LANES = 16 if WIDE_VECTORS else 8
_STEP_ROWS = 2 * _LANES

# A record has one query's scores in one step, then a bit mask of its hits, the query and the
# first position.
_MASK, _QUERY, _TOP, _RECORD = range(_STEP_ROWS, _STEP_ROWS + 4)

# The screen pauses once it has this many records, as they may raise the limits for the next rows.
_ENOUGH_RECORDS = 64
_MOST_RECORDS = _ENOUGH_RECORDS + TILE_QUERIES + 1
MOST_HITS = _MOST_RECORDS * _STEP_ROWS


class Hits(NamedTuple):
    """Room for hits, each a (query, position, score), and for the records that they come from."""

    found: np.ndarray
    records: np.ndarray

    @classmethod
    def empty(cls) -> "Hits":
        return cls(np.empty((MOST_HITS, 3), np.int32), np.empty((_MOST_RECORDS, _RECORD), np.int32))


@inner_kernel
def screen_tile(queries: Queries, panels: Panels, plan: Plan, tile: int, hits: Hits) -> int:
    """List and count the next hits of a tile, and take the rows that are done off its start."""
    tiles, (found, records) = plan.tiles, hits
    first, end, start, stop = tiles[tile, 0], tiles[tile, 1], tiles[tile, 2], tiles[tile, 3]
    n_records, top = 0, start - start % _STEP_ROWS
    while top < stop and n_records < _ENOUGH_RECORDS:
        in_tile = (1 << min(stop - top, _STEP_ROWS)) - (1 << max(start - top, 0))
        for place in range(first, end, BUNDLE_QUERIES):
            bundle = (queries.codes, queries.radii.limits, plan.queries, place, np.int64(end))
            step = (panels.lines, panels.n_panels, panels.stages, top, in_tile)
            n_records = _screen_step(bundle, step, records, n_records)
        top += _STEP_ROWS
    tiles[tile, 2] = top
    # One loop over all hits, with no branch, as no CPU can guess how many a record has.
    count = index = np.uint64(0)
    mask = np.uint32(records[0, _MASK])
    while index < np.uint64(n_records):
        lane, query = np.uint64(lowest_bit(mask)), np.uint32(records[index, _QUERY])
        position = np.uint32(np.uint32(records[index, _TOP]) + lane)
        found[count, 0], found[count, 1], found[count, 2] = query, position, records[index, lane]
        is_wanted = is_allowed(plan.rule, queries.labels[query], panels.labels[position])
        count += np.uint64(is_wanted & (queries.groups[query] != panels.groups[position]))
        mask = np.uint32(mask & np.uint32(mask - 1))
        following = np.uint32(records[index + np.uint64(1), _MASK])
        index, mask = index + np.uint64(mask == 0), np.uint32(mask | following * (mask == 0))
    return int(np.int64(count))


@intrinsic
def _screen_step(_: Any, bundle: Any, step: Any, records: Any, count: Any) -> Any:
    """Score a bundle of queries against a step of rows, add records of hits, and count them all."""
    return types.int64(bundle, step, records, types.int64), emitting(_emit_step)


def _emit_step(e: Emitter, bundle: list[Any], step: list[Any], records: Any, n_records: Any) -> Any:
    *_, place, end = bundle
    count, done = cgutils.alloca_once_value(e.op, n_records), e.op.append_basic_block("done")
    with e.op.if_else(e.op.icmp_signed("==", e.op.sub(end, place), I64(1))) as branches:
        for branch, size in zip(branches, (1, BUNDLE_QUERIES), strict=True):
            with branch:
                members = _Members.of(e, bundle, size)
                _score(e, members, step, done)
                _record(e, members, step, records, count)
    e.op.branch(done)
    e.op.position_at_end(done)
    return e.op.load(count)


class _Members(NamedTuple):
    """A bundle's queries, whether each is real or padding, and two vectors of scores for each."""

    codes: Any
    limits: Any
    queries: list[Any]
    are_real: list[Any]
    sums: list[list[Any]]

    @classmethod
    def of(cls, e: Emitter, bundle: list[Any], size: int) -> "_Members":
        codes, limits, listed, first, end = bundle
        places = [e.op.add(first, I64(index)) for index in range(size)]
        queries = [e.op.zext(e.item(listed, [place]), I64) for place in places]
        are_real = [e.op.icmp_signed("<", place, end) for place in places]
        sums = [[e.zeros(I32, _LANES) for _ in range(2)] for _ in places]
        return cls(codes, limits, queries, are_real, sums)


def _score(e: Emitter, members: _Members, step: list[Any], give_up: Any) -> None:
    """Add up the scores stage by stage, and go to `give_up` once none is above its limit."""
    op, (lines, n_panels, stages, top, _) = e.op, step
    each = list(zip(members.queries, members.sums, strict=True))
    with e.loop(I64(0), e.size(members.limits, 1)) as stage:
        start, stop = (e.item(stages, [op.add(stage, I64(i))]) for i in (0, 1))
        size, panel = op.add(op.sub(stop, start), I64(1)), op.udiv(top, I64(PANEL_ROWS))
        first = op.add(op.mul(n_panels, op.add(start, stage)), op.mul(panel, size))
        for half, biases in enumerate(_two_vectors(e, lines, first, size)):
            for halves in members.sums:
                e.add_to(halves[half], biases)
        with e.loop(start, stop) as pair:
            rows = _two_vectors(e, lines, op.add(op.add(first, I64(1)), op.sub(pair, start)), size)
            for query, halves in each:
                codes = e.spread(e.item(members.codes, (query, pair)), _LANES)
                for total, vector in zip(halves, rows, strict=True):
                    e.add_to(total, _dot_pairs(e, vector, codes))
        passes = [_passes(e, members.limits, query, stage, halves) for query, halves in each]
        with op.if_then(cgutils.is_null(op, e.bits(reduce(op.or_, passes)))):
            op.branch(give_up)


def _record(e: Emitter, members: _Members, step: list[Any], records: Any, count: Any) -> None:
    """Write a record for each member, and count those that have hits."""
    op, (*_, top, in_tile) = e.op, step
    last_stage = op.sub(e.size(members.limits, 1), I64(1))
    for query, is_real, halves in zip(members.queries, members.are_real, members.sums, strict=True):
        scores = e.pick(range(_STEP_ROWS), *map(op.load, halves))
        limit = e.spread(e.item(members.limits, (query, last_stage)), _STEP_ROWS)
        above = e.bits(op.icmp_signed(">", scores, limit))
        mask, index = op.and_(above, op.select(is_real, in_tile, I64(0))), op.load(count)
        e.store(records, (index, 0), scores)
        for field, value in ((_MASK, mask), (_QUERY, query), (_TOP, top)):
            op.store(op.trunc(value, I32), e.address(records, (index, field)))
        op.store(op.add(index, op.zext(cgutils.is_not_null(op, mask), I64)), count)


def _two_vectors(e: Emitter, lines: Any, line: Any, to_next_panel: Any) -> list[Any]:
    """Read a line of a step's panels, and ask for that of the next step, which no CPU foresees."""
    panels = [line, e.op.add(line, to_next_panel)][: _STEP_ROWS // PANEL_ROWS]
    for own in panels:
        prefetch(e, e.address(lines, (e.op.add(own, e.op.mul(to_next_panel, I64(2))), 0)))
    return [
        e.load(lines, (own, at), _LANES) for own in panels for at in range(0, PANEL_ROWS, _LANES)
    ]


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
