"""Packing the pairs that a sweep has found, with the rows that they mention."""

from collections.abc import Callable

import numpy as np

from distml.core.grouping import group_by
from distml.learners.metric.lmnn.hinge import Triples

Take = Callable[[np.ndarray], np.ndarray]


def pack_triples(
    anchors: np.ndarray,
    targets: np.ndarray,
    places: np.ndarray,
    impostors: np.ndarray,
    take: Take,
    pull: float,
    metrics: np.ndarray | None = None,
) -> Triples:
    """Pack the pairs of `anchors[places]` and `impostors`. `metrics` has every row's metric.

    Without a `pull`, an anchor that has no impostor adds nothing, and is left out.
    """
    starts, order = group_by(places.astype(np.int32, copy=False), len(anchors))
    counts, impostors = np.diff(starts), impostors.take(order)
    kept = np.arange(len(anchors)) if pull else np.flatnonzero(counts)
    anchors, targets, counts = anchors[kept], targets[kept], counts[kept]
    offsets = np.append(starts[kept], len(impostors))
    rows, numbers = _numbered(anchors, targets, impostors)
    own, targets, found = numbers[anchors], numbers[targets], numbers.take(impostors)
    facing, edges = np.repeat(own, counts), np.array([0, len(rows)])
    if metrics is not None:
        rows, edges, facing, moved = _by_metric(rows, facing, metrics[impostors], metrics[rows])
        own, targets, found = moved[own], moved[targets], moved[found]
    return Triples(take(rows), edges, offsets, own, targets, facing, found, pull)


def _numbered(*mentions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows, and a table of their places in that list. -1 stays -1."""
    is_mentioned = np.zeros(2 + max(int(rows.max(initial=0)) for rows in mentions), bool)
    for rows in mentions:
        is_mentioned[rows.ravel().astype(np.intp, copy=False)] = True
    distinct, numbers = np.flatnonzero(is_mentioned[:-1]), np.empty(len(is_mentioned), np.int32)
    numbers[distinct], numbers[-1] = np.arange(len(distinct)), -1
    return distinct, numbers


def _by_metric(
    rows: np.ndarray, facing: np.ndarray, facing_metrics: np.ndarray, own_metrics: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Repeat each anchor for every metric that it faces, and put all the rows in order of metric.

    Return the rows, the metrics' edges, the new `facing`, and where each old row has moved.
    """
    keys, copies = np.unique(facing_metrics.astype(np.int64) << 32 | facing, return_inverse=True)
    metrics = np.concatenate([own_metrics, keys >> 32], dtype=np.int32)
    edges, order = group_by(metrics, int(metrics.max()) + 1)
    moved = np.full(len(order) + 1, -1, np.int32)
    moved[order] = np.arange(len(order))
    repeated = np.concatenate([rows, rows[keys & 0xFFFFFFFF]])
    return repeated[order], edges, moved[len(rows) + copies], moved
