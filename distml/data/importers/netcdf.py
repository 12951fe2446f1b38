"""netCDF, read by netCDF4, which unpacks values and masks the missing ones."""

import io
import mmap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from distml.core.extras import import_extra
from distml.data.hdf5.datasets import packing_of
from distml.data.importers.containers import Contents, read_shards
from distml.data.importers.dimensions import choose_variables
from distml.data.importers.streams import open_bytes
from distml.data.layout import Layout


class _Variable:
    marks_gaps = True

    def __init__(self, stored: Any, axis: int = 0) -> None:
        self._stored, self._axis, self.attributes = stored, axis, vars(stored)
        self._is_letters = stored.dtype == "S1" and stored.ndim > 1  # the last axis spells words
        order = sorted(range(stored.ndim - self._is_letters), key=lambda each: each != axis)
        self.dimensions = tuple(stored.dimensions[each] for each in order)
        self.shape = tuple(stored.shape[each] for each in order)
        self.dtype = np.dtype(stored.dtype)
        chunks = stored.chunking()
        self.chunk_rows = chunks[axis] if isinstance(chunks, list) else 1

    def along(self, axis: int) -> "_Variable":
        return _Variable(self._stored, axis)

    def __getitem__(self, rows: slice) -> np.ndarray:
        # netCDF4 would take any byte of 255, such as a white pixel, for a gap.
        has_no_gaps = self.dtype.itemsize <= 1 and not packing_of(self.attributes)
        self._stored.set_auto_mask(not has_no_gaps and self.dtype.kind != "S")
        self._stored.set_auto_chartostring(False)
        values = self._stored[(*[slice(None)] * self._axis, rows)]
        if self.dtype.kind != "S":
            return np.moveaxis(values, self._axis, 0)
        words = values.view(f"S{values.shape[-1]}")[..., 0] if self._is_letters else values
        return np.char.rstrip(np.char.decode(words, self.attributes.get("_Encoding", "utf-8")), " ")


@contextmanager
def _load(path: Path, layout: Layout) -> Iterator[Contents]:
    netcdf = import_extra("netCDF4", "netcdf", "reading netCDF")
    with ExitStack() as closing:
        # A classic file that is cut short gives zeros, unless it is read from memory.
        memory = None if h5py.is_hdf5(path) else _content(closing.enter_context(open_bytes(path)))
        try:
            root = closing.enter_context(netcdf.Dataset(path, memory=memory))
            yield choose_variables(dict(_variables(root, "")), layout)
        except (RuntimeError, PermissionError) as error:
            raise ValueError(f"it is cut short or damaged; netCDF says: {error}") from error


def _content(file: Any) -> Any:
    if isinstance(file, io.BufferedReader):
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return file.read()  # it is compressed


def _variables(group: Any, folder: str) -> Iterator[tuple[str, _Variable]]:
    for name, stored in group.variables.items():
        yield folder + name, _Variable(stored)
    for name, inner in group.groups.items():
        yield from _variables(inner, f"{folder}{name}/")


read_netcdf = partial(read_shards, _load)
