"""Read plain and gzipped datasets on every core.

h5py has one lock for the whole process, and holds it while HDF5 copies and inflates. So HDF5 is
asked once where the chunks lie, and tasks read those bytes themselves.
"""

import math
from typing import IO, Any, NamedTuple, Self

import h5py
import numpy as np
from h5py.h5z import FILTER_DEFLATE, FILTER_SHUFFLE
from isal import isal_zlib

from distml.data.paths import InflateError

_KNOWN_FILTERS = ((), (FILTER_DEFLATE,), (FILTER_SHUFFLE, FILTER_DEFLATE))

# Over smaller chunks, HDF5's loop is faster than Python's.
_SMALLEST_CHUNK_BYTES = 2**13


class Chunks(NamedTuple):
    """Where a dataset's values lie. A contiguous dataset is one chunk.

    `places` has an axis for each of the dataset's, and then a chunk's offset and size in the file.
    """

    places: np.ndarray
    chunk_shape: tuple[int, ...]
    row_shape: tuple[int, ...]
    dtype: np.dtype
    filters: tuple[int, ...]

    def under(self, start: int, stop: int) -> tuple[Self, int, int]:
        """Return only the chunks that some rows are in, and the rows' span within those."""
        height = self.chunk_shape[0]
        first, last = start // height, math.ceil(stop / height)
        n_above = first * height
        return self._replace(places=self.places[first:last]), start - n_above, stop - n_above


def filters_of(dataset: h5py.Dataset) -> tuple[int, ...]:
    """Return the codes of the filters that a dataset was written through, in order."""
    settings = dataset.id.get_create_plist()
    return tuple(settings.get_filter(index)[0] for index in range(settings.get_nfilters()))


def locate(dataset: h5py.Dataset) -> Chunks | None:
    """Find the chunks of a complete dataset, or return None if only HDF5 can read them."""
    filters, chunk_shape = filters_of(dataset), dataset.chunks or dataset.shape
    chunk_bytes = math.prod(chunk_shape) * dataset.dtype.itemsize
    if filters not in _KNOWN_FILTERS or not _is_stored_as_in_numpy(dataset):
        return None
    if dataset.chunks is None:
        offset = dataset.id.get_offset()  # none if it is virtual, external or in its header
        places = None if offset is None else np.array([offset, chunk_bytes], ndmin=dataset.ndim + 1)
    else:
        places = _list_chunks(dataset) if chunk_bytes >= _SMALLEST_CHUNK_BYTES else None
    if places is None or (filters and (places[..., 1] == chunk_bytes).any()):
        return None  # HDF5 may store a chunk at the edge without its filters, and unmarked
    return Chunks(places, chunk_shape, dataset.shape[1:], dataset.dtype, filters)


def _is_stored_as_in_numpy(dataset: h5py.Dataset) -> bool:
    """Offsets must count from the start of one file, and numbers must need no conversion."""
    file, dtype = dataset.file, dataset.dtype
    is_one_file = file.driver == "sec2" and not file.userblock_size
    is_usual = dtype.kind in "iuf" and dataset.id.get_type() == h5py.h5t.py_create(dtype)
    return is_one_file and is_usual and dataset.size > 0


def _list_chunks(dataset: h5py.Dataset) -> np.ndarray | None:
    """Return None if some chunk has skipped a filter, or if HDF5's list cannot be trusted."""
    chunk_shape, limits = dataset.chunks, dataset.maxshape
    if not hasattr(dataset.id, "chunk_iter"):  # h5py has it from HDF5 1.10.10 and 1.12.3 on
        return None
    if limits.count(None) == 1 and limits[0] is not None:  # it then mixes up the chunks' axes
        return None
    places = np.zeros((*-(np.array(dataset.shape) // -np.array(chunk_shape)), 2), np.int64)

    def note(chunk: Any) -> int | None:
        index = tuple(at // size for at, size in zip(chunk.chunk_offset, chunk_shape, strict=True))
        places[index] = chunk.byte_offset, chunk.size
        return chunk.filter_mask or None  # anything else ends the loop

    if dataset.id.chunk_iter(note):
        return None
    if not places[..., 1].all():
        raise OSError(f"the index of dataset {dataset.name.lstrip('/')!r} is damaged")
    return places


def read_chunks(file: IO[bytes], chunks: Chunks, start: int, stop: int) -> np.ndarray:
    """Read the rows that `Chunks.under` has returned these chunks for."""
    block = np.empty((stop - start, *chunks.row_shape), chunks.dtype)
    height, *widths = chunks.chunk_shape
    for index in np.ndindex(chunks.places.shape[:-1]):
        top = index[0] * height
        first, last = max(start, top), min(stop, top + height)
        columns = (slice(i * n, (i + 1) * n) for i, n in zip(index[1:], widths, strict=True))
        target = block[first - start : last - start, *columns]
        offset, size = chunks.places[index].tolist()
        if chunks.filters:
            stored = _fill(np.empty(size, np.uint8), file, offset)
            _copy_corner(_inflate(stored, chunks)[first - top : last - top], target)
            continue
        offset += (first - top) * math.prod(widths) * block.itemsize
        if chunks.chunk_shape[1:] == chunks.row_shape:
            _fill(target, file, offset)
        else:
            wide = np.empty((len(target), *widths), chunks.dtype)
            _copy_corner(_fill(wide, file, offset), target)
    return block


def _fill(array: np.ndarray, file: Any, offset: int) -> np.ndarray:
    file.seek(offset)
    if file.readinto(array) < array.nbytes:
        raise OSError("the file ends before its data does")
    return array


def _inflate(stored: np.ndarray, chunks: Chunks) -> np.ndarray:
    n_bytes = math.prod(chunks.chunk_shape) * chunks.dtype.itemsize
    try:
        content = np.frombuffer(isal_zlib.decompress(stored.data, bufsize=n_bytes + 1), np.uint8)
    except InflateError as error:
        raise OSError(f"a chunk cannot be inflated: {error}") from None
    if len(content) != n_bytes:
        raise OSError(f"a chunk inflates to {len(content):,} bytes, not {n_bytes:,}")
    if FILTER_SHUFFLE in chunks.filters:  # every value's first byte, then every second, and so on
        content = np.stack(list(content.reshape(chunks.dtype.itemsize, -1)), axis=1)
    return content.view(chunks.dtype).reshape(chunks.chunk_shape)


def _copy_corner(values: np.ndarray, target: np.ndarray) -> None:
    """A chunk may overhang the dataset. Its rows are short, so each is copied as one item."""
    run = f"V{target.shape[-1] * target.itemsize}"
    target.view(run)[...] = values[tuple(map(slice, target.shape))].view(run)
