"""An HDF5 dataset as `Rows` that any worker can read."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from distml.core.extras import import_extra
from distml.core.limits import check_shape
from distml.data.arrays import from_dask, is_dask_array
from distml.data.hdf5.chunks import Chunks, filters_of, locate, read_chunks
from distml.data.hdf5.files import Stamp, open_hdf5
from distml.data.paths import PathLike
from distml.data.rows import Rows
from distml.runtime.parts import Call, Part, Shared
from distml.runtime.settings import fits


class DatasetReader(NamedTuple):
    """Opens and closes the file for each read, since handles do not pickle."""

    stamp: Stamp
    name: str
    chunks: Chunks | None

    def span(self, start: int, stop: int) -> Part:
        if self.chunks is None:
            return Call(read_rows, self, start, stop)
        chunks, start, stop = self.chunks.under(start, stop)
        return Call(read_rows, self._replace(chunks=chunks), start, stop)


def read_rows(reader: DatasetReader, start: int, stop: int) -> np.ndarray:
    """Read some rows, each flattened, in this machine's byte order."""
    path = reader.stamp.path
    reader.stamp.verify()
    try:
        if reader.chunks is None:
            # The writer may be the driver itself, which handed over a dataset from an open file.
            with open_hdf5(path, refuse_if_written=False) as file:
                block = read_span(file[reader.name], start, stop)
        else:
            with path.open("rb") as raw, _damage_reported(reader.name, path):
                block = read_chunks(raw, reader.chunks, start, stop)
    finally:  # a change is also the likelier cause of any damage
        reader.stamp.verify()
    return block.reshape(len(block), -1).astype(block.dtype.newbyteorder("="), copy=False)


def read_span(dataset: h5py.Dataset, start: int, stop: int) -> np.ndarray:
    """Have HDF5 read some rows as they are stored."""
    _load_filters(dataset)
    with _damage_reported(dataset.name, dataset.file.filename):
        return dataset[..., start:stop].T if _is_by_column(dataset) else dataset[start:stop]


@contextmanager
def _damage_reported(name: str, path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(f"dataset {name.lstrip('/')!r} of {path} is damaged: {error}") from error


def shape_of(dataset: h5py.Dataset) -> tuple[int, ...]:
    """Return the shape that the program which wrote a dataset saw."""
    return (dataset.shape or ())[:: -1 if _is_by_column(dataset) else 1]


def _is_by_column(dataset: h5py.Dataset) -> bool:
    return "MATLAB_class" in dataset.attrs


def _load_filters(dataset: h5py.Dataset) -> None:
    settings = dataset.id.get_create_plist()
    for index in range(settings.get_nfilters()):
        code, _, _, name = settings.get_filter(index)
        if not h5py.h5z.filter_avail(code):
            needs = f"{describe(dataset)} uses the filter {code} ({name.decode(errors='replace')})"
            import_extra("hdf5plugin", "filters", f"{needs}, which")
            if not h5py.h5z.filter_avail(code):
                raise ValueError(f"{needs}, which neither HDF5 nor hdf5plugin has")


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
    chunks = None if _is_by_column(dataset) else locate(dataset)
    reader, dtype = DatasetReader(stamps[0], dataset.name, chunks), dataset.dtype.newbyteorder("=")
    guards = tuple(stamp.verify for stamp in stamps)
    is_filtered = len(filters_of(dataset)) > dataset.fletcher32
    rows = Rows(reader, shape, dtype, in_place=not is_filtered, guards=guards)
    if is_filtered and len(rows):
        return _by_whole_chunks(rows, dataset.chunks[-1 if _is_by_column(dataset) else 0])
    return rows


def _by_whole_chunks(rows: Rows, chunk_rows: int) -> Rows:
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


def require_complete(dataset: h5py.Dataset) -> list[Stamp]:
    """Raise where HDF5 would make up zeros, and return the other files that hold the data."""
    check_shape(shape_of(dataset), dataset.dtype.itemsize, describe(dataset))
    _load_filters(dataset)
    if dataset.is_virtual:
        return _require_virtual_sources(dataset)
    if dataset.chunks:
        sizes = zip(dataset.shape, dataset.chunks, strict=True)
        expected = math.prod(math.ceil(size / chunk) for size, chunk in sizes)
        if missing := expected - dataset.id.get_num_chunks():
            raise ValueError(
                f"{missing} of {expected} chunks of {describe(dataset)} were never written"
            )
    elif dataset.size and not dataset.id.get_storage_size():
        raise ValueError(f"{describe(dataset)} was never written")
    return []


def _require_virtual_sources(dataset: h5py.Dataset) -> list[Stamp]:
    own_path = Path(dataset.file.filename).resolve()
    stamps, n_mapped = [], 0
    for source in dataset.virtual_sources():
        path = own_path if source.file_name == "." else own_path.parent / source.file_name
        missing = f"virtual {describe(dataset)} lacks its source {source.dset_name!r} in {path}"
        if not path.is_file():
            raise FileNotFoundError(missing)
        with open_hdf5(path) as file:
            if source.dset_name not in file:
                raise ValueError(missing)
            stamps += [Stamp.of(path), *require_complete(file[source.dset_name])]
        n_mapped += source.vspace.get_select_npoints()
    if n_mapped < dataset.size:
        raise ValueError(f"part of virtual {describe(dataset)} has no source")
    return stamps


def describe(dataset: h5py.Dataset) -> str:
    return f"dataset {dataset.name.lstrip('/')!r} of {dataset.file.filename}"


def lazy_rows(X: Any) -> Rows | None:
    """Return `Rows` for a dask array or an open dataset, and None for data in memory."""
    if isinstance(X, Rows):
        return X
    if isinstance(X, h5py.Dataset):
        return dataset_rows(X)
    return from_dask(X) if is_dask_array(X) else None
