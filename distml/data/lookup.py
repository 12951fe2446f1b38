"""Rows that a task looks up by index, as it finds out which ones it needs."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from distml.data.rows import Rows
from distml.data.sources import InMemory
from distml.runtime.parts import Call, Deferred, Mirrored, Part, Stream, Tour


class Lookup(Deferred):
    """As an argument of a table's verb, this arrives as the function `take(indices) -> rows`."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    @property
    def nbytes(self) -> int:
        return self._rows.nbytes

    def part(self) -> Part:
        return self._part

    @cached_property
    def _part(self) -> Part:
        rows = self._rows
        blocks = Tour(rows.span(*span) for span in pairwise(rows.edges))
        by_blocks = Call(_taker, blocks, np.array(rows.edges))
        if not isinstance(rows.source, InMemory):
            return by_blocks
        whole = Call(_taker, Stream([rows.source.array]), np.array([0, len(rows)]))
        return Mirrored(whole, lambda: by_blocks)


def _taker(blocks: Sequence[np.ndarray], edges: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    return lambda indices: pick(blocks.__getitem__, edges, indices)


def pick(block: Callable[[int], np.ndarray], edges: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Take rows in any shape and order, asking only for the blocks that have any."""
    if len(edges) == 2 or not indices.size:
        return block(0).take(indices, axis=0)
    homes, picked = edges.searchsorted(indices, "right") - 1, None
    for home in np.flatnonzero(np.bincount(homes.ravel())).tolist():
        rows, is_there = block(home), homes == home
        if picked is None:
            picked = np.empty((*indices.shape, *rows.shape[1:]), rows.dtype)
        picked[is_there] = rows.take(indices[is_there] - edges[home], axis=0)
    assert picked is not None
    return picked
