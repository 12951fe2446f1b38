"""Stream rows to chunked HDF5. The driver is the only writer."""

import math
from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np

from distml.engine.rows import Rows
from distml.io.dataset import VECTORS, Dataset
from distml.io.hdf5.files import new_hdf5, sent_to_disk
from distml.io.hdf5.rows import lazy_rows
from distml.io.names import encoded
from distml.io.paths import PathLike

_CHUNK_BYTES = 2**20


def write_hdf5(path: PathLike, data: Dataset) -> None:
    """Write a `Dataset` atomically, holding a few blocks of a lazy `X` at a time."""
    rows = lazy_rows(data.X)
    if rows is None:
        rows = Rows.from_array(np.asarray(data.X))
    with new_hdf5(path) as file:
        for block in rows.blocks() if len(rows) else [rows.to_numpy()]:
            append(file, "X", block)
        _append_facts(file, data)


def write_pieces(
    path: PathLike, pieces: Iterable[Dataset], lengths: np.ndarray | None = None
) -> None:
    """Write consecutive pieces of one data set atomically, without knowing how many will come.

    `lengths` are of sequences that may run across pieces.
    """
    with new_hdf5(path) as file:
        for piece in pieces:
            append(file, "X", piece.X)
            _append_facts(file, piece)
        if lengths is not None:
            append(file, "lengths", lengths)


def _append_facts(file: h5py.File, data: Dataset) -> None:
    for name in VECTORS:
        if (values := getattr(data, name)) is not None:
            append(file, name, values)
    append_names(file, data.feature_names, data.label_name)


def append_names(file: h5py.File, feature_names: np.ndarray | None, label_name: str | None) -> None:
    """Store the names of the columns, the first time that they are given."""
    if feature_names is not None and "feature_names" not in file:
        append(file, "feature_names", feature_names)
    if label_name is not None and "label_name" not in file.attrs:
        file.attrs["label_name"] = label_name


def append(group: h5py.Group, name: str, values: Any) -> None:
    """Add rows to the end of a dataset, which the first call creates."""
    block = _storable(np.asarray(values))
    if name not in group:
        tail = block.shape[1:]
        chunk_rows = max(1, _CHUNK_BYTES // (math.prod(tail) * block.itemsize or 1))
        chunks = (min(chunk_rows, max(len(block), 1024)), *tail)
        limit = (None, *tail)
        group.create_dataset(name, (0, *tail), block.dtype, chunks=chunks, maxshape=limit)
    dataset = group[name]
    n_rows, dtype = len(dataset), dataset.dtype
    if (block.dtype.kind == "S") != (dtype.kind == "S"):
        raise ValueError(f"{name} began as {dtype}, but goes on as {block.dtype}")
    if not np.can_cast(block.dtype, dtype):
        dataset = _widened(group, name, block.dtype)
    dataset.resize(n_rows + len(block), axis=0)
    with sent_to_disk(group.file):
        dataset[n_rows:] = block.astype(dataset.dtype, copy=False)


def _widened(group: h5py.Group, name: str, dtype: np.dtype) -> Any:
    """Copy a dataset to a type that also holds longer text, or finer numbers."""
    narrow = group.pop(name)
    if dtype.kind == "S":  # with room to spare, so that this happens only a few times
        dtype = np.dtype(
            f"S{max(dtype.itemsize, 2 * narrow.dtype.itemsize)}",
            metadata=dict(dtype.metadata or {}),
        )
    else:
        dtype = np.promote_types(narrow.dtype, dtype)
    step = 16 * narrow.chunks[0]
    for row in range(0, len(narrow) or 1, step):
        append(group, name, narrow[row : row + step].astype(dtype))
    return group[name]


def _storable(block: np.ndarray) -> np.ndarray:
    """Text is marked as UTF-8 and bytes are not, so that each is read back as it was.

    Both have a fixed width: HDF5's variable one is many times slower and larger.
    """
    if block.dtype.kind == "O":
        kinds = {type(value) for value in block.flat}
        if len(kinds) > 1 or type(None) in kinds:
            names = " and ".join(sorted(kind.__name__ for kind in kinds))
            raise ValueError(f"values must be all text or all numbers, not {names}")
        block = np.array(block.tolist())
    if block.dtype.kind == "U":
        words = encoded(block)
        return words.view(h5py.string_dtype("utf-8", words.itemsize))
    return block
