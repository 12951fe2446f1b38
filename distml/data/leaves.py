"""Columns as a task sees them: read a block at a time, and worked on a leaf at a time."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from distml.data.sources import Source, cut, overlapping, stack
from distml.runtime.parts import Call, Part, Stream


class Leaves(NamedTuple):
    """`function(*columns, *arguments)` on each leaf. Leaf i is rows `edges[i]` to `edges[i + 1]`.

    The leaves that start between two `block_edges` are read together. Given `sequence_edges`, the
    function also gets those of its leaf, as a last column.
    """

    columns: Sequence[Source]
    edges: Sequence[int]
    block_edges: Sequence[int]
    function: Callable[..., Any]
    arguments: Sequence[Part]
    sequence_edges: np.ndarray | None = None

    @property
    def n_leaves(self) -> int:
        return len(self.edges) - 1

    def results(self, first: int, last: int) -> Part:
        """Return a part that iterates over what the function gives for some leaves."""
        reads = []
        for _, run in groupby(range(first, last), self._block_of):
            leaves = list(run)
            reads.append(self._read(self.edges[leaves[0] : leaves[-1] + 2]))
        return Call(_results, Stream(reads), self.function, *self.arguments)

    def _block_of(self, leaf: int) -> int:
        return bisect_right(self.block_edges, self.edges[leaf])

    def _read(self, edges: Sequence[int]) -> list[Part]:
        start, stop, sequences = edges[0], edges[-1], self.sequence_edges
        if sequences is not None:
            sequences = _edges_within(sequences, start, stop)
        blocks = [column.span(start, stop) for column in self.columns]
        return [blocks, np.subtract(edges, start), sequences]


def _results(reads: Iterable[Any], function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    for blocks, edges, sequences in reads:
        for start, stop in pairwise(edges.tolist()):
            columns = [block[start:stop] for block in blocks]
            if sequences is not None:
                columns.append(_edges_within(sequences, start, stop))
            yield function(*columns, *arguments)
        del blocks, columns  # before the next are read


def _edges_within(edges: np.ndarray, start: int, stop: int) -> np.ndarray:
    first, last = np.searchsorted(edges, [start, stop])
    return edges[first : last + 1] - start


class Mapped(NamedTuple):
    """The rows that a function makes of each leaf.

    BLAS rounds a row by its place in a block, so a span always evaluates whole leaves, unless the
    function `is_rowwise`.
    """

    leaves: Leaves
    is_rowwise: bool

    def span(self, start: int, stop: int) -> Part:
        if self.is_rowwise:
            return Call(stack, self.pieces(start, stop), stop - start)
        edges, covering = self.leaves.edges, overlapping(self.leaves.edges, start, stop)
        first, last = edges[covering.start], edges[covering.stop]
        whole = Call(stack, self.pieces(first, last), last - first)
        return (
            whole if last - first == stop - start else Call(cut, whole, start - first, stop - first)
        )

    def pieces(self, start: int, stop: int) -> Part:
        """Return a part that iterates over the rows of some whole leaves, in pieces."""
        leaves = self.leaves
        if self.is_rowwise:  # in as few calls as there are blocks
            inner = [edge for edge in leaves.block_edges if start < edge < stop]
            leaves = leaves._replace(edges=[start, *inner, stop])
        covering = overlapping(leaves.edges, start, stop)
        return leaves.results(covering.start, covering.stop)
