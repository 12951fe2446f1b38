"""Tables whose columns have types: Parquet, and arrays of records or with a column of labels."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from distml.core.limits import check_shape
from distml.core.names import Names
from distml.data.columns import Columns, Kind, choose_columns
from distml.data.importers.pieces import Coded, Piece
from distml.data.importers.streams import BLOCK_BYTES
from distml.data.layout import Layout


def read_parquet(path: Path, layout: Layout) -> Iterator[Piece]:
    """Yield the rows of a Parquet file in pieces."""
    with pyarrow.parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
        check_shape((file.metadata.num_rows, file.metadata.num_columns), 8, "it")
        batch_rows = min(8192, max(64, BLOCK_BYTES // file.metadata.num_columns))
        yield from read_batches(file.iter_batches(batch_rows), layout)


def read_records(blocks: Iterable[Mapping[str, np.ndarray]], layout: Layout) -> Iterator[Piece]:
    """Yield pieces from blocks of named columns."""
    batches = (pa.record_batch({name: _arrow(v) for name, v in b.items()}) for b in blocks)
    return read_batches(batches, layout)


def read_matrix(blocks: Iterable[np.ndarray], layout: Layout) -> Iterator[Piece]:
    """Yield pieces from blocks of a matrix, some of whose columns are not features."""
    batches = (pa.record_batch(list(map(_arrow, b.T)), [""] * b.shape[1]) for b in blocks)
    return read_batches(batches, layout)


def _arrow(column: np.ndarray) -> pa.Array:
    column = np.ascontiguousarray(column, column.dtype.newbyteorder("="))
    if column.dtype.kind == "S":
        return pa.array(column.tolist(), pa.binary())
    if column.dtype.kind in "Vc":
        return pa.array(list(map(str, column)))
    if column.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(_arrow(column.ravel()), column[0].size)
    return pa.array(column)


def _spread(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Turn each column of equally long lists, such as embeddings, into columns of numbers."""
    names, columns = [], []
    for name, column in zip(batch.schema.names, batch.columns, strict=True):
        lengths = pc.list_value_length(column).unique().to_pylist() if _is_list(column.type) else []
        if len(lengths) == 1 and lengths[0]:
            check_shape((0, lengths[0]), 8, f"column {name!r}")
            names += [f"{name}_{index + 1}" for index in range(lengths[0])]
            columns += [pc.list_element(column, index) for index in range(lengths[0])]
        else:
            names.append(name)
            columns.append(column)
    return pa.record_batch(columns, names)


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def read_batches(batches: Iterator[pa.RecordBatch], layout: Layout) -> Iterator[Piece]:
    """Yield pieces from Arrow's batches. `layout.features` names columns here."""
    batches = map(_spread, batches)
    if (first := next(batches, None)) is None:
        return
    header = first.schema.names
    names = Names(header if any(header) else None, len(header))
    columns = choose_columns(names, list(map(_kind, first.columns)), layout)
    facts, n_before = columns.facts(), 0
    for batch in chain([first], batches):
        if batch.schema.names != header:
            raise ValueError(f"a column's lists change their length after row {n_before:,}")
        vectors = {}
        for field, index in columns.vectors.items():
            if not batch[index].null_count:
                vectors[field] = Coded.of(batch[index])
            elif field != "y" or layout.needs_label:
                row = n_before + pc.index(batch[index].is_null(), True).as_py() + 1
                raise ValueError(f"row {row}, {names.title(index)}: the value is missing")
        yield Piece(_features(batch, columns, n_before), **vectors, **facts)
        n_before += len(batch)


def _features(batch: pa.RecordBatch, columns: Columns, n_before: int) -> np.ndarray:
    arrays = [batch[index] for index in columns.features]
    kind = pa.float32() if all(array.type == pa.float32() for array in arrays) else pa.float64()
    floats = pa.record_batch([a.cast(kind, safe=False) for a in arrays], [""] * len(arrays))
    X = np.asarray(floats.to_tensor(null_to_nan=True))
    if not np.isfinite(X).all():
        row, column = np.argwhere(~np.isfinite(X))[0]
        raise ValueError(
            f"row {n_before + row + 1}, {columns.names.title(columns.features[column])}: the value "
            "is missing or not finite; fill it in, or --drop the column"
        )
    return X


def _kind(column: pa.Array) -> Kind:
    if column.null_count == len(column):
        return "empty"
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return "whole"
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        values = column.cast(pa.float64(), safe=False)
        return "whole" if pc.all(pc.equal(values, pc.floor(values))).as_py() else "fraction"
    return "text"
