"""`Rows`, the only form in which a learner sees data."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from distml.data.leaves import Leaves, Mapped
from distml.data.schema import Schema
from distml.data.sources import Block, Counting, InMemory, Picked, Source, Stacked, stack
from distml.runtime.cache import Kept, fits_the_pool
from distml.runtime.compute import shares_memory
from distml.runtime.jobs import name_of, size_of
from distml.runtime.partitions import (
    Span,
    even_edges,
    even_spans,
    leaf_count,
    partition_count,
)
from distml.runtime.parts import Call, Deferred, Mirrored, Part, Shared, Stream, Tour, as_part
from distml.runtime.passes import collect
from distml.runtime.placement import Pass, is_kept_here
from distml.runtime.settings import thread_count
from distml.runtime.streaming import in_waves

_SAMPLED_PARTITIONS = 8
_CHUNKS_PER_THREAD, _SHARED_LEAVES_PER_THREAD = 4, 16


@dataclass(frozen=True)
class Lineage:
    """What lazy rows are made by: some functions with the sizes of their arguments.

    `seconds` is a guess at their CPU time, or 0 for none.
    """

    steps: tuple[tuple[Any, ...], ...] = ()
    seconds: float = 0.0

    @classmethod
    def of(
        cls, columns: Sequence["Rows"], function: Callable[..., Any], arguments: Sequence[Any]
    ) -> "Lineage":
        step = name_of(function), columns[0].shape, size_of(arguments).bit_length()
        per_row = sum(item.seconds_per_row for item in arguments if isinstance(item, Deferred))
        return cls(
            (*(earlier for column in columns for earlier in column.lineage.steps), step),
            sum(column.lineage.seconds for column in columns) + per_row * len(columns[0]),
        )

    def as_pass(self, n_leaves: int, task: Callable[[int, int], Part], n_bytes: int = 0) -> Pass:
        name = self.steps[-1][0] if self.steps else "read"
        return Pass(name, (self.steps, n_bytes), n_leaves, task, self.seconds or None, n_bytes)


@dataclass(frozen=True, eq=False)
class Rows(Deferred):
    """A lazy array that is read by spans of rows. As an argument of a job, it arrives as an array.

    `in_place` says that reading again costs no more than a scratch copy would. `guards` raise if
    a file that the rows come from has changed. `names` are those of a file's columns; rows that are
    made from these have none. `block_edges` are given if the source has blocks other than the
    partitions, and `leaf_edges` if making the rows is work that can be cut more finely.
    """

    source: Source
    shape: tuple[int, ...]
    dtype: np.dtype
    in_place: bool = False
    guards: tuple[Callable[[], None], ...] = ()
    names: tuple[str, ...] | None = None
    block_edges: Sequence[int] | None = field(default=None, repr=False)
    leaf_edges: Sequence[int] | None = field(default=None, repr=False)
    lineage: Lineage = field(default=Lineage(), repr=False)
    is_cached: bool = False
    schema: Schema | None = field(default=None, repr=False)

    @classmethod
    def from_array(cls, array: np.ndarray) -> "Rows":
        return cls(InMemory(array), array.shape, array.dtype, in_place=True)

    @classmethod
    def from_parts(
        cls, parts: Sequence[Part], spans: Sequence[Span], tail: tuple[int, ...], dtype: DTypeLike
    ) -> "Rows":
        """Make rows of shape `(n, *tail)` from one part for each of some consecutive spans."""
        blocks = [Block(part, b - a) for part, (a, b) in zip(parts, spans, strict=True)]
        edges = [0, *(stop for _, stop in spans)]
        return cls(Stacked(blocks, edges), (edges[-1], *tail), np.dtype(dtype), block_edges=edges)

    @classmethod
    def arange(cls, n_rows: int) -> "Rows":
        """A column of the rows' indices, which takes no memory."""
        return cls(Counting(), (n_rows,), np.dtype(np.int64), in_place=True, is_cached=True)

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_in_memory(self) -> bool:
        """Whether this process has the rows as one array."""
        return isinstance(self.source, InMemory)

    @property
    def spans(self) -> list[Span]:
        """The partitions."""
        return even_spans(len(self), partition_count(self.shape))

    @property
    def edges(self) -> Sequence[int]:
        """Where the blocks begin that are best read at once, and then the number of rows."""
        return self.block_edges or even_edges(len(self), partition_count(self.shape))

    def natural_spans(self) -> list[Span]:
        """Return spans that are small enough to hold, and enough to keep all threads at work."""
        edges = self.edges
        if self.leaf_edges and len(edges) < len(self.leaf_edges):
            n_leaves = len(self.leaf_edges) - 1
            count = 1 << (_CHUNKS_PER_THREAD * thread_count() - 1).bit_length()
            finer = [self.leaf_edges[leaf] for leaf in even_edges(n_leaves, count)]
            edges = max(edges, finer, key=len)
        return list(pairwise(edges))

    def span(self, start: int, stop: int) -> Part:
        """Return a part that evaluates to these rows."""
        return self.source.span(start, stop)

    def part(self) -> Part:
        if isinstance(self.source, InMemory):
            return self.span(0, len(self))
        return Call(stack, Tour(self.span(*span) for span in pairwise(self.edges)), len(self))

    def map(
        self,
        function: Callable[..., np.ndarray],
        *arguments: Any,
        tail: tuple[int, ...],
        dtype: DTypeLike,
        leaf_rows: int | None = None,
        rowwise: bool = False,
    ) -> "Rows":
        """Lazily apply `function(block, *arguments)`, as `Table.map` does."""
        edges = leaf_edges_for(self.shape, tail, leaf_rows)
        return mapped([self], edges, function, arguments, (tail, dtype), rowwise)

    def select(self, indices: np.ndarray) -> "Rows":
        """Lazily pick the rows at some sorted indices, reading only the blocks with any."""
        if isinstance(self.source, InMemory):
            return replace(Rows.from_array(self.source.array[indices]), guards=self.guards)
        if hasattr(self.source, "select"):  # sparse rows stay sparse
            shape = len(indices), *self.shape[1:]
            return replace(self, source=self.source.select(indices), shape=shape, names=None)
        edges = np.unique(np.searchsorted(indices, self.leaf_edges or self.edges)).tolist()
        picks = [Picked(self.source, indices[first:last]) for first, last in pairwise(edges)]
        shape, lineage = (len(indices), *self.shape[1:]), Lineage.of([self], Picked, [indices])
        source = Stacked(picks, edges)
        return Rows(
            source, shape, self.dtype, guards=self.guards, leaf_edges=edges, lineage=lineage
        )

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Bring some rows to the driver, in any order and with repeats."""
        if isinstance(self.source, InMemory):
            return self.source.array[indices]
        distinct, places = np.unique(indices, return_inverse=True)
        return self.select(distinct).to_numpy()[places]

    def sample(self, count: int) -> np.ndarray:
        """Bring about `count` rows to the driver, from a few partitions spread over the data."""
        spans = self.spans[:: max(1, len(self.spans) // _SAMPLED_PARTITIONS)]
        step = max(1, sum(stop - start for start, stop in spans) // count)
        return self.select(np.concatenate([np.arange(*span, step) for span in spans])).to_numpy()

    def take_columns(self, columns: Sequence[int]) -> "Rows":
        """Lazily pick some columns, in the order given."""
        tail = (len(columns),)
        return self.map(np.take, np.array(columns), 1, tail=tail, dtype=self.dtype, rowwise=True)

    def cached(self) -> "Rows":
        """Return the same rows, made cheap to read again: on a cluster, each worker has a share."""
        if isinstance(self.source, InMemory) or self.is_cached:
            return self
        if is_kept_here(self.nbytes):
            return replace(Rows.from_array(self.to_numpy()), guards=self.guards)
        if self.in_place and not fits_the_pool(self.nbytes):
            return self
        count = max(partition_count(self.shape), 1 << (thread_count() - 1).bit_length())
        spans = even_spans(len(self), count)

        def blocks(first: int, last: int) -> Part:
            return Stream([self.span(*span)] for span in spans[first:last])

        kept = Kept(self.lineage.as_pass(len(spans), blocks, self.nbytes), by_leaf=True)
        parts = [Call(_only_piece, kept.leaves(leaf, leaf + 1)) for leaf in range(len(spans))]
        rows = Rows.from_parts(parts, spans, self.shape[1:], self.dtype)
        return replace(rows, in_place=True, guards=self.guards, is_cached=True)

    def made_once(self) -> "Rows":
        """Return the same rows, for a pass in so many tasks that several would make each leaf."""
        edges = self.leaf_edges or self.edges
        is_by_leaf = isinstance(self.source, Mapped) and not self.source.is_rowwise
        if not is_by_leaf or len(edges) > _SHARED_LEAVES_PER_THREAD * thread_count():
            return self
        leaves = [Block(Shared(np.asarray, self.span(a, b)), b - a) for a, b in pairwise(edges)]
        return replace(self, source=Stacked(leaves, edges))

    def blocks(self) -> Iterator[np.ndarray]:
        """Bring the rows to the driver in order, a few blocks at a time."""
        if isinstance(self.source, InMemory):
            return (self.source.array[start:stop] for start, stop in self.spans)
        return in_waves([self.span(*span) for span in self.natural_spans()])

    def to_numpy(self) -> np.ndarray:
        """Bring all the rows to the driver."""
        if isinstance(self.source, InMemory):
            return self.source.array
        edges, array = self.leaf_edges or self.edges, np.empty(self.shape, self.dtype)
        is_filled_by_tasks = len(edges) > 2 and shares_memory()

        def rows_of(first: int, last: int) -> Part:
            start, stop = edges[first], edges[last]
            out = Mirrored(array[start:stop], lambda: None) if is_filled_by_tasks else None
            return Call(stack, self._pieces(start, stop), stop - start, out)

        work = self.lineage.as_pass(len(edges) - 1, rows_of, self.nbytes)
        for (first, last), block in collect(work) if len(self) else ():
            if block.shape == self.shape and block.dtype == self.dtype:
                return block
            if block.base is not array:
                array[edges[first] : edges[last]] = block
        return array

    def _pieces(self, start: int, stop: int) -> Part:
        if isinstance(self.source, Mapped):
            return self.source.pieces(start, stop)
        inner = [edge for edge in self.edges if start < edge < stop]
        return Stream(self.span(*span) for span in pairwise([start, *inner, stop]))

    def verify(self) -> None:
        """Raise if a file that the rows come from has changed."""
        for guard in self.guards:
            guard()


def leaf_edges_for(
    shape: tuple[int, ...], tail: tuple[int, ...], leaf_rows: int | None
) -> list[int]:
    """Cut rows into leaves that suit both them and a result whose rows have the shape `tail`."""
    widest = shape[0], max(math.prod(shape[1:]), math.prod(tail))
    return even_edges(shape[0], leaf_count(widest, leaf_rows))


def leaves_of(
    columns: Sequence[Rows],
    edges: Sequence[int],
    function: Callable[..., Any],
    arguments: Sequence[Any],
    sequence_edges: np.ndarray | None = None,
) -> Leaves:
    """Describe a function on the leaves of some columns, which are read by their finest blocks."""
    block_edges = max((column.edges for column in columns), key=len)
    sources, parts = [column.source for column in columns], [as_part(item) for item in arguments]
    return Leaves(sources, edges, block_edges, function, parts, sequence_edges)


def mapped(
    columns: Sequence[Rows],
    edges: Sequence[int],
    function: Callable[..., np.ndarray],
    arguments: Sequence[Any],
    result: tuple[tuple[int, ...], DTypeLike],
    rowwise: bool,
    sequence_edges: np.ndarray | None = None,
) -> Rows:
    """Return the lazy rows that a function makes of each leaf, given their shape and type."""
    shape, dtype = (len(columns[0]), *result[0]), np.dtype(result[1])
    if rowwise:
        edges = max([edges, *(column.leaf_edges or column.edges for column in columns)], key=len)
    leaves = leaves_of(columns, edges, function, arguments, sequence_edges)
    blocks = max(leaves.block_edges, even_edges(shape[0], partition_count(shape)), key=len)
    if not rowwise:  # a block is some whole leaves
        blocks = np.unique(np.take(edges, np.searchsorted(edges, blocks))).tolist()
    return Rows(
        Mapped(leaves._replace(block_edges=blocks), rowwise),
        shape,
        dtype,
        guards=tuple(guard for column in columns for guard in column.guards),
        block_edges=blocks,
        leaf_edges=edges,
        lineage=Lineage.of(columns, function, arguments),
    )


def _only_piece(leaves: Iterator[Iterator[np.ndarray]]) -> np.ndarray:
    return next(next(leaves))
