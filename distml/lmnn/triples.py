"""Packing found pairs, with the rows that they mention, into a piece of the working set.

A *point* is a row under one of the metrics. Its key has the metric's index in the high bits, so
with a single metric the key is just the row.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from distml.engine.gather import pick
from distml.jit import kernel
from distml.lmnn.hinge import Triples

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


def pack_triples(
    shard: Shard,
    anchors: np.ndarray,
    impostors: np.ndarray,
    rows: Iterable[np.ndarray],
    origin: np.ndarray,
) -> Triples:
    """Pack pairs of an anchor's place in the shard and an impostor's key."""
    counts = np.bincount(anchors)
    impostors, anchors = _grouped(anchors, impostors, counts), np.flatnonzero(counts)
    targets, own = shard.targets[anchors], shard.members[anchors]
    facing = np.repeat(own & _ROW_BITS, counts[anchors]) | (impostors & ~_ROW_BITS)
    mentions = [own, shard.members[targets.ravel()], facing, impostors]
    keys, places = _numbered(np.concatenate(mentions))
    by_metric = np.argsort(keys >> METRIC_SHIFT, kind="stable")
    keys, places = keys[by_metric], np.argsort(by_metric).astype(np.int32)[places]
    own, their_targets, facing, impostors = np.split(
        places, np.cumsum([len(m) for m in mentions[:3]])
    )
    picked = pick(rows, keys & _ROW_BITS)
    picked -= origin.astype(picked.dtype)
    return Triples(
        rows=picked.astype(np.float32, copy=False),
        edges=np.cumsum([0, *np.bincount(keys >> METRIC_SHIFT)]),
        anchors=own,
        targets=np.where(targets < 0, targets, their_targets.reshape(targets.shape)),
        offsets=np.concatenate([[0], np.cumsum(counts[anchors])]),
        facing=facing,
        impostors=impostors,
    )


def rows_of(keys: np.ndarray) -> np.ndarray:
    return keys & _ROW_BITS


@kernel
def _grouped(groups: np.ndarray, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A counting sort."""
    places, result = np.cumsum(counts) - counts, np.empty_like(values)
    for index, group in enumerate(groups):
        result[places[group]] = values[index]
        places[group] += 1
    return result


@kernel
def _numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`np.unique` with its inverse, by hashing: faster, and rows used together stay together."""
    n_bits = int(np.log2(len(keys))) + 1
    slots = np.full(1 << n_bits, -1, np.int32)
    distinct, places, count = np.empty_like(keys), np.empty(len(keys), np.int32), 0
    for index, key in enumerate(keys):
        slot = (key * 0x61C8864680B583EB >> 64 - n_bits) & len(slots) - 1
        while slots[slot] >= 0 and distinct[slots[slot]] != key:
            slot = (slot + 1) & len(slots) - 1
        if slots[slot] < 0:
            slots[slot], distinct[count] = count, key
            count += 1
        places[index] = slots[slot]
    return distinct[:count], places
