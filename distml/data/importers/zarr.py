"""Zarr, which workers read in place, on disk or at a URL.

What xarray or AnnData saved as Zarr is read by xarray or by AnnData.
"""

import posixpath
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from distml.core.extras import import_extra
from distml.data.hdf5.datasets import packing_of
from distml.data.importers import containers
from distml.data.importers.anndata import annotated
from distml.data.importers.containers import Contents
from distml.data.importers.dimensions import choose_variables
from distml.data.layout import Layout
from distml.data.locations import Location, file_system, inside
from distml.data.rows import Rows
from distml.runtime.settings import whereabouts


class _Store(NamedTuple):
    location: Location

    def open(self, name: str = "") -> Any:
        zarr = import_extra("zarr", "zarr", "reading Zarr")
        with suppress(FileNotFoundError, zarr.errors.NodeNotFoundError):  # these do not pickle
            return zarr.open(self.location, path=name, mode="r")
        raise FileNotFoundError(f"{whereabouts()} cannot see Zarr at {inside(self.location, name)}")

    def opened(self) -> AbstractContextManager[Any]:
        return nullcontext(self.open())

    def array(self, stored: Any) -> "_Array":
        return _Array(self, stored.path, stored, stored.shape)

    def guard(self, name: str) -> Callable[[], None]:
        return partial(self._verify, name, self._digest(name))

    def _verify(self, name: str, digest: int) -> None:
        if self._digest(name) != digest:
            raise OSError(f"{self.location} has changed since it was opened; read it again")

    def _digest(self, name: str) -> int:
        """Sum up the sizes and times of an array's files. A web server does not list them."""
        system, path = file_system(inside(self.location, name))
        files = {} if "http" in system.protocol else system.find(path, detail=True)
        keys = ("name", "size", "mtime", "ETag", "etag", "generation")
        facts = sorted(str([info.get(key) for key in keys]) for info in files.values())
        return zlib.crc32("".join(facts).encode())


@dataclass(frozen=True)
class _Array:
    """`values` is a Zarr array, or xarray's unpacked view of one."""

    store: _Store
    name: str
    values: Any
    stored_shape: tuple[int, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def chunk_rows(self) -> int:
        return self.values.chunks[0]

    def __getitem__(self, rows: slice) -> np.ndarray:
        # Chunks that a worker cannot see would pass for the fill value.
        if self.store.open(self.name).shape != self.stored_shape:
            raise OSError(f"{self.store.location} has changed since it was opened; read it again")
        try:
            return np.asarray(self.values[rows])
        except (RuntimeError, ValueError, EOFError, zlib.error) as error:
            raise OSError(
                f"{inside(self.store.location, self.name)} is damaged: {error}"
            ) from error

    def rows(self) -> Rows:
        return containers.rows_in_place(self, self.store.guard(self.name))


class _Variable(_Array):
    @property
    def dimensions(self) -> tuple[str, ...]:
        return self.values.dims

    @property
    def attributes(self) -> dict[str, Any]:
        return self.values.attrs

    @property
    def marks_gaps(self) -> bool:
        return any(
            self.values.encoding.get(key) is not None for key in ("_FillValue", "missing_value")
        )

    @property
    def chunk_rows(self) -> int:
        return self.values.encoding["preferred_chunks"][self.dimensions[0]]

    def along(self, axis: int) -> "_Variable":
        return replace(self, values=self.values.transpose(self.dimensions[axis], ...))


@contextmanager
def _load(location: Location, layout: Layout) -> Iterator[Contents]:
    root = (store := _Store(location)).open()
    is_group = hasattr(root, "members")
    nodes = dict(root.members(max_depth=None)) if is_group else {"X": root}
    arrays = {name: nodes[name] for name in sorted(nodes) if hasattr(nodes[name], "shape")}
    if root.attrs.get("encoding-type") == "anndata":
        yield annotated(root, store, layout)
    elif is_group and arrays and all(map(_has_dimensions, arrays.values())):
        yield choose_variables(dict(_variables(store, root, arrays)), layout)
    elif any(packing_of(a.attrs) or "_ARRAY_DIMENSIONS" in a.attrs for a in arrays.values()):
        raise ValueError(
            "its values may be packed or masked; give the whole folder that xarray wrote"
        )
    elif is_group:
        yield containers.choose({name: store.array(arrays[name]) for name in arrays}, layout)
    else:
        yield containers.only(store.array(root), layout)


def _variables(store: _Store, root: Any, arrays: dict[str, Any]) -> Iterator[tuple[str, _Variable]]:
    xarray = import_extra("xarray", "zarr", "reading the Zarr that xarray writes")
    options = {"chunks": None, "decode_times": False, "decode_timedelta": False}
    options["consolidated"] = root.metadata.consolidated_metadata is not None
    for group in sorted({posixpath.dirname(name) for name in arrays}):
        for name, values in xarray.open_zarr(root.store, group, **options).variables.items():
            path = posixpath.join(group, name)
            yield path, _Variable(store, path, values, arrays[path].shape)


def _has_dimensions(array: Any) -> bool:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    return not array.ndim or bool(names and all(names))


read_zarr = partial(containers.read_shards, _load)
open_zarr = partial(containers.open_shards, _load)
