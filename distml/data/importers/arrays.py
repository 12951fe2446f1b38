"""NumPy's .npy and .npz, and IDX, in which MNIST comes. All are read a block at a time."""

import logging
import math
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from distml.core.limits import check_shape
from distml.data.dataset import Dataset
from distml.data.importers.pieces import Piece, pieces_of
from distml.data.importers.streams import BLOCK_BYTES, open_bytes
from distml.data.importers.typed import read_matrix, read_records
from distml.data.layout import Layout
from distml.data.members import Member, choose_features, choose_vectors, is_matrix_column
from distml.runtime.scratch import scratch_dir

logger = logging.getLogger(__name__)

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_by_column: bool
    dtype: np.dtype


def read_array(path: Path, layout: Layout) -> Iterator[Piece]:
    """Yield the rows of a .npy or IDX file. Labels are one of its columns, or a second file."""
    with open_bytes(path) as file:
        header = _read_header(file)
        if header.dtype.names or is_matrix_column(layout, {}):
            yield from _read_table(file, header, layout)
            return
        vectors = {}
        if label_path := layout.label or _label_file(path, layout):
            with open_bytes(Path(label_path)) as labels:
                vectors["y"] = _read_vector(labels, label_path)
        yield from _pieces(file, header, vectors, layout)


def read_npz(path: Path, layout: Layout) -> Iterator[Piece]:
    """Yield the rows of one array of a .npz file, with the vectors that go with it."""
    with zipfile.ZipFile(path) as archive:

        def opened(name: str) -> IO[bytes]:
            return archive.open(f"{name}.npy")

        names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        members = {name: _member(opened, name) for name in names}
        features, *columns = choose_features(members, layout.features)
        if columns:
            table = {name: _read_vector(opened(name), name) for name in (features, *columns)}
            yield from read_records([table], layout)
            return
        with opened(features) as file:
            header = _read_header(file)
            if header.dtype.names or is_matrix_column(layout, members):
                yield from _read_table(file, header, layout)
                return
            chosen = choose_vectors(members, features, layout)
            vectors = {field: _read_vector(opened(name), name) for field, name in chosen.items()}
            yield from _pieces(file, header, vectors, layout)


def _member(opened: Callable[[str], IO[bytes]], name: str) -> Member:
    with opened(name) as file:
        header = _read_header(file)
    return Member(header.shape, header.dtype)


def _label_file(path: Path, layout: Layout) -> str | None:
    """IDX files come in pairs, named as MNIST's are."""
    twin = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
    if twin != path and twin.is_file():
        logger.info("the labels are in %s", twin.name)
        return str(twin)
    if layout.needs_label:
        raise ValueError("it holds one array; give --label, as a file or as a column's number")
    return None


def _read_header(file: IO[bytes]) -> _Header:
    start = file.read(4)
    if len(start) == 4 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES:
        shape = np.frombuffer(_read_exactly(file, 4 * start[3]), ">u4").tolist()
        header = _Header(tuple(shape), False, np.dtype(_IDX_TYPES[start[2]]))
    else:
        file.seek(0)
        is_first_version = npy.read_magic(file) == (1, 0)
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        header = _Header(*read(file))
    check_shape(header.shape, header.dtype.itemsize, "an array")
    return header


def _read_exactly(file: IO[bytes], n_bytes: int) -> bytes:
    if len(content := file.read(n_bytes)) < n_bytes:
        raise ValueError("the file ends before its data does")
    return content


def _blocks(file: IO[bytes], header: _Header) -> Iterator[np.ndarray]:
    shape, is_by_column, dtype = header
    if dtype.hasobject:
        raise ValueError("Python objects are stored as a pickle; save them with .astype(str)")
    if not shape or 0 in shape:
        raise ValueError(f"an array of shape {shape} has no rows")
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    step = max(1, BLOCK_BYTES // max(row_bytes, 1))
    if is_by_column:
        with tempfile.TemporaryFile(dir=scratch_dir()) as copy:
            shutil.copyfileobj(file, copy)
            whole = np.memmap(copy, dtype, "r", shape=shape, order="F")
            yield from (np.array(whole[row : row + step]) for row in range(0, shape[0], step))
        return
    for row in range(0, shape[0], step):
        content = _read_exactly(file, min(step, shape[0] - row) * row_bytes)
        yield np.frombuffer(content, dtype).reshape(-1, *shape[1:])


def _read_vector(file: IO[bytes], name: str) -> np.ndarray:
    try:
        header = _read_header(file)
        if not Member(header.shape, header.dtype).is_vector:
            raise ValueError(f"it must be one column, but has shape {header.shape}")
        return np.concatenate(list(_blocks(file, header))).ravel()
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def _read_table(file: IO[bytes], header: _Header, layout: Layout) -> Iterator[Piece]:
    blocks = _blocks(file, header)
    if fields := header.dtype.names:
        return read_records(({name: block[name] for name in fields} for block in blocks), layout)
    return read_matrix((block.reshape(len(block), -1) for block in blocks), layout)


def _pieces(
    file: IO[bytes], header: _Header, vectors: dict[str, Any], layout: Layout
) -> Iterator[Piece]:
    if len(header.shape) < 2 or header.dtype.kind not in "biuf":
        raise ValueError(
            f"features must be rows of real numbers, not {header.dtype} of shape {header.shape}"
        )
    shape = (header.shape[0], math.prod(header.shape[1:]))
    whole = Dataset(np.broadcast_to(0, shape), **vectors)  # checks every length
    native = header.dtype.newbyteorder("=")
    blocks = (block.reshape(len(block), -1) for block in _blocks(file, header))
    return pieces_of(whole, (block.astype(native, copy=False) for block in blocks), layout)
