"""Read one or several HDF5 files as a lazy `Dataset`."""

import glob
import os
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from distml.engine.arrays import to_dask
from distml.engine.rows import Rows, Stacked
from distml.io.atomic import PathLike
from distml.io.dataset import Dataset
from distml.io.source import dataset_rows, describe, open_hdf5, require_complete


def read_hdf5(
    path: PathLike | Sequence[PathLike], features: str = "X", label: str | None = "y"
) -> Dataset:
    """Open HDF5 data without loading its features.

    Parameters
    ----------
    path : path, glob pattern, or list of them
        The rows of several files follow one another; a pattern's matches are sorted by name.
    features : str
        The dataset of rows. Each row of a 3-D or 4-D dataset is flattened.
    label : str or None
        The dataset of labels. The default may be absent, as in a file of queries.

    Returns
    -------
    Dataset
        `X` is a dask array. `groups`, `lengths` and `feature_names` come from the datasets of
        those names, where there are any.
    """
    paths = expand(path)
    files = [_read_file(path, features, label) for path in paths]
    for other_path, other in zip(paths[1:], files[1:], strict=True):
        _require_same_layout(paths[0], files[0], other_path, other)
    joined = {
        name: np.concatenate([getattr(file, name) for file in files])
        for name in ("y", "groups", "lengths")
        if getattr(files[0], name) is not None
    }
    rows = _stack([file.X for file in files])
    return Dataset(to_dask(rows), **joined, feature_names=files[0].feature_names)


def expand(patterns: PathLike | Sequence[PathLike]) -> list[Path]:
    paths = []
    for pattern in [patterns] if isinstance(patterns, str | os.PathLike) else patterns:
        literal = Path(pattern).expanduser()
        matches = [literal] if literal.exists() else sorted(glob.glob(str(literal)))  # noqa: PTH207
        if not matches:
            raise FileNotFoundError(f"no such file: {pattern}")
        paths += [Path(match).resolve() for match in matches]
    if not paths:
        raise ValueError("the list of files is empty")
    return paths


def _read_file(path: Path, features: str, label: str | None) -> Dataset:
    with open_hdf5(path) as file:
        rows = dataset_rows(_find(file, features))
        vectors = {
            name: _read_vector(file[name])
            for name in ("groups", "lengths", "feature_names")
            if isinstance(file.get(name), h5py.Dataset)
        }
        if label is not None and (label != "y" or label in file):
            vectors["y"] = _read_vector(_find(file, label))
    try:
        return Dataset(rows, **vectors)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _find(file: h5py.File, name: str) -> h5py.Dataset:
    if isinstance(file.get(name), h5py.Dataset):
        return file[name]
    found: list[str] = []

    def note(key: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset):
            found.append(f"{key} {node.shape}")

    file.visititems(note)
    raise ValueError(
        f"{file.filename} has no dataset {name!r}; it has: {', '.join(found) or 'none'}"
    )


def _read_vector(dataset: h5py.Dataset) -> np.ndarray:
    if dataset.ndim == 0 or dataset.size != len(dataset):
        raise ValueError(f"{describe(dataset)} must be one column, but has shape {dataset.shape}")
    require_complete(dataset)
    values = dataset[()].ravel()
    text = h5py.check_string_dtype(dataset.dtype)
    if text is None:
        return values.astype(values.dtype.newbyteorder("="), copy=False)
    return (
        np.char.decode(values.astype(bytes), "utf-8")
        if text.encoding == "utf-8"
        else values.astype(bytes)
    )


def _require_same_layout(path: Path, file: Dataset, other_path: Path, other: Dataset) -> None:
    if file.X.shape[1] != other.X.shape[1]:
        raise ValueError(
            f"{path} has {file.X.shape[1]} columns, but {other_path} has {other.X.shape[1]}"
        )
    for name in ("y", "groups", "lengths"):
        ours, theirs = getattr(file, name), getattr(other, name)
        if (ours is None) != (theirs is None):
            raise ValueError(f"only one of {path} and {other_path} has {name}")
        if ours is not None and (ours.dtype.kind in "SU") != (theirs.dtype.kind in "SU"):
            raise ValueError(f"{name} is text in only one of {path} and {other_path}")
    if not np.array_equal(np.asarray(file.feature_names), np.asarray(other.feature_names)):
        raise ValueError(f"{path} and {other_path} have different feature names")


def _stack(pieces: list[Rows]) -> Rows:
    pieces = [rows for rows in pieces if len(rows)] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    dtype = np.result_type(*(rows.dtype for rows in pieces))
    pieces = [
        rows
        if rows.dtype == dtype
        else rows.map(np.asarray, dtype, tail=rows.shape[1:], dtype=dtype)
        for rows in pieces
    ]
    edges = [0, *accumulate(map(len, pieces))]
    return Rows(
        Stacked([rows.source for rows in pieces], edges),
        (edges[-1], pieces[0].shape[1]),
        dtype,
        in_place=all(rows.in_place for rows in pieces),
        guards=tuple(guard for rows in pieces for guard in rows.guards),
    )
