"""Exact k nearest neighbours, with a group of queries a task and the rows streamed past it."""

from collections.abc import Iterable

import numpy as np

from distml.data.rows import Rows
from distml.runtime.graph import Call, Stream
from distml.search.index import Index, index_for, rotated
from distml.search.screen.codes import Screen
from distml.search.screen.nearest import NEIGHBOR, NO_ROW, nearest
from distml.search.screen.panels import Searchable, make_queries

Blocks = Iterable[tuple[np.ndarray, Searchable]]

# A query's reach only shrinks as it goes, so it lets more rows through than it ends up with.
HITS_PER_NEIGHBOR = 4


def search(rows: Rows, queries: Rows, k: int) -> Rows:
    """Lazily find each query's k nearest rows, as `NEIGHBOR` records."""
    return search_index(index_for(rows, None, len(queries), HITS_PER_NEIGHBOR * k), queries, k)


def search_index(index: Index, queries: Rows, k: int) -> Rows:
    """As `search`, in rows that have their index."""
    require_enough(k, index.shape[0])
    spans = index.query_spans(len(queries))
    arguments = (None, None, Stream(index.blocks), index.screen, k)
    return queries.map(search_block, *arguments, tail=(k,), dtype=NEIGHBOR, spans=spans)


def search_own(rows: Rows, k: int, codes: np.ndarray | None = None) -> Rows:
    """Lazily find each row's k nearest other rows: given `codes`, those of its own class."""
    if codes is None:
        require_enough(k, len(rows) - 1)
    share = 1.0 if codes is None else float(np.sum((np.bincount(codes) / len(rows)) ** 2))
    index = index_for(rows, codes, len(rows), HITS_PER_NEIGHBOR * k, share)
    spans = index.query_spans(len(rows), share)
    parts = [
        Call(
            search_block,
            rows.span(start, stop),
            None if codes is None else codes[start:stop],
            start,
            rotated(index.blocks, start / len(rows)),
            index.screen,
            k,
        )
        for start, stop in spans
    ]
    return Rows.from_parts(parts, spans, (k,), NEIGHBOR)


def nearest_classmates(rows: Rows, k: int, codes: np.ndarray) -> np.ndarray:
    """Return the indices of each row's k nearest other rows of its class, padded with `NO_ROW`."""
    return search_own(rows, k, codes).to_numpy()["row"].copy()


def search_block(
    block: np.ndarray,
    labels: np.ndarray | None,
    first_own_row: int | None,
    blocks: Blocks,
    screen: Screen,
    k: int,
) -> np.ndarray:
    """Search for one block of queries, which may themselves be among the rows."""
    labels = np.zeros(len(block), np.int32) if labels is None else labels
    own_rows = np.full(len(block), NO_ROW)
    if first_own_row is not None:
        own_rows = first_own_row + np.arange(len(block))
    return nearest([make_queries(block, labels, screen)], own_rows, blocks, k)


def require_enough(k: int, n_candidates: int) -> None:
    if k > n_candidates:
        raise ValueError(
            f"n_neighbors={k} is more than the n_samples={n_candidates} to choose from"
        )
