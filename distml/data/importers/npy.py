"""One array stored after a header: NumPy's .npy, IDX, in which MNIST comes, and .fvecs."""

import math
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy

from distml.core.limits import check_shape
from distml.data.importers.streams import open_bytes
from distml.runtime.scratch import scratch_dir

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
VECS_TYPES = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_by_column: bool
    dtype: np.dtype


class StoredArray:
    """An array that is read as it is sliced: best in order, as its file may be compressed."""

    def __init__(self, opened: Callable[[], IO[bytes]], closing: ExitStack) -> None:
        self._opened, self._closing = opened, closing
        with opened() as file:
            self.shape, self._is_by_column, self.dtype = self._header(file)
            self._offset = file.tell()
        check_shape(self.shape, self.dtype.itemsize, "an array")

    def __getitem__(self, rows: slice) -> np.ndarray:
        if self.dtype.hasobject:
            raise ValueError("Python objects are stored as a pickle; save them with .astype(str)")
        if self._is_by_column:
            return np.array(self._mapped[rows])
        return self._read(rows, self.dtype, self.shape[1:])

    def _header(self, file: IO[bytes]) -> _Header:
        if is_idx(start := file.read(4)):
            shape = np.frombuffer(_read_exactly(file, 4 * start[3]), ">u4").tolist()
            return _Header(tuple(shape), False, np.dtype(_IDX_TYPES[start[2]]))
        file.seek(0)
        is_first_version = npy.read_magic(file) == (1, 0)
        read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
        return _Header(*read(file))

    def _read(self, rows: slice, dtype: np.dtype, tail: tuple[int, ...]) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        row_bytes = math.prod(tail) * dtype.itemsize
        self._file.seek(self._offset + start * row_bytes)
        content = _read_exactly(self._file, (stop - start) * row_bytes)
        return np.frombuffer(content, dtype).reshape(stop - start, *tail)

    @cached_property
    def _file(self) -> IO[bytes]:
        return self._closing.enter_context(self._opened())

    @cached_property
    def _mapped(self) -> np.ndarray:
        with tempfile.TemporaryFile(dir=scratch_dir()) as copy:
            shutil.copyfileobj(self._file, copy)
            return np.memmap(copy, self.dtype, "r", self._offset, self.shape, order="F")


class _Vectors(StoredArray):
    """Each row of .fvecs and its kin starts with its length."""

    def __init__(self, path: Path, closing: ExitStack) -> None:
        self.dtype = np.dtype(VECS_TYPES[vecs_suffix(path) or ".fvecs"])
        super().__init__(lambda: open_bytes(path), closing)

    def __getitem__(self, rows: slice) -> np.ndarray:
        record = np.dtype([("length", "<i4"), ("values", self.dtype, self.shape[1:])])
        block = self._read(rows, record, ())
        if (block["length"] != self.shape[1]).any():
            raise ValueError(f"not all of its vectors have the first one's length, {self.shape[1]}")
        return block["values"]

    def _header(self, file: IO[bytes]) -> _Header:
        length = int.from_bytes(_read_exactly(file, 4), "little")
        n_rows, n_left = divmod(file.seek(0, os.SEEK_END), 4 + length * self.dtype.itemsize)
        if n_left:
            raise ValueError(f"it is cut short, or its vectors do not all have {length:,} values")
        file.seek(0)
        return _Header((n_rows, length), False, self.dtype)


def open_array(path: Path, closing: ExitStack, *, is_vecs: bool = False) -> StoredArray:
    """Open a file of one array, for as long as `closing` lasts."""
    if is_vecs or vecs_suffix(path):
        return _Vectors(path, closing)
    return StoredArray(lambda: open_bytes(path), closing)


def holds_array(path: Path) -> bool:
    with open_bytes(path) as file:
        start = file.read(6)
    return start == npy.MAGIC_PREFIX or is_idx(start) or bool(vecs_suffix(path))


def is_idx(start: bytes) -> bool:
    return len(start) >= 4 and start[:2] == b"\0\0" and start[2] in _IDX_TYPES


def vecs_suffix(path: Path) -> str | None:
    """These files have no signature, so only their names tell."""
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]  # the last may be .gz
    is_packed = suffixes[-1:] in ([".gz"], [".bz2"], [".xz"])
    return next((suffix for suffix in suffixes[-1 - is_packed :] if suffix in VECS_TYPES), None)


def _read_exactly(file: IO[bytes], n_bytes: int) -> bytes:
    if len(content := file.read(n_bytes)) < n_bytes:
        raise ValueError("the file ends before its data does")
    return content
