"""Conversions between `Rows` and dask arrays, the lazy type that users see."""

import sys
import weakref
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from distml.core.masks import nan_filled
from distml.data.rows import Rows
from distml.runtime.graph import Graph
from distml.runtime.partitions import even_spans, partition_count
from distml.runtime.parts import Call, Part

# An array of our own making is traced back to its rows, which can be streamed inside one task.
_origins: dict[int, tuple[str, Rows]] = {}


def is_dask_array(value: Any) -> bool:
    """Test for a dask array, without the import that would slow down small jobs."""
    return "dask.array" in sys.modules and isinstance(value, sys.modules["dask.array"].Array)


def to_dask(rows: Rows) -> Any:
    """Wrap rows as a dask array."""
    import dask.array

    spans, tail = rows.natural_spans(), rows.shape[1:]
    if not spans:
        return dask.array.from_array(np.empty(rows.shape, rows.dtype), chunks=-1)
    lengths = tuple(stop - start for start, stop in spans)
    array = parts_to_dask([rows.span(*span) for span in spans], lengths, tail, rows.dtype)
    if rows.names or rows.schema:
        array = _named(array, rows.names, rows.schema)
    _origins[id(array)] = (array.name, rows)
    weakref.finalize(array, _origins.pop, id(array))
    return array


def _named(array: Any, names: Any, schema: Any) -> Any:
    """Return an array that tells `from_dask` of its columns, as any choice of its rows does too."""
    named = _named_type()(array.dask, array.name, array.chunks, meta=array)
    named.described = {"names": names, "schema": schema}
    return named


@cache
def _named_type() -> type:
    import dask.array

    class NamedArray(dask.array.Array):
        described: dict[str, Any]

        def __getitem__(self, index: Any) -> Any:
            part = super().__getitem__(index)
            rows, *rest = index if isinstance(index, tuple) and index else (index,)
            is_whole = all(i is ... or (isinstance(i, slice) and i == slice(None)) for i in rest)
            keeps_columns = is_whole and rows is not None and part.ndim == self.ndim
            return _named(part, **self.described) if keeps_columns else part

    return NamedArray


def ragged_to_dask(rows: Rows, n_chunks: int, tail: tuple[int, ...], dtype: DTypeLike) -> Any:
    """Join rows that are each an array of shape (any, *tail), in at least so many chunks."""
    spans = max(rows.natural_spans(), even_spans(len(rows), n_chunks), key=len)
    parts = [Call(np.concatenate, rows.span(*span)) for span in spans]
    return parts_to_dask(parts, (np.nan,) * len(parts), tail, np.dtype(dtype))


def parts_to_dask(
    parts: list[Part], lengths: tuple[float, ...], tail: tuple[int, ...], dtype: np.dtype
) -> Any:
    """Stack parts as a dask array. A length that is not known yet is NaN."""
    import dask.array

    graph = Graph(parts, trailing_index=(0,) * len(tail))
    meta = np.empty((0,) * (1 + len(tail)), dtype)
    return dask.array.Array(graph.tasks, graph.name, (lengths, *zip(tail)), meta=meta)


def from_dask(array: Any) -> Rows:
    """View a dask array as rows, whatever its chunks."""
    name, rows = _origins.get(id(array), (None, None))
    if rows is not None and name == array.name:  # assigning to elements renames an array
        return rows
    described = getattr(array, "described", {})
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    spans = even_spans(array.shape[0], partition_count(array.shape))
    if not spans:
        return Rows.from_array(np.empty(array.shape, array.dtype))
    chunks = (tuple(stop - start for start, stop in spans), *array.shape[1:])
    parts = array.rechunk(chunks, method="tasks").to_delayed(optimize_graph=False)
    filled = [Call(nan_filled, part) for part in parts.ravel()]
    return replace(Rows.from_parts(filled, spans, array.shape[1:], array.dtype), **described)
