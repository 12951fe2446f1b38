"""An HDF5 dataset as `Rows` that any worker can read."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from distml.data.arrays import from_dask, is_dask_array
from distml.data.hdf5.chunks import Chunks, filters_of, locate, read_chunks
from distml.data.hdf5.datasets import (
    damage_reported,
    describe,
    is_by_column,
    read_span,
    require_complete,
    shape_of,
)
from distml.data.hdf5.files import Stamp, open_hdf5
from distml.data.rows import Rows
from distml.runtime.parts import Call, Part, Shared
from distml.runtime.settings import fits


class DatasetReader(NamedTuple):
    """Opens and closes the file for each read, since handles do not pickle.

    The first of `stamps` is the dataset's own file, and the rest are any that it draws on.
    """

    stamps: list[Stamp]
    name: str
    chunks: Chunks | None

    def span(self, start: int, stop: int) -> Part:
        if self.chunks is None:
            return Call(read_rows, self, start, stop)
        chunks, start, stop = self.chunks.under(start, stop)
        return Call(read_rows, self._replace(chunks=chunks), start, stop)


def read_rows(reader: DatasetReader, start: int, stop: int) -> np.ndarray:
    """Read some rows, each flattened, in this machine's byte order."""
    path = reader.stamps[0].path
    for stamp in reader.stamps:  # HDF5 reads zeros from a source that this worker cannot see
        stamp.verify()
    try:
        if reader.chunks is None:
            # The writer may be the driver itself, which handed over a dataset from an open file.
            with open_hdf5(path, refuse_if_written=False) as file:
                block = read_span(file[reader.name], start, stop)
        else:
            with path.open("rb") as raw, damage_reported(reader.name, path):
                block = read_chunks(raw, reader.chunks, start, stop)
    finally:  # a change is also the likelier cause of any damage
        reader.stamps[0].verify()
    return block.reshape(len(block), -1).astype(block.dtype.newbyteorder("="), copy=False)


def dataset_rows(dataset: h5py.Dataset) -> Rows:
    """Refer to an open dataset of two or more dimensions by its path and name."""
    if dataset.ndim < 2:
        raise ValueError(f"{describe(dataset)} must have rows and columns: shape {dataset.shape}")
    n_rows, *tail = shape_of(dataset)
    shape = (n_rows, math.prod(tail))
    path = Path(dataset.file.filename).resolve()
    if dataset.file.driver in ("core", "fileobj") or not path.is_file():
        return Rows.from_array(read_span(dataset, 0, n_rows).reshape(shape))
    if dataset.file.mode != "r":
        dataset.file.flush()
    stamps = [Stamp.of(path), *require_complete(dataset)]
    chunks = None if is_by_column(dataset) else locate(dataset)
    reader, dtype = DatasetReader(stamps, dataset.name, chunks), dataset.dtype.newbyteorder("=")
    guards = tuple(stamp.verify for stamp in stamps)
    is_filtered = len(filters_of(dataset)) > dataset.fletcher32
    rows = Rows(reader, shape, dtype, in_place=not is_filtered, guards=guards)
    if is_filtered and len(rows):
        return by_whole_chunks(rows, dataset.chunks[-1 if is_by_column(dataset) else 0])
    return rows


def by_whole_chunks(rows: Rows, chunk_rows: int) -> Rows:
    """Decompress each chunk once, in tasks of their own, so that even a cheap pass uses all cores.

    A pass may hold many of these at once, so rows that do not fit are read partition by partition,
    unless a chunk is taller than that.
    """
    partition_rows = rows.spans[0][1]
    step = chunk_rows * max(1, partition_rows // chunk_rows)
    n_held = step if chunk_rows > partition_rows + 1 else len(rows)
    if len(rows.spans) == 1 or not fits(rows.nbytes * n_held / len(rows)):
        return rows
    spans = [(row, min(row + step, len(rows))) for row in range(0, len(rows), step)]
    reads = (rows.span(*span) for span in spans)
    parts = [Shared(read.function, *read.arguments) for read in reads]
    whole = Rows.from_parts(parts, spans, rows.shape[1:], rows.dtype)
    return replace(whole, guards=rows.guards)


def lazy_rows(X: Any) -> Rows | None:
    """Return `Rows` for a dask array or an open dataset, and None for data in memory."""
    if isinstance(X, Rows):
        return X
    if isinstance(X, h5py.Dataset):
        return dataset_rows(X)
    return from_dask(X) if is_dask_array(X) else None
