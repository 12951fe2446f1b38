"""Stream rows to chunked HDF5. The driver is the only writer."""

import math
from collections.abc import Iterable
from itertools import chain
from typing import Any

import h5py
import numpy as np

from distml.core.masks import nan_filled
from distml.core.names import encoded
from distml.core.vectors import as_vector, is_text, slices
from distml.data.dataset import VECTORS, Dataset
from distml.data.hdf5.files import new_hdf5, sent_to_disk
from distml.data.hdf5.rows import lazy_rows
from distml.data.paths import PathLike
from distml.data.schema import Schema

_CHUNK_BYTES = 2**20

# Longer text has a variable width, which is many times slower, but pads no other entry.
_MOST_PADDED_LETTERS = 64

# The next rows of some datasets, by their names.
NamedArrays = dict[str, Any]


def write_hdf5(path: PathLike, data: Dataset) -> None:
    """Write a `Dataset` atomically, holding a few blocks of a lazy `X` at a time.

    Parameters
    ----------
    path : path
    data : Dataset
        Each field that it has is stored under its own name, for `read_hdf5`.
    """
    rows = lazy_rows(data.X)
    blocks = rows.blocks() if rows else _slices(nan_filled(data.X))
    vectors = {name: getattr(data, name) for name in (*VECTORS, "feature_names")}
    write_blocks(
        path, chain(({"X": block} for block in blocks), [vectors]), data.label_name, data.schema
    )


def _slices(X: np.ndarray) -> list[np.ndarray]:
    """The disk can write one slice while the next is copied."""
    return np.array_split(X, max(1, min(len(X), X.nbytes // (8 * _CHUNK_BYTES))))


def write_blocks(
    path: PathLike,
    blocks: Iterable[NamedArrays],
    label_name: str | None = None,
    schema: Schema | None = None,
) -> None:
    """Write atomically, without knowing how many blocks will come."""
    with new_hdf5(path) as file:
        for block in blocks:
            for name, values in block.items():
                if values is not None:
                    append(file, name, values)
        describe(file, label_name, schema)


def describe(file: h5py.File, label_name: str | None, schema: Schema | None) -> None:
    """Note what is known of the table that the rows came from."""
    if label_name is not None:
        file.attrs["label_name"] = label_name
    if schema is not None:
        file.attrs["schema"] = schema.to_json()


def append(file: h5py.File, name: str, values: Any) -> None:
    """Add rows to the end of a dataset, which the first call creates."""
    array = as_vector(values, name)
    for block in slices(array) if array.dtype.kind in "OSU" else [array]:
        _append_block(file, name, _storable(block))


def _append_block(file: h5py.File, name: str, block: np.ndarray) -> None:
    if name not in file:
        tail = block.shape[1:]
        chunk_rows = max(1, _CHUNK_BYTES // (math.prod(tail) * block.itemsize or 1))
        chunks = (min(chunk_rows, max(len(block), 1024)), *tail)
        limit = (None, *tail)
        file.create_dataset(name, (0, *tail), block.dtype, chunks=chunks, maxshape=limit)
    dataset = file[name]
    n_rows, dtype = len(dataset), dataset.dtype
    if (block.dtype.kind in "OS") != (dtype.kind in "OS"):
        raise ValueError(f"{name} began as {dtype}, but goes on as {block.dtype}")
    if not np.can_cast(block.dtype, dtype):
        dataset = _widened(file, name, block.dtype)
    dataset.resize(n_rows + len(block), axis=0)
    with sent_to_disk(file):
        dataset[n_rows:] = block.astype(dataset.dtype, copy=False)


def _widened(file: h5py.File, name: str, dtype: np.dtype) -> Any:
    """Copy a dataset to a type that also holds longer text, or finer numbers."""
    narrow = file.pop(name)
    if dtype.kind == "S":  # with room to spare, so that this happens only a few times
        dtype = np.dtype(
            f"S{max(dtype.itemsize, 2 * narrow.dtype.itemsize)}",
            metadata=dict(dtype.metadata or {}),
        )
    elif dtype.kind != "O":
        dtype = np.promote_types(narrow.dtype, dtype)
    step = narrow.chunks[0]
    for row in range(0, len(narrow) or 1, step):
        _append_block(file, name, narrow[row : row + step].astype(dtype))
    return file[name]


def _storable(block: np.ndarray) -> np.ndarray:
    """Text is marked as UTF-8 and bytes are not, so that each is read back as it was."""
    if block.dtype.kind == "O":
        kinds = set(map(type, block.flat))
        if len(kinds) > 1 or type(None) in kinds:
            names = " and ".join(sorted(kind.__name__ for kind in kinds))
            raise ValueError(f"values must be all text or all numbers, not {names}")
    if block.size and is_text(block) and _is_long(block):
        encoding = "utf-8" if isinstance(block.flat[0], str) else "ascii"
        words = block.ravel().tolist()
        spelled = [word.encode() for word in words] if encoding == "utf-8" else map(bytes, words)
        return np.fromiter(spelled, h5py.string_dtype(encoding)).reshape(block.shape)
    if block.dtype.kind == "O":
        block = np.array(block.tolist())
    if block.dtype.kind == "U":
        letters = encoded(block)
        return letters.view(h5py.string_dtype("utf-8", letters.itemsize))
    return block


def _is_long(words: np.ndarray) -> bool:
    if words.dtype.kind == "O":
        return max(map(len, words.flat)) > _MOST_PADDED_LETTERS
    return words.itemsize > _MOST_PADDED_LETTERS * (4 if words.dtype.kind == "U" else 1)
