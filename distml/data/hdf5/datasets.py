"""Reading an open dataset, and refusing one for which HDF5 would make up values."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5s

from distml.core.extras import import_extra
from distml.core.limits import check_shape
from distml.data.hdf5.files import Stamp, open_hdf5
from distml.data.paths import PathLike


def describe(dataset: h5py.Dataset) -> str:
    return f"dataset {dataset.name.lstrip('/')!r} of {dataset.file.filename}"


def is_by_column(dataset: h5py.Dataset) -> bool:
    return "MATLAB_class" in dataset.attrs


def shape_of(dataset: h5py.Dataset) -> tuple[int, ...]:
    """Return the shape that the program which wrote a dataset saw."""
    return (dataset.shape or ())[:: -1 if is_by_column(dataset) else 1]


def read_span(dataset: h5py.Dataset, start: int, stop: int) -> np.ndarray:
    """Have HDF5 read some rows as they are stored."""
    _load_filters(dataset)
    with damage_reported(dataset.name, dataset.file.filename):
        return dataset[..., start:stop].T if is_by_column(dataset) else dataset[start:stop]


@contextmanager
def damage_reported(name: str, path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(f"dataset {name.lstrip('/')!r} of {path} is damaged: {error}") from error


def _load_filters(dataset: h5py.Dataset) -> None:
    settings = dataset.id.get_create_plist()
    for index in range(settings.get_nfilters()):
        code, _, _, name = settings.get_filter(index)
        if not h5py.h5z.filter_avail(code):
            needs = f"{describe(dataset)} uses the filter {code} ({name.decode(errors='replace')})"
            import_extra("hdf5plugin", "filters", f"{needs}, which")
            if not h5py.h5z.filter_avail(code):
                raise ValueError(f"{needs}, which neither HDF5 nor hdf5plugin has")


def packing_of(attributes: Any) -> list[str]:
    """Name the attributes by which the CF conventions say that values are not as stored."""
    marks = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
    names = [*marks, "valid_range", "valid_min", "valid_max"]
    return [n for n in names if n in attributes and np.any(attributes[n] == attributes[n])]  # NaN


def require_complete(dataset: h5py.Dataset) -> list[Stamp]:
    """Raise unless every value is stored as it is meant, and return any other files involved."""
    check_shape(shape_of(dataset), dataset.dtype.itemsize, describe(dataset))
    _load_filters(dataset)
    if packing := packing_of(dataset.attrs):
        raise ValueError(
            f"{describe(dataset)} has the attribute {packing[0]}, so its values are not as stored; "
            "read the file as netCDF, with `distml.read_data`"
        )
    if dataset.is_virtual:
        return _require_virtual_sources(dataset)
    if dataset.external:
        return _require_external_files(dataset)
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


def _require_external_files(dataset: h5py.Dataset) -> list[Stamp]:
    """HDF5 looks for them under a prefix, which by default is the working folder."""
    prefix = dataset.id.get_access_plist().get_efile_prefix().decode()
    stamps, n_left = [], dataset.size * dataset.id.get_type().get_size()
    for name, offset, size in dataset.external:
        if not (n_bytes := min(size, n_left)):
            break
        path = Path(prefix, name).resolve()
        if not path.is_file():
            raise FileNotFoundError(f"{describe(dataset)} lacks its external file {path}")
        stamps.append(Stamp.of(path))
        if stamps[-1].size < offset + n_bytes:
            raise ValueError(
                f"{describe(dataset)} needs {offset + n_bytes:,} bytes of its external file "
                f"{path}, which has only {stamps[-1].size:,}"
            )
        n_left -= n_bytes
    return stamps


def _require_virtual_sources(dataset: h5py.Dataset) -> list[Stamp]:
    own_path = Path(dataset.file.filename).resolve()
    sources, stamps = dataset.virtual_sources(), []
    for source in sources:
        path = own_path if source.file_name == "." else own_path.parent / source.file_name
        missing = f"virtual {describe(dataset)} lacks its source {source.dset_name!r} in {path}"
        if not path.is_file():
            raise FileNotFoundError(missing)
        with open_hdf5(path) as file:
            if (stored := file.get(source.dset_name)) is None:
                raise ValueError(missing)
            if not _fills(stored, source):
                raise ValueError(
                    f"virtual {describe(dataset)} maps more than there is in {describe(stored)}, "
                    f"whose shape is {stored.shape}"
                )
            stamps += [Stamp.of(path), *require_complete(stored)]
    if _n_covered([source.vspace for source in sources], dataset.shape) < dataset.size:
        raise ValueError(f"part of virtual {describe(dataset)} has no source")
    return list(dict.fromkeys(stamps))


def _fills(stored: h5py.Dataset, source: Any) -> bool:
    """Tell whether a source has all the values that a mapping takes from it."""
    if source.src_space.get_select_type() == h5s.SEL_ALL:
        return stored.size == source.vspace.get_select_npoints()
    last = source.src_space.get_select_bounds()[1]
    return len(last) == stored.ndim and bool(np.less(last, stored.shape).all())


def _n_covered(selections: list[Any], shape: tuple[int, ...]) -> int:
    """Count the values in some selections, which may overlap."""
    union, n_others = h5s.create_simple(shape), 0
    union.select_none()
    for space in selections:
        if space.get_select_type() == h5s.SEL_HYPERSLABS and space.is_regular_hyperslab():
            start, stride, count, block = space.get_regular_hyperslab()
            union.select_hyperslab(start, count, stride, block, op=h5s.SELECT_OR)
        else:
            n_others += space.get_select_npoints()
    return union.get_select_npoints() + n_others
