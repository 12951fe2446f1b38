"""Packing found pairs, with the rows that they mention, into a piece of the working set.

A *point* is a row under one of the metrics. Its key has the metric's index in the high bits, so
with a single metric the key is just the row.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from distml.data.gather import pick
from distml.kernels.jit import inner_kernel, kernel
from distml.learners.metric.lmnn.hinge import Triples, mapped_rows

METRIC_SHIFT = 40
_ROW_BITS = (1 << METRIC_SHIFT) - 1


class Shard(NamedTuple):
    """Anchors in order of class.

    `members` has the keys of the anchors and then of their other targets, and `targets` the
    places in it.
    """

    members: np.ndarray
    targets: np.ndarray
    labels: np.ndarray


class Frame(NamedTuple):
    """The solver's coordinates: `whitening @ (row - origin)`, with one matrix or one a metric."""

    origin: np.ndarray
    whitening: np.ndarray


def pack_triples(
    shard: Shard,
    anchors: np.ndarray,
    impostors: np.ndarray,
    rows: Iterable[np.ndarray],
    frame: Frame,
) -> Triples:
    """Pack pairs of an anchor's place in the shard and an impostor's key."""
    anchors, offsets, impostors = _grouped(anchors, impostors)
    keys, numbers = _numbered(shard, anchors, offsets, impostors)
    if keys.max() > _ROW_BITS:
        by_metric = np.argsort(keys >> METRIC_SHIFT, kind="stable")
        places = np.append(np.argsort(by_metric), -1).astype(np.int32)
        keys, numbers = keys[by_metric], tuple(places[column] for column in numbers)
    picked = pick(rows, rows_of(keys))
    picked -= frame.origin.astype(picked.dtype)
    edges = np.cumsum([0, *np.bincount(keys >> METRIC_SHIFT)])
    triples = Triples(picked.astype(np.float32, copy=False), edges, offsets, *numbers)
    return triples._replace(rows=mapped_rows(triples, frame.whitening.astype(np.float32)))


def rows_of(keys: np.ndarray) -> np.ndarray:
    return keys & _ROW_BITS


@kernel
def _grouped(anchors: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct anchors, their offsets, and the keys grouped by anchor.

    The anchors stay in the order in which they were found, where neighbours are close together.
    """
    counts = np.zeros(anchors.max() + 1, np.int64)
    distinct, n_distinct = np.empty_like(counts), 0
    for anchor in anchors:
        if not counts[anchor]:
            distinct[n_distinct], n_distinct = anchor, n_distinct + 1
        counts[anchor] += 1
    offsets, places = np.zeros(n_distinct + 1, np.int64), np.empty_like(counts)
    for index in range(n_distinct):
        places[distinct[index]] = offsets[index]
        offsets[index + 1] = offsets[index] + counts[distinct[index]]
    grouped = np.empty_like(keys)
    for pair, anchor in enumerate(anchors):
        grouped[places[anchor]] = keys[pair]
        places[anchor] += 1
    return distinct[:n_distinct], offsets, grouped


@kernel
def _numbered(
    shard: Shard, anchors: np.ndarray, offsets: np.ndarray, keys: np.ndarray
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """Number the points mentioned. Return their keys, and the last four fields of `Triples`."""
    # Under one metric keys are rows, which bounds how many there are.
    most = 1 + min(len(shard.members) + 2 * len(keys), max(keys.max(), shard.members.max()))
    slots = np.zeros(4 << int(np.log2(most)), np.int32)
    table = _Numbering(slots, np.empty(most, np.int64), np.zeros(1, np.int32))
    own, targets = np.empty(len(anchors), np.int32), shard.targets[anchors]
    facing, impostors = np.empty(len(keys), np.int32), np.empty(len(keys), np.int32)
    for index, anchor in enumerate(anchors):
        key = shard.members[anchor]
        own[index] = _number(table, key)
        for place in range(targets.shape[1]):
            if targets[index, place] >= 0:
                targets[index, place] = _number(table, shard.members[targets[index, place]])
        for pair in range(offsets[index], offsets[index + 1]):
            seen = key & _ROW_BITS | keys[pair] & ~_ROW_BITS
            facing[pair] = own[index] if seen == key else _number(table, seen)
            impostors[pair] = _number(table, keys[pair])
    return table.keys[: table.size[0]], (own, targets, facing, impostors)


class _Numbering(NamedTuple):
    """A hash table. A slot holds 1 plus the number of one of the first `size` keys, or 0."""

    slots: np.ndarray
    keys: np.ndarray
    size: np.ndarray


@inner_kernel
def _number(table: _Numbering, key: int) -> int:
    """Keys are numbered as they come, so that rows which are used together lie together."""
    slots, keys, size = table
    slot = (key * 0x61C8864680B583EB >> 32) & len(slots) - 1
    while slots[slot] and keys[slots[slot] - 1] != key:
        slot = (slot + 1) & len(slots) - 1
    if not slots[slot]:
        keys[size[0]] = key
        slots[slot] = size[0] = size[0] + 1
    return slots[slot] - 1
