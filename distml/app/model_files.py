"""Model files: self-contained HDF5 with a format version, which anyone's may safely be opened."""

import json
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask
import h5py
import numpy as np
import scipy
import sklearn
from sklearn.base import BaseEstimator

from distml import __version__
from distml.core.names import as_text
from distml.core.vectors import as_vector, compact, is_text
from distml.data.hdf5.chunks import filters_of
from distml.data.hdf5.files import new_hdf5, open_hdf5
from distml.data.hdf5.tree import read_tree, write_tree
from distml.data.paths import PathLike

FORMAT_VERSION = 2
_FORMAT = b"distml model"
_KINDS: dict[str, Any] = {
    "/": BaseEstimator,
    "baseline": BaseEstimator | None,
    "notes": dict,
    "ids": dict | None,
}


def save(
    model: Any,
    path: PathLike,
    *,
    baseline: Any = None,
    notes: dict[str, Any] | None = None,
    ids: Any = None,
) -> None:
    """Write one of our estimators, or a `Pipeline` of them, atomically.

    Training rows that the model needs are copied into the file. A `callback` is not saved.

    Parameters
    ----------
    model : estimator
    path : path
    baseline : estimator, optional
        A fitted model of the same columns, which `distml report` shows beside this one.
    notes : dict, optional
        Plain values that say how the model was made, which `distml info` shows.
    ids : array of shape (n_rows,), optional
        The training rows' names, which `distml neighbors` answers with.
    """
    libraries = {module.__name__: module.__version__ for module in (np, scipy, sklearn, dask, h5py)}
    versions = {"distml": __version__, "python": platform.python_version(), **libraries}
    with new_hdf5(path) as file:
        # Text of fixed length is covered by HDF5's checksums.
        file.attrs.update(format=np.bytes_(_FORMAT), format_version=FORMAT_VERSION)
        write_tree(file, model)
        write_tree(file.create_group("baseline"), baseline)
        write_tree(file.create_group("notes"), {**(notes or {}), "versions": versions})
        if ids is not None:
            write_tree(file.create_group("ids"), _packed(as_vector(ids, "ids")))


def _packed(ids: np.ndarray) -> dict[str, np.ndarray]:
    """Many words are far quicker to store as bytes than as entries of the tree."""
    if not is_text(ids):
        return {"numbers": ids}
    return {"text": np.frombuffer(json.dumps(as_text(ids)).encode(), np.uint8)}


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote. No code of the file's choosing is run.

    Returns
    -------
    estimator
        Any training rows that are beyond the memory budget stay in the file.
    """
    return _read(path, "/")[0]


def load_with_notes(path: PathLike) -> tuple[Any, dict[str, Any]]:
    """Read a model and its notes, checking the file once."""
    model, notes = _read(path, "/", "notes")
    return model, notes


def load_baseline(path: PathLike) -> Any:
    """Read the baseline that was saved with a model, or None."""
    return _read(path, "baseline")[0]


def load_notes(path: PathLike) -> dict[str, Any]:
    """Read the notes that were saved with a model, and under "versions" what wrote it."""
    return _read(path, "notes")[0]


def load_ids(path: PathLike) -> np.ndarray | None:
    """Read the training rows' names that were saved with a model, or None."""
    packed = _read(path, "ids")[0] or {}
    with _damage_reported(path):
        if "text" in packed:
            return compact(json.loads(packed["text"].tobytes()))
        return packed.get("numbers")


def is_model_file(path: PathLike) -> bool:
    """Tell a model file from any other file or folder."""
    if not h5py.is_hdf5(path):
        return False
    with open_hdf5(Path(path)) as file, _damage_reported(path):
        return _has_model(file)


def _has_model(file: h5py.File) -> bool:
    return np.array_equal(file.attrs.get("format"), _FORMAT)


def _read(path: PathLike, *names: str) -> list[Any]:
    if not Path(path).is_file():
        raise FileNotFoundError(f"no such model file: {path}")
    if not is_model_file(path):
        raise ValueError(f"{path} is not a distml model file")
    with open_hdf5(Path(path).resolve()) as file:
        with _damage_reported(path):
            version = int(file.attrs["format_version"])
        if version > FORMAT_VERSION:
            raise ValueError(
                f"{path} has format version {version}, but distml {__version__} reads up to "
                f"{FORMAT_VERSION}; upgrade distml"
            )
        with _damage_reported(path):
            _require_self_contained(file)
            values = [read_tree(file[name]) if name in file else None for name in names]
            for name, value in zip(names, values, strict=True):
                if not isinstance(value, _KINDS[name]):
                    raise ValueError(f"it holds a {type(value).__name__} under {name!r}")
            return values


@contextmanager
def _damage_reported(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (LookupError, OSError, RuntimeError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def _require_self_contained(file: h5py.File) -> None:
    """Refuse whatever would make HDF5 open another file, load a plugin or inflate the data."""
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    n_bytes = 0
    for name, link in links.items():
        if not isinstance(link, h5py.HardLink):
            raise ValueError(f"{name!r} is a link to elsewhere")
        if isinstance(node := file[name], h5py.Dataset):
            if node.is_virtual or node.external:
                raise ValueError(f"{name!r} refers to another file")
            if len(filters_of(node)) > node.fletcher32:
                raise ValueError(f"{name!r} needs a filter")
            if node.dtype.kind not in "biuf":
                raise ValueError(f"{name!r} does not hold numbers")
            n_bytes += max(node.nbytes, np.prod(node.chunks or 0, dtype=float))
    if n_bytes > file.id.get_filesize():
        raise ValueError(f"it declares {int(n_bytes):,} bytes of data, more than its own size")
