"""Exact k nearest neighbours, with a group of queries a task and the rows streamed past it."""

from collections.abc import Callable
from dataclasses import replace
from operator import getitem
from typing import Any

import numpy as np

from distml.data.rows import Rows
from distml.data.sources import InMemory
from distml.data.table import Table
from distml.runtime.partitions import even_edges
from distml.runtime.parts import Call, Shared
from distml.runtime.settings import setting
from distml.search.index import Index, index_for
from distml.search.screen.nearest import NEIGHBOR
from distml.search.searcher import Searcher

# A query's radius only shrinks as it goes, so it lets more rows through than it ends up with.
HITS_PER_NEIGHBOR = 4

_TOO_FEW_FOR_TASKS, _MANY_QUERIES = 32, 16_384


def search(rows: Rows, queries: Rows, k: int) -> Rows:
    """Lazily find each query's k nearest rows, as `NEIGHBOR` records."""
    return search_index(index_for(rows, None, len(queries), HITS_PER_NEIGHBOR * k), queries, k)


def search_index(index: Index, queries: Rows, k: int) -> Rows:
    """As `search`, in rows that have their index."""
    require_enough(k, index.shape[0])
    are_few = len(queries) <= _TOO_FEW_FOR_TASKS and isinstance(queries.source, InMemory)
    if index.at_hand and are_few:
        return Rows.from_array(index.at_hand.nearest(queries.to_numpy(), k))
    return index.map(Table(_in_long_blocks(queries)), _nearest, k, tail=(k,), dtype=NEIGHBOR)


def search_own(
    rows: Rows,
    k: int,
    codes: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    *,
    metric: str = "euclidean",
) -> Rows:
    """Lazily find each row's k nearest other rows: given `codes`, those of its own class.

    Given `groups`, they are of other groups.
    """
    if codes is None:
        require_enough(k, len(rows) - 1)
    share = 1.0 if codes is None else float(np.sum((np.bincount(codes) / len(rows)) ** 2))
    index = index_for(
        rows,
        codes,
        len(rows),
        HITS_PER_NEIGHBOR * k,
        share,
        groups=groups,
        metric=metric,
        any_order=True,
    )
    labels = np.zeros(len(rows), np.int32) if codes is None else codes
    queries = Table(
        _in_long_blocks(rows), labels, Rows.arange(len(rows)) if groups is None else groups
    )
    return index.map(queries, _nearest_others, k, tail=(k,), dtype=NEIGHBOR)


def search_apart(
    rows: Rows, queries: Rows, own_rows: np.ndarray, groups: Any, k: int, *, metric: str
) -> Rows:
    """As `search`, where each query stands for one of the rows, and finds none of its group."""
    index = index_for(
        rows,
        None,
        len(queries),
        HITS_PER_NEIGHBOR * k,
        groups=groups,
        metric=metric,
        any_order=True,
    )
    own = own_rows if groups is None else groups[own_rows]
    table = Table(queries, np.zeros(len(queries), np.int32), own)
    return index.map(table, _nearest_others, k, tail=(k,), dtype=NEIGHBOR)


def _in_long_blocks(queries: Rows) -> Rows:
    """The more queries come together, the more of them share each visit to a cell."""
    if not isinstance(queries.source, InMemory) or setting("partition-rows"):
        return queries
    edges = even_edges(len(queries), 1 << (len(queries) // _MANY_QUERIES).bit_length())
    return replace(queries, block_edges=min(queries.edges, edges, key=len))


def _nearest(points: np.ndarray, searcher: Searcher, k: int) -> np.ndarray:
    return searcher.nearest(points, k)


def _nearest_others(
    points: np.ndarray, labels: np.ndarray, own_rows: np.ndarray, searcher: Searcher, k: int
) -> np.ndarray:
    return searcher.nearest(points, k, labels, own_rows)


def nearest_classmates(rows: Rows, k: int, codes: np.ndarray) -> np.ndarray:
    """Return the indices of each row's k nearest other rows of its class, padded with `NO_ROW`."""
    found = search_own(rows, k, codes)
    return found.map(_row_indices, tail=(k,), dtype=np.int64, rowwise=True).to_numpy()


def _row_indices(found: np.ndarray) -> np.ndarray:
    return found["row"].copy()


def as_distances(metric: str, squared_distances: Any) -> Any:
    """Return the distances that users see, which are scikit-learn's or minus the product."""
    if metric == "euclidean":
        return np.sqrt(squared_distances)
    return squared_distances * (0.5 if metric == "cosine" else 1)


def distances_and_rows(found: Rows, distances: Callable[[Any], Any]) -> tuple[Rows, Rows]:
    """Split records into two results that share each search."""
    spans, tail = found.natural_spans(), found.shape[1:]
    searches = [Shared(np.asarray, found.span(*span)) for span in spans]
    lengths = [Call(distances, Call(getitem, part, "squared_distance")) for part in searches]
    rows = [Call(getitem, part, "row") for part in searches]
    return Rows.from_parts(lengths, spans, tail, float), Rows.from_parts(rows, spans, tail, int)


def require_enough(k: int, n_candidates: int) -> None:
    if k > n_candidates:
        raise ValueError(
            f"n_neighbors={k} is more than the n_samples={n_candidates} to choose from"
        )
