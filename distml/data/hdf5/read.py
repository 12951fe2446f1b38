"""Read one or several HDF5 files as a lazy `Dataset`."""

import logging
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from distml.core.names import decoded
from distml.core.vectors import concatenated
from distml.data.arrays import to_dask
from distml.data.columns import kept_columns
from distml.data.dataset import Dataset
from distml.data.hdf5 import matlab
from distml.data.hdf5.datasets import describe, read_span, require_complete, shape_of
from distml.data.hdf5.families import TITLES, format_inside
from distml.data.hdf5.files import open_hdf5
from distml.data.hdf5.rows import dataset_rows
from distml.data.layout import Layout
from distml.data.members import (
    Member,
    choose_features,
    choose_vectors,
    is_matrix_column,
    sources_of,
)
from distml.data.paths import PathLike, blamed_on, expand
from distml.data.schema import Schema
from distml.data.shards import join_shards

logger = logging.getLogger(__name__)

_TEXT_BLOCK_BYTES = 2**20


def read_hdf5(
    path: PathLike | Sequence[PathLike], features: str = "X", label: str | None = "y"
) -> Dataset:
    """Open HDF5 data without loading its features.

    Parameters
    ----------
    path : path, glob pattern, or list of them
        The rows of several files follow one another; a pattern's matches are sorted by name.
    features : str
        The dataset of rows, or the group that holds it. Each row of a 3-D or 4-D dataset is
        flattened. If there is no "X", the only dataset that has rows and columns is taken.
    label : str or None
        The dataset of labels. If there is no "y", one named like "label" or "target" is taken.
        There need be none, as in a file of queries.

    Returns
    -------
    Dataset
        `X` is a dask array. `groups`, `lengths`, `ids` and `feature_names` come from the datasets
        of those names, where there are any. Our estimators see the names of the columns of `X`,
        and of any choice of its rows.
    """
    layout = Layout(
        features=None if features == "X" else features,
        label=None if label == "y" else label,
        needs_label=False,
    )
    paths = expand(path)
    for each in paths:
        if title := TITLES.get(format_inside(each)):
            raise ValueError(f"{each} is {title}; open it with `distml.read_data`")
    data = read_files(paths, layout)
    X = to_dask(data.described(data.X))
    return replace(data, X=X, y=None if label is None else data.y)


def read_files(paths: list[Path], layout: Layout) -> Dataset:
    """Open HDF5 files as one `Dataset`, with `X` as `Rows`."""
    return join_shards(paths, [_read_file(path, layout) for path in paths])


def is_table(path: Path, layout: Layout) -> bool:
    """Tell whether a file's labels are among its columns, so that it cannot be read in place."""
    with open_hdf5(path) as file, blamed_on(path):
        return _is_table(list_members(file), layout)


def list_members(file: h5py.File) -> dict[str, Member]:
    """Return every dataset's shape and type, leaving out MATLAB's own."""
    if "format_version" in file.attrs and "tree" in file:
        raise ValueError("it is a model, and data is needed here")
    names: list[str] = []
    file.visit_links(names.append)
    nodes = {name: file.get(name) for name in names if not name.startswith("#")}
    faulty = {name: _unreadable(node) for name, node in nodes.items() if node is not None}
    return {
        name: member or _member(nodes[name])
        for name, member in faulty.items()
        if member or isinstance(nodes[name], h5py.Dataset)
        if not faulty.get(posixpath.dirname(name))
    }


def _unreadable(node: Any) -> Member | None:
    if isinstance(node, h5py.Group) and all(n in node for n in ("data", "indices", "indptr")):
        n_rows = len(node["indptr"]) - 1
        shape = tuple(map(int, np.ravel(node.attrs.get("shape", (n_rows, n_rows)))))
        return Member(shape, np.dtype(float), "a sparse matrix; save it with scipy.sparse.save_npz")
    return matlab.unreadable(node)


def _member(dataset: h5py.Dataset) -> Member:
    if matlab.is_text(dataset):
        return matlab.text_member(dataset)
    try:
        return Member(shape_of(dataset), dataset.dtype)
    except TypeError:
        return Member(fault="of a type that h5py cannot read")


def _is_table(members: dict[str, Member], layout: Layout) -> bool:
    first, *others = choose_features(members, layout.features)
    return bool(others or members[first].dtype.names) or is_matrix_column(layout, members)


def _read_file(path: Path, layout: Layout) -> Dataset:
    with open_hdf5(path) as file, blamed_on(path):
        if _is_table(members := list_members(file), layout):
            raise ValueError("it holds a table; convert it with `distml import` or `import_data`")
        features = choose_features(members, layout.features)[0]
        if features not in ("X", layout.features):
            logger.info("the features are the dataset %r", features)
        if (dtype := members[features].dtype).kind not in "biuf":
            kind = "text" if dtype.kind in "SU" else dtype
            raise ValueError(f"features must be real numbers, but {features!r} holds {kind}")
        rows = dataset_rows(file[features])
        names = choose_vectors(members, features, layout, lambda name: read_vector(file[name]))
        vectors: dict[str, Any] = {field: read_vector(file[name]) for field, name in names.items()}
        label_name = file.attrs.get("label_name") if layout.label in (None, "y") else layout.label
        schema = (
            Schema.from_json(file.attrs["schema"])
            if features == "X" and "schema" in file.attrs
            else None
        )
        if sources := sources_of(layout):
            schema = replace(schema or Schema(), sources=sources)
        data = Dataset(rows, **vectors, label_name=None if label_name is None else str(label_name))
        columns, feature_names = kept_columns(data.feature_names, rows.shape[1], layout)
    if columns is not None:
        rows = rows.take_columns(columns)
    return replace(
        data, X=rows, feature_names=feature_names, schema=schema and schema.take(columns)
    )


def read_vector(dataset: h5py.Dataset) -> np.ndarray:
    """Read labels or the like whole, with text as `str` unless it is stored as bytes."""
    if not (member := _member(dataset)).is_vector:
        raise ValueError(f"{describe(dataset)} must be one column, but has shape {member.shape}")
    require_complete(dataset)
    if matlab.is_text(dataset) or h5py.check_ref_dtype(dataset.dtype):
        return matlab.read_text(dataset)
    n_rows = member.shape[0]
    if (text := h5py.check_string_dtype(dataset.dtype)) is not None:
        step = max(1, _TEXT_BLOCK_BYTES // (text.length or 128))
        blocks = (read_span(dataset, row, row + step) for row in range(0, n_rows or 1, step))
        return concatenated(_words(block.ravel(), text.encoding) for block in blocks)
    values = read_span(dataset, 0, n_rows).ravel()
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _words(stored: np.ndarray, encoding: str) -> np.ndarray:
    """Text that is marked as UTF-8 is decoded, and any other stays bytes."""
    if stored.dtype.kind == "O" and stored.size:  # of variable length
        return np.frompyfunc(bytes.decode, 1, 1)(stored) if encoding == "utf-8" else stored
    words = stored.astype(bytes)
    words = words.astype(f"S{np.char.str_len(words).max(initial=1)}", copy=False)
    return decoded(words) if encoding == "utf-8" else words
