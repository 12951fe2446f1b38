"""AnnData, as .h5ad or as Zarr: a matrix of cells, with their labels in the table `obs`."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import h5py
import numpy as np
from scipy.sparse import csr_array, issparse

from distml.core.extras import import_extra
from distml.core.names import Names, is_label_name, listed
from distml.data.hdf5.files import Stamp, open_hdf5
from distml.data.hdf5.rows import dataset_rows
from distml.data.importers.containers import Contents, open_shards, read_shards, rows_in_place
from distml.data.layout import Layout
from distml.data.members import remembered
from distml.data.rows import Rows
from distml.data.sparse import checked_csr
from distml.runtime.settings import fits

logger = logging.getLogger(__name__)


def _anndata() -> Any:
    return import_extra("anndata", "anndata", "reading AnnData")


@contextmanager
def _load(path: Path, layout: Layout) -> Iterator[Contents]:
    with open_hdf5(path) as file:
        if "encoding-type" in file.attrs:
            yield annotated(file, _File(Stamp.of(path)), layout)
            return
    with warnings.catch_warnings(action="ignore"):  # of how it modernises parts that are not used
        whole = _anndata().read_h5ad(path)  # files before version 0.8 can only be read whole
    matrices = {"X": whole.X, "raw/X": whole.raw and whole.raw.X}
    for part in ("layers", "obsm"):
        matrices |= {f"{part}/{name}": matrix for name, matrix in getattr(whole, part).items()}
    name = _matrix_name([name for name, matrix in matrices.items() if matrix is not None], layout)
    var = None if name.startswith("obsm/") else whole.raw.var if name == "raw/X" else whole.var
    matrix = matrices[name]
    yield _contents(
        checked_csr(matrix) if issparse(matrix) else matrix, whole.obs, var, name, layout
    )


class Store(Protocol):
    """Where a group is, for workers to read it."""

    def opened(self) -> AbstractContextManager[Any]: ...

    def guard(self, name: str) -> Callable[[], None]:
        """Return a function that raises if a part has changed since now."""

    def array(self, stored: Any) -> Any:
        """Return a dense part as an array that is read in place."""


def annotated(root: Any, store: Store, layout: Layout) -> Contents:
    """Read `obs` and one matrix of an open group."""
    read = _anndata().io.read_elem
    names = [name for name in ("X", "raw/X") if name in root]
    names += [f"{part}/{name}" for part in ("layers", "obsm") for name in root.get(part, ())]
    element = root[name := _matrix_name(names, layout)]
    var = None if name.startswith("obsm/") else read(root["raw/var" if name == "raw/X" else "var"])
    match element.attrs.get("encoding-type"):
        case "csr_matrix" if not fits(12 * element["data"].shape[0]):
            stored = _anndata().io.sparse_dataset(element)
            matrix = _Backed(store, name, tuple(stored.shape), stored.dtype)
        case "csr_matrix" | "csc_matrix":
            matrix = checked_csr(read(element))
        case "dataframe":
            matrix = read(element)
        case _:
            matrix = store.array(element)
    return _contents(matrix, read(root["obs"]), var, name, layout)


def _matrix_name(names: list[str], layout: Layout) -> str:
    """Matrices of the same genes can hold counts or their logarithms, so a model's is kept to."""
    wanted = (layout.features or (layout.expected and layout.expected.matrix) or "X").strip("/")
    found = [name for name in names if name == wanted]
    found = found or [name for name in names if layout.features and name.endswith(f"/{wanted}")]
    if len(found) != 1:
        raise ValueError(f"there is no matrix {wanted!r}; give --features, from {listed(names)}")
    return found[0]


def _contents(matrix: Any, obs: Any, var: Any, name: str, layout: Layout) -> Contents:
    vectors = {"ids": obs.index.to_numpy(object)}
    if hasattr(matrix, "columns"):
        vectors["feature_names"], matrix = matrix.columns.to_numpy(str), matrix.to_numpy()
    elif var is not None:  # genes often share a name
        vectors["feature_names"] = _anndata().utils.make_index_unique(var.index).to_numpy(str)
    names = Names(list(map(str, obs.columns)), obs.shape[1])
    label = layout.label or _likely_label(obs, layout)
    asked = {
        "y": ("--label", label),
        "groups": ("--groups", layout.groups),
        "ids": ("--id", layout.id),
    }
    before = {field: key for field, key in remembered(layout).items() if key in obs}
    for field, (flag, key) in asked.items():
        if key := key or before.get(field):
            column = obs.iloc[:, names.require(key, flag)]
            vectors[field] = np.ma.array(column.to_numpy(), mask=column.isna())
    return Contents(matrix, vectors, label, matrix=None if name == "X" else name)


def _likely_label(obs: Any, layout: Layout) -> str | None:
    if layout.expected and layout.expected.label in obs:
        return layout.expected.label
    choices = [name for name in obs if obs[name].dtype.kind != "f"]
    named = [name for name in choices if is_label_name(name) and name.lower() != "y"]
    if len(named) == 1:
        logger.info("the labels are the column %r of obs", named[0])
        return named[0]
    if layout.needs_label:
        raise ValueError(
            f"give --label, from the columns of obs: {listed(choices or list(obs)) or 'none'}"
        )
    return None


class _Dense:
    def __init__(self, dataset: h5py.Dataset) -> None:
        self._dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype
        self._rows = dataset_rows(dataset)  # raises if any of it is missing

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self._dataset[rows]

    def rows(self) -> Rows:
        return self._rows


class _File(NamedTuple):
    stamp: Stamp

    def opened(self) -> h5py.File:
        self.stamp.verify()
        return open_hdf5(self.stamp.path)

    def guard(self, name: str) -> Callable[[], None]:
        return self.stamp.verify

    def array(self, stored: h5py.Dataset) -> _Dense:
        return _Dense(stored)


@dataclass(frozen=True)
class _Backed:
    """A sparse matrix that is too large to hold, so that each task reads its own rows."""

    store: Store
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> Any:
        with self.store.opened() as root:
            # AnnData's specification stores SciPy's three arrays. Its own slicing of them breaks
            # with SciPy's releases.
            group = root[self.name]
            starts = group["indptr"][rows.start : rows.stop + 1]
            values, columns = (group[part][starts[0] : starts[-1]] for part in ("data", "indices"))
        shape = len(starts) - 1, self.shape[1]
        return checked_csr(csr_array((values, columns, starts - starts[0]), shape))

    def rows(self) -> Rows:
        return rows_in_place(self, self.store.guard(self.name))


read_anndata = partial(read_shards, _load)
open_anndata = partial(open_shards, _load)
