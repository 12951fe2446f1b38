"""Data frames and arrays of any type as `Rows` of floats with a `Schema`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distml.core.masks import nan_filled
from distml.data.columns import check_count, features_by_name, require_distinct
from distml.data.layout import Layout
from distml.data.rows import Rows
from distml.data.schema import Coding, Schema
from distml.data.tables import cells
from distml.data.tables.converter import Converter, cells_named
from distml.data.tables.guesses import is_saved_index, names_rows
from distml.data.tables.sample import Sample
from distml.runtime.parts import Call
from distml.runtime.streaming import in_waves


def arrow_array(values: Any) -> pa.Array:
    """Convert a column of NumPy or pandas. Values of mixed types become text."""
    if np.ma.is_masked(values) and values.ndim == 1:
        return pc.if_else(pa.array(values.mask), None, arrow_array(values.data))
    if isinstance(values, np.ndarray):
        values = nan_filled(values) if values.ndim > 1 else values
        values = np.ascontiguousarray(values, values.dtype.newbyteorder("="))
        if values.dtype.kind == "S":
            return pa.array(values.tolist(), pa.binary())
        if values.ndim > 1:
            return pa.FixedSizeListArray.from_arrays(arrow_array(values.ravel()), values[0].size)
    try:
        array = pa.array(values, from_pandas=values.dtype.kind == "O")
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError):
        return pa.array(list(map(str, values)))
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    # pandas' periods and intervals, also as the categories that `pandas.cut` makes
    inner = array.dictionary if isinstance(array, pa.DictionaryArray) else array
    if isinstance(inner, pa.ExtensionArray):
        words = arrow_array(values.astype(str))
        return pc.if_else(array.is_valid(), words, None)
    return array


def frame_rows(frame: Any, layout: Layout) -> Rows:
    """Convert a frame of pandas, polars or Arrow at once, and one of Dask lazily."""
    is_lazy = hasattr(frame, "to_delayed")
    parts = [Call(_batch, part) for part in frame.to_delayed()] if is_lazy else []
    converter, lengths = None, list[int]()
    for batch in in_waves(parts) if is_lazy else [_batch(frame)]:
        if len(batch):
            if converter is None:
                converter, names = _converter(batch, layout)
            with cells_named(_numbered(sum(lengths)), converter.titles):
                converter.learn(batch)
        lengths.append(len(batch))
    if converter is None:
        raise ValueError("X must have at least one row and one column")
    if is_lazy:
        rows = _lazy_rows(parts, lengths, converter)
    else:
        rows = Rows.from_array(_matrix(batch, converter, 0))
    return replace(
        rows, names=names, schema=Schema(converter.codings, has_gaps=True, missing=layout.gap_words)
    )


def _lazy_rows(parts: Sequence[Any], lengths: Iterable[int], converter: Converter) -> Rows:
    spans = list(pairwise([0, *accumulate(lengths)]))
    filled = [(part, span) for part, span in zip(parts, spans, strict=True) if span[0] < span[1]]
    blocks = [Call(_matrix, part, converter, span[0]) for part, span in filled]
    tail = (len(converter.slots),)
    return Rows.from_parts(blocks, [span for _, span in filled], tail, converter.dtype)


def _batch(frame: Any) -> pa.RecordBatch:
    """A frame's index is no column of it."""
    if isinstance(frame, np.ndarray):
        return pa.record_batch(list(map(arrow_array, frame.T)), [""] * frame.shape[1])
    if hasattr(frame, "iloc"):
        is_named = all(isinstance(name, str) for name in frame.columns)
        names = list(frame.columns) if is_named else [""] * frame.shape[1]
        return pa.record_batch([arrow_array(column) for _, column in frame.items()], names)
    table = frame.to_arrow() if hasattr(frame, "to_arrow") else pa.table(frame)
    return pa.record_batch(
        [column.combine_chunks() for column in table.columns], table.column_names
    )


def _converter(batch: pa.RecordBatch, layout: Layout) -> tuple[Converter, tuple[str, ...] | None]:
    sample = Sample(batch, (*cells.GAPS, *layout.gap_words), layout.date_format or "")
    names, expected, every = sample.names, layout.expected, list(range(sample.names.count))
    features = features_by_name(names, every, expected) or every
    check_count(features, expected)
    own = tuple(map(names.key, every)) if names.names else None
    require_distinct(names, features)
    converter = Converter(sample, features, layout)
    declared = sample.require(layout.categories, "categorical")
    for index in every if names.names and names.count > 1 and not expected else ():
        if index not in declared and (is_saved_index(sample, index) or names_rows(sample, index)):
            converter.codings[index] = Coding("unused")
    return converter, None if expected else own


def _matrix(batch: pa.RecordBatch, converter: Converter, start: int) -> np.ndarray:
    with cells_named(_numbered(start), converter.titles):
        return converter.matrix(batch)


def _numbered(start: int) -> Any:
    return lambda row: f"row {start + row} (from 0)"
