"""Target neighbours, and the impostors that come within their margin."""

from itertools import pairwise
from typing import Any

import numpy as np

from distml.core.errors import warn_caller
from distml.core.labels import encode_labels
from distml.core.masks import unmasked
from distml.core.options import check_count, check_number
from distml.data.arrays import ragged_to_dask
from distml.data.inputs import as_rows
from distml.data.rows import Rows
from distml.data.table import Table
from distml.kernels.jit import kernel
from distml.kernels.rowwise import squared_distance
from distml.runtime.blas import single_blas_thread
from distml.search.index import index_for
from distml.search.nearest import nearest_classmates
from distml.search.searcher import NO_ROW, Searcher

# About how many rows, of any class, lie within a margin.
HITS_PER_TARGET = 10

_PROBE_ROWS = 64
_CHUNK_PAIRS = 2**21


def target_neighbors(X: Any, y: Any, n_neighbors: int = 3) -> np.ndarray:
    """Return each row's nearest other rows of its own class, as shape (n_rows, n_neighbors).

    They are in order of (distance, row). A class that is too small gets -1 in the last places,
    and one warning names all such classes.
    """
    rows = as_rows(X)
    classes, codes = encode_labels(y, len(rows), min_classes=1, any_number=True)
    with single_blas_thread():
        return choose_targets(rows.cached(), classes, codes, n_neighbors)


def find_impostors(
    X: Any, y: Any, targets: Any = None, *, n_neighbors: int = 3, margin: float = 1.0
) -> Any:
    """Return a lazy array of sorted (row, impostor) pairs, of shape (unknown, 2).

    An impostor has another label, and a squared distance below that of the row's farthest target
    plus `margin`. `targets` defaults to `target_neighbors(X, y, n_neighbors)`. To search under
    a learned metric, pass transformed rows and the targets that it was trained with.
    """
    check_number("margin", margin, zero_allowed=True)
    rows = as_rows(X)
    classes, codes = encode_labels(y, len(rows), any_number=True)
    with single_blas_thread():
        cached = rows.cached()
        targets = resolve_targets(targets, cached, classes, codes, n_neighbors)
    index = index_for(cached, codes, len(rows), HITS_PER_TARGET * targets.shape[1])

    def pairs_of(points: Rows, numbers: np.ndarray) -> Rows:
        anchors = Table(points, numbers, codes[numbers], targets[numbers])
        return index.map(anchors, _impostor_pairs, margin, tail=(), dtype=object)

    # Where classes overlap, the pairs and not the work decide how many rows a chunk can take.
    probes = np.arange(0, len(rows), 1 + len(rows) // _PROBE_ROWS)
    n_pairs = sum(map(len, pairs_of(cached.select(probes), probes).to_numpy()))
    n_chunks = 1 + n_pairs * len(rows) // len(probes) // _CHUNK_PAIRS
    return ragged_to_dask(pairs_of(cached, np.arange(len(rows))), n_chunks, (2,), np.int64)


def choose_targets(rows: Rows, classes: np.ndarray, codes: np.ndarray, k: int) -> np.ndarray:
    check_class_sizes(classes, codes, k)
    return nearest_classmates(rows, k, codes)


def check_class_sizes(classes: np.ndarray, codes: np.ndarray, k: int) -> None:
    """Warn of the classes that are too small for k targets a row."""
    check_count("n_neighbors", k)
    if k >= len(codes):
        raise ValueError(f"n_neighbors={k} needs more rows than that, but n_samples={len(codes)}")
    small = classes[np.bincount(codes, minlength=len(classes)) <= k].tolist()
    if small:
        names = ", ".join(map(repr, small[:20])) + (" and more" if len(small) > 20 else "")
        warn_caller(f"too few rows for {k} targets each in classes {names}")


def resolve_targets(
    targets: Any, rows: Rows, classes: np.ndarray, codes: np.ndarray, k: int
) -> np.ndarray:
    """Check the targets that a user gives, or without any choose them."""
    if targets is None:
        return choose_targets(rows, classes, codes, k)
    targets = unmasked(targets, "targets")
    if (
        targets.ndim != 2
        or len(targets) != len(rows)
        or targets.dtype.kind not in "iu"
        or not targets.size
    ):
        raise ValueError(
            f"targets must be row indices of shape ({len(rows)}, k), "
            f"not {targets.dtype} of shape {targets.shape}"
        )
    targets = targets.astype(np.int64)
    is_other_row = (
        (targets >= 0) & (targets < len(rows)) & (targets != np.arange(len(rows))[:, None])
    )
    is_classmate = is_other_row & (codes.take(targets, mode="clip") == codes[:, None])
    if (is_wrong := ~is_classmate & (targets != NO_ROW)).any():
        row, place = np.argwhere(is_wrong)[0]
        raise ValueError(
            f"target {targets[row, place]} of row {row} is not another row of its class, or -1"
        )
    return targets


def neighborhood(anchors: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the anchors and then their other targets, and return the targets' places in that."""
    members = np.concatenate([anchors, np.setdiff1d(targets[targets != NO_ROW], anchors)])
    order = np.argsort(members)
    places = order[np.searchsorted(members, targets, sorter=order)]
    return members, np.where(targets == NO_ROW, NO_ROW, places).astype(np.int32)


def target_distances(points: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return squared distances from the first points to their targets: -inf where there is none."""
    distances = np.full(targets.shape, -np.inf)
    _measure(points, targets.astype(np.int64), distances)
    return distances


@kernel
def _measure(points: np.ndarray, targets: np.ndarray, distances: np.ndarray) -> None:
    for anchor in range(len(targets)):
        for place in range(targets.shape[1]):
            target = targets[anchor, place]
            if target != NO_ROW:
                distances[anchor, place] = squared_distance(points, anchor, points, target)


def _impostor_pairs(
    points: np.ndarray,
    anchors: np.ndarray,
    labels: np.ndarray,
    targets: np.ndarray,
    searcher: Searcher,
    margin: float,
) -> np.ndarray:
    """Return for each anchor an array of its (anchor, impostor) pairs."""
    members, places = neighborhood(anchors, targets)
    farthest = target_distances(searcher.take(members), places).max(axis=1)
    batches = searcher.within(points, np.nextafter(farthest + margin, -np.inf), labels)
    # One number a pair sorts many times faster than two.
    keys = np.concatenate([anchors[:0], *(anchors[b.queries] << 32 | b.rows for b in batches)])
    keys.sort()
    pairs = np.column_stack([keys >> 32, keys & 0xFFFFFFFF])
    edges = [*keys.searchsorted(anchors << 32).tolist(), len(keys)]
    return np.fromiter((pairs[start:stop] for start, stop in pairwise(edges)), object)
