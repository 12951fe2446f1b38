"""A table of columns that are cut alike, and the few things that a learner can ask of it.

A function is given one *leaf* of each column, and then its arguments. Leaves depend on the shape
alone, so a result has the same bits however many tasks they are run in, and wherever.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from distml.data.rows import Lineage, Rows, leaf_edges_for, leaves_of, mapped
from distml.runtime.cache import Kept
from distml.runtime.jobs import name_of, size_of
from distml.runtime.parts import Call, as_part
from distml.runtime.passes import Combine, add, total
from distml.runtime.placement import Pass


class Table:
    """Rows, and whatever else there is one of for each: labels, weights, groups or targets.

    Keep a table for as long as it is used, as its arrays are then sent to workers only once.
    Given `sequence_edges`, no leaf cuts a sequence, and a function gets the edges of its leaf's
    sequences after the columns.

    `leaf_rows`, in each verb, is the fewest rows that repay a call of the function. By default a
    leaf is about as large as a core's cache. Lower it if each row is much work, so that a small
    table can use many cores, and raise it if a call has a large result or set-up.
    """

    def __init__(
        self, rows: Rows, *others: Rows | np.ndarray, sequence_edges: np.ndarray | None = None
    ) -> None:
        self.columns = [rows, *(c if isinstance(c, Rows) else Rows.from_array(c) for c in others)]
        self._sequence_edges = sequence_edges
        assert all(len(column) == len(rows) for column in self.columns)

    def __len__(self) -> int:
        return len(self.columns[0])

    def reduce(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        leaf_rows: int | None = None,
        combine: Combine = add,
    ) -> Any:
        """Make one pass, and combine what the function gives for each leaf: by default, add."""
        return total(self._pass(function, arguments, leaf_rows), combine)

    def map(
        self,
        function: Callable[..., np.ndarray],
        *arguments: Any,
        tail: tuple[int, ...],
        dtype: DTypeLike,
        leaf_rows: int | None = None,
        rowwise: bool = False,
    ) -> Rows:
        """Lazily make a row of shape `tail` from each of the table's.

        `rowwise` promises that no bit of a result depends on the other rows that come with it, as
        in an exact search but not in a product by BLAS. Then one call may take many leaves.
        """
        edges, sequences = self._leaf_edges(leaf_rows, tail), self._sequence_edges
        return mapped(self.columns, edges, function, arguments, (tail, dtype), rowwise, sequences)

    def derive(
        self, function: Callable[..., Iterable[Any]], *arguments: Any, leaf_rows: int | None = None
    ) -> "WorkingSet":
        """Make one pass, and keep the pieces that the function yields for each leaf.

        A piece is an array, or a tuple of arrays and numbers, and is small enough to hold.
        """
        n_bytes = self.columns[0].nbytes  # a guess
        return WorkingSet(Kept(self._pass(function, arguments, leaf_rows, n_bytes)))

    def _pass(
        self, function: Callable[..., Any], arguments: Any, leaf_rows: int | None, n_bytes: int = 0
    ) -> Pass:
        edges = self._leaf_edges(leaf_rows)
        leaves = leaves_of(self.columns, edges, function, arguments, self._sequence_edges)
        lineage = Lineage.of(self.columns, function, arguments)
        return lineage.as_pass(leaves.n_leaves, leaves.results, n_bytes)

    def _leaf_edges(self, leaf_rows: int | None, tail: tuple[int, ...] = ()) -> list[int]:
        edges, sequences = (
            leaf_edges_for(self.columns[0].shape, tail, leaf_rows),
            self._sequence_edges,
        )
        if sequences is None:
            return edges
        return np.unique(sequences[np.searchsorted(sequences, edges)]).tolist()


class WorkingSet:
    """What was derived from a table for many passes to use. It lasts as long as this object."""

    def __init__(self, kept: Kept) -> None:
        self._kept = kept

    @property
    def nbytes(self) -> int:
        return int(self._kept.leaf_bytes.sum())

    def reduce(self, function: Callable[..., Any], *arguments: Any, combine: Combine = add) -> Any:
        """Combine `function(pieces, *arguments)` over the leaves. A leaf may have no pieces."""
        kept, parts = self._kept, [as_part(argument) for argument in arguments]
        work = Pass(
            name_of(function),
            (len(kept.leaf_bytes), self.nbytes.bit_length(), size_of(arguments).bit_length()),
            len(kept.leaf_bytes),
            lambda first, last: Call(_terms, kept.leaves(first, last), function, *parts),
            weights=kept.leaf_bytes,
            shard_edges=kept.shard_edges,
        )
        return total(work, combine)


def _terms(leaves: Iterable[Any], function: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    return (function(pieces, *arguments) for pieces in leaves)
