"""`Rows`, the only form in which a learner sees data."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from distml.runtime.cache import keep
from distml.runtime.compute import compute, shares_memory
from distml.runtime.graph import Call, Part, Shared, Stream
from distml.runtime.partitions import Span, even_spans, partition_count, task_count
from distml.runtime.settings import active_client, fits
from distml.runtime.streaming import in_waves


class Source(Protocol):
    def span(self, start: int, stop: int) -> Part:
        """Return a part that evaluates to these rows."""


class InMemory(NamedTuple):
    array: np.ndarray

    def span(self, start: int, stop: int) -> Part:
        return self.array[start:stop]


class Block(NamedTuple):
    """Rows that can only be evaluated whole."""

    part: Part
    n_rows: int

    def span(self, start: int, stop: int) -> Part:
        return self.part if stop - start == self.n_rows else Call(_slice, self.part, start, stop)


class Stacked(NamedTuple):
    """Sources one after another. Source i holds rows `edges[i]` to `edges[i + 1]`."""

    sources: Sequence[Source]
    edges: Sequence[int]

    def span(self, start: int, stop: int) -> Part:
        parts = []
        for index in range(bisect_right(self.edges, start) - 1, bisect_left(self.edges, stop)):
            first, last = self.edges[index : index + 2]
            parts.append(self.sources[index].span(max(start - first, 0), min(stop, last) - first))
        return parts[0] if len(parts) == 1 else Call(np.concatenate, parts)


@dataclass(frozen=True, eq=False)
class Rows:
    """A lazy array that is read by spans of rows.

    `in_place` says that reading again costs no more than a scratch copy would. `guards` raise if
    a file that the rows come from has changed. `names` are those of a file's columns; rows that are
    made from these have none.
    """

    source: Source
    shape: tuple[int, ...]
    dtype: np.dtype
    in_place: bool = False
    guards: tuple[Callable[[], None], ...] = ()
    names: tuple[str, ...] | None = None
    _streams: dict[int, Stream] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_array(cls, array: np.ndarray) -> "Rows":
        return cls(InMemory(array), array.shape, array.dtype, in_place=True)

    @classmethod
    def from_parts(
        cls, parts: Sequence[Part], spans: Sequence[Span], tail: tuple[int, ...], dtype: DTypeLike
    ) -> "Rows":
        """Make rows of shape `(n, *tail)` from one part for each of some consecutive spans."""
        blocks = [
            Block(part, stop - start) for part, (start, stop) in zip(parts, spans, strict=True)
        ]
        edges = [0, *(stop for _, stop in spans)]
        return cls(Stacked(blocks, edges), (edges[-1], *tail), np.dtype(dtype))

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def spans(self) -> list[Span]:
        """The partitions."""
        return even_spans(len(self), partition_count(self.shape))

    def span(self, start: int, stop: int) -> Part:
        """Return a part that evaluates to these rows."""
        return self.source.span(start, stop)

    def map(
        self,
        function: Callable[..., np.ndarray],
        *arguments: Part,
        tail: tuple[int, ...],
        dtype: DTypeLike,
        flops_per_row: float = 0,
        spans: Sequence[Span] | None = None,
    ) -> "Rows":
        """Lazily apply `function(block, *arguments)`, which gives rows of shape `tail`."""
        if spans is None:
            # Finer blocks than the partitions stay apart, as each may be a long task.
            count = max(partition_count(self.shape), partition_count((len(self), *tail)))
            count = max(count, task_count(self.shape, flops_per_row))
            spans = max(even_spans(len(self), count), self.natural_spans(), key=len)
        inputs = self._shared() if len(spans) > len(self.natural_spans()) else self
        parts = [Call(function, inputs.span(*span), *arguments) for span in spans]
        return replace(Rows.from_parts(parts, spans, tail, dtype), guards=self.guards)

    def _shared(self) -> "Rows":
        """Make each block a task of its own, or every slice of it would evaluate all of it."""
        if (spans := self._block_spans()) is None:
            return self
        parts = [Shared(np.asarray, self.span(*span)) for span in spans]
        return Rows.from_parts(parts, spans, self.shape[1:], self.dtype)

    def _block_spans(self) -> list[Span] | None:
        """Return the blocks' spans, if the rows are made of blocks and nothing else."""
        source = self.source
        if isinstance(source, Stacked) and all(isinstance(item, Block) for item in source.sources):
            return list(pairwise(source.edges))
        return None

    def select(self, indices: np.ndarray) -> "Rows":
        """Lazily pick the rows at some increasing indices."""
        if isinstance(self.source, InMemory):
            return replace(Rows.from_array(self.source.array[indices]), guards=self.guards)
        parts, spans = [], []
        for start, stop in self.spans:
            first, last = np.searchsorted(indices, [start, stop]).tolist()
            if first < last:
                parts.append(Call(np.take, self.span(start, stop), indices[first:last] - start, 0))
                spans.append((first, last))
        return replace(
            Rows.from_parts(parts, spans, self.shape[1:], self.dtype), guards=self.guards
        )

    def take_columns(self, columns: Sequence[int]) -> "Rows":
        """Lazily pick some columns, in the order given."""
        return self.map(np.take, np.array(columns), 1, tail=(len(columns),), dtype=self.dtype)

    def cached(self) -> "Rows":
        """Return the same rows, made cheap to read again and again."""
        if isinstance(self.source, InMemory) and not active_client():
            return self
        if self.in_place and not fits(self.nbytes):
            return self
        spans = self.spans
        parts = keep([self.span(*span) for span in spans], replicated=True)
        kept = Rows.from_parts(parts, spans, self.shape[1:], self.dtype)
        return replace(kept, in_place=True, guards=self.guards)

    def stream(self) -> Stream:
        """Return a part that iterates over the partitions, inside one task."""
        if (count := partition_count(self.shape)) not in self._streams:  # one for all tasks
            self._streams[count] = Stream(self.span(*span) for span in self.spans)
        return self._streams[count]

    def blocks(self) -> Iterator[np.ndarray]:
        """Bring the rows to the driver in order, a few blocks at a time."""
        parts = [self.span(*span) for span in self.natural_spans()]
        return iter(parts) if isinstance(self.source, InMemory) else in_waves(parts)

    def to_numpy(self) -> np.ndarray:
        """Bring all the rows to the driver."""
        if isinstance(self.source, InMemory):
            return self.source.array
        spans = self.natural_spans()
        if len(spans) == 1:
            return compute([self.span(*spans[0])])[0]
        if spans and not shares_memory():
            return np.concatenate(compute([self.span(*span) for span in spans]))
        array = np.empty(self.shape, self.dtype)  # filled by the tasks, so no block is held
        compute(
            [Call(np.copyto, array[start:stop], self.span(start, stop)) for start, stop in spans]
        )
        return array

    def natural_spans(self) -> list[Span]:
        """Return spans that can be read without evaluating any block twice."""
        spans = self._block_spans()
        return self.spans if spans is None else spans

    def verify(self) -> None:
        """Raise if a file that the rows come from has changed."""
        for guard in self.guards:
            guard()


def _slice(block: Any, start: int, stop: int) -> Any:
    return block[start:stop]
