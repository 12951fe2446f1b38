"""Where rows come from. A source turns any span of its rows into a part."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from distml.runtime.partitions import even_edges, partition_count
from distml.runtime.parts import Call, Held, Mirrored, Part, Stream

# A smaller array is sent along with each task that needs it.
_FEWEST_HELD_BYTES = 2**16


class Source(Protocol):
    def span(self, start: int, stop: int) -> Part:
        """Return a part that evaluates to these rows."""


class InMemory:
    """An array of this process. A partition that workers need is sent once, and stays with them."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array

    def __reduce__(self) -> tuple[Any, ...]:
        return InMemory, (self.array,)

    def span(self, start: int, stop: int) -> Part:
        if self.array.nbytes < _FEWEST_HELD_BYTES:
            return self.array[start:stop]
        return Mirrored(self.array[start:stop], partial(self._on_cluster, start, stop))

    def _on_cluster(self, start: int, stop: int) -> Part:
        return self._partitions.span(start, stop)

    @cached_property
    def _partitions(self) -> "Stacked":
        edges = even_edges(len(self.array), partition_count(self.array.shape))
        blocks = np.split(self.array, edges[1:-1])
        return Stacked([Block(Held(b.nbytes, value=b), len(b)) for b in blocks], edges)


class Block(NamedTuple):
    """Rows that can only be evaluated whole."""

    part: Part
    n_rows: int

    def span(self, start: int, stop: int) -> Part:
        return self.part if stop - start == self.n_rows else Call(cut, self.part, start, stop)


class Stacked(NamedTuple):
    """Sources one after another. Source i holds rows `edges[i]` to `edges[i + 1]`."""

    sources: Sequence[Source]
    edges: Sequence[int]

    def span(self, start: int, stop: int) -> Part:
        parts = []
        for index in overlapping(self.edges, start, stop):
            first, last = self.edges[index : index + 2]
            parts.append(self.sources[index].span(max(start - first, 0), min(stop, last) - first))
        return parts[0] if len(parts) == 1 else Call(stack, Stream(parts), stop - start)


class Picked(NamedTuple):
    """The rows of another source at some sorted indices, which lie within one of its blocks."""

    source: Source
    indices: np.ndarray

    def span(self, start: int, stop: int) -> Part:
        first, last = int(self.indices[start]), int(self.indices[stop - 1]) + 1
        if last - first == stop - start and np.diff(self.indices[start:stop]).all():
            return self.source.span(first, last)
        places = (self.indices[start:stop] - first).astype(np.min_scalar_type(last - first))
        return Call(np.take, self.source.span(first, last), places, 0)


class Counting:
    """Each row is its own index."""

    def span(self, start: int, stop: int) -> Part:
        return Call(np.arange, start, stop)


def overlapping(edges: Sequence[int], start: int, stop: int) -> range:
    """Number the spans between edges that have any of some rows."""
    return range(bisect_right(edges, start) - 1, bisect_left(edges, stop))


def cut(block: Any, start: int, stop: int) -> Any:
    return block[start:stop]


def stack(blocks: Any, n_rows: int, out: np.ndarray | None = None) -> np.ndarray:
    """Join blocks as they come, so that only one is held beside the result."""
    start = 0
    for block in blocks:
        if out is None and len(block) == n_rows:
            return block
        if out is None:
            out = np.empty((n_rows, *block.shape[1:]), block.dtype)
        out[start : start + len(block)] = block
        start += len(block)
    assert out is not None
    return out
