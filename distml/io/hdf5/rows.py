"""An HDF5 dataset as `Rows` that any worker can read."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from distml.engine.arrays import from_dask, is_dask_array
from distml.engine.graph import Call, Part, Shared
from distml.engine.rows import Rows
from distml.engine.settings import fits
from distml.io.extras import import_extra
from distml.io.hdf5.files import Stamp, open_hdf5
from distml.limits import check_shape


class DatasetReader(NamedTuple):
    """Opens and closes the file for each read, since h5py's handles do not pickle."""

    stamp: Stamp
    name: str

    def span(self, start: int, stop: int) -> Part:
        return Call(read_rows, self, start, stop)


def read_rows(reader: DatasetReader, start: int, stop: int) -> np.ndarray:
    """Read some rows, each flattened, in this machine's byte order."""
    reader.stamp.verify()
    # The writer may be the driver itself, which handed over a dataset from an open file.
    with open_hdf5(reader.stamp.path, refuse_if_written=False) as file:
        block = read_span(file[reader.name], start, stop)
    reader.stamp.verify()
    return block.reshape(len(block), -1).astype(block.dtype.newbyteorder("="), copy=False)


def read_span(dataset: h5py.Dataset, start: int, stop: int) -> np.ndarray:
    """Read some rows as they are stored."""
    _load_filters(dataset)
    try:
        return dataset[..., start:stop].T if _is_by_column(dataset) else dataset[start:stop]
    except OSError as error:
        raise OSError(f"{describe(dataset)} is damaged: {error}") from error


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
    reader, dtype = DatasetReader(stamps[0], dataset.name), dataset.dtype.newbyteorder("=")
    guards = tuple(stamp.verify for stamp in stamps)
    is_filtered = dataset.id.get_create_plist().get_nfilters() > dataset.fletcher32
    rows = Rows(reader, shape, dtype, in_place=not is_filtered, guards=guards)
    if is_filtered and len(rows):
        return _by_whole_chunks(rows, dataset.chunks[-1 if _is_by_column(dataset) else 0])
    return rows


def _by_whole_chunks(rows: Rows, chunk_rows: int) -> Rows:
    """Decompress a chunk that is taller than a partition once, not once for each partition."""
    if chunk_rows <= rows.spans[0][1] + 1 or not fits(rows.nbytes * chunk_rows / len(rows)):
        return rows
    spans = [(row, min(row + chunk_rows, len(rows))) for row in range(0, len(rows), chunk_rows)]
    parts = [Shared(read_rows, rows.source, *span) for span in spans]
    whole = Rows.from_parts(parts, spans, rows.shape[1:], rows.dtype)
    return Rows(whole.source, rows.shape, rows.dtype, guards=rows.guards)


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
