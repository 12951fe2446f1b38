"""What the formats share that hold arrays: choosing among them, and reading shards.

An *array* is anything with `shape` and `dtype` that a slice of rows can be taken from. If it has a
method `rows()`, workers can read it in place. A format supplies only a `Loader`.
"""

import math
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from distml.core.limits import check_shape
from distml.core.masks import nan_filled
from distml.core.vectors import as_vector
from distml.data.columns import kept_columns
from distml.data.dataset import Dataset
from distml.data.hdf5.rows import by_whole_chunks
from distml.data.importers.pieces import Piece, following, pieces_of
from distml.data.importers.streams import BLOCK_BYTES
from distml.data.importers.vector_files import FIELDS, named_files, shard_vectors
from distml.data.layout import Layout
from distml.data.locations import Location
from distml.data.members import (
    Member,
    choose_features,
    choose_vectors,
    is_matrix_column,
    sources_of,
)
from distml.data.paths import blamed_on
from distml.data.rows import Rows
from distml.data.schema import Schema
from distml.data.shards import join_shards
from distml.data.sparse import columns_of, sparse_rows
from distml.runtime.parts import Call, Part

_LARGEST_BLOCK_BYTES = 2**28


class Contents(NamedTuple):
    """The array of features, and the arrays that go with it, by their field of a `Dataset`.

    Without `vectors` it is a table, whose labels are among its columns. Its `features` may then
    be a mapping of names to columns. `marks_gaps` says that a masked value or a NaN is a gap.
    `matrix` names the features, if later files must have the same.
    """

    features: Any
    vectors: dict[str, Any] | None
    label_name: str | None = None
    marks_gaps: bool = False
    matrix: str | None = None


Loader = Callable[[Location, Layout], AbstractContextManager[Contents]]


def members_of(arrays: Mapping[str, Any]) -> dict[str, Member]:
    """Describe some arrays. One that cannot be read is given as a `Member` already."""
    return {
        name: array if isinstance(array, Member) else Member(tuple(array.shape), array.dtype)
        for name, array in arrays.items()
    }


def choose(arrays: Mapping[str, Any], layout: Layout) -> Contents:
    """Find the features and labels among a file's arrays."""
    members = members_of(arrays)
    name, *others = names = choose_features(members, layout.features)
    if others:
        return Contents({posixpath.basename(each): arrays[each] for each in names}, None)
    if members[name].dtype.names or is_matrix_column(layout, members):
        return Contents(arrays[name], None)
    chosen = choose_vectors(members, name, layout, lambda name: _values(arrays[name]))
    vectors = {field: arrays[each] for field, each in chosen.items()}
    return Contents(arrays[name], vectors, layout.label)


def only(array: Any, layout: Layout) -> Contents:
    """Take a file's one array. Options that name files have been followed by now."""
    if array.dtype.names or is_matrix_column(layout, {}):
        return Contents(array, None)
    for option in FIELDS:
        if name := getattr(layout, option):
            raise FileNotFoundError(f"--{option}: no such file: {name}")
    if layout.needs_label:
        raise ValueError(
            "it holds one array; give --label, as a file, a quoted pattern of files, or a "
            "column's number"
        )
    return Contents(array, {})


def read_shards(
    load: Loader, paths: list[Location], layout: Layout, *, has_names: bool = True
) -> Iterator[Piece]:
    """Yield the rows of some files in pieces. Without names for arrays, options name files."""
    layout, from_files = _with_vector_files(load, paths, layout, has_names)
    has_gaps = False
    for path, vectors in zip(paths, from_files, strict=True):
        with blamed_on(path), load(path, layout) as contents:
            for piece in _pieces(contents, vectors, layout):
                has_gaps = has_gaps or (contents.marks_gaps and bool(np.isnan(piece.X).any()))
                schema = replace(piece.schema or Schema(), has_gaps=True)
                yield piece._replace(schema=schema) if has_gaps else piece
        layout = following(piece, layout)


def open_shards(load: Loader, paths: list[Location], layout: Layout) -> Dataset | None:
    """Open some files without copying them to disk, or return None if that cannot be done."""
    layout, from_files = _with_vector_files(load, paths, layout, has_names=True)
    files = []
    for path, vectors in zip(paths, from_files, strict=True):
        with blamed_on(path), load(path, layout) as contents:
            if contents.vectors is None or (rows := _rows(contents.features)) is None:
                return None
            data = _described(contents, vectors, layout)
            columns, names = kept_columns(data.feature_names, rows.shape[1], layout)
            gapped = replace(data.schema or Schema(), has_gaps=True)
            schema = gapped if contents.marks_gaps else data.schema
            X = columns_of(rows, columns)
        files.append(replace(data, X=X, feature_names=names, schema=schema))
    return join_shards(paths, files)


def flat_rows(array: Any, start: int, stop: int) -> np.ndarray:
    """Read some rows, each flattened, dense, with NaN in gaps and in this machine's byte order."""
    block = array[start : min(stop, array.shape[0])]
    block = block.toarray() if issparse(block) else nan_filled(block)
    return block.reshape(len(block), -1).astype(block.dtype.newbyteorder("="), copy=False)


def flat_shape(array: Any) -> tuple[int, int]:
    """Return the shape of an array's flattened rows, which must be of real numbers."""
    shape = tuple(array.shape)
    if len(shape) < 2 or array.dtype.kind not in "biuf":
        raise ValueError(
            f"features must be rows of real numbers, not {array.dtype} of shape {shape}"
        )
    _check_size(array)
    return shape[0], math.prod(shape[1:])


def rows_in_place(array: Any, guard: Callable[[], None]) -> Rows:
    """Have each task slice an array that can be pickled. `guard` raises if it has changed."""
    rows = Rows(_Sliced(array), flat_shape(array), array.dtype.newbyteorder("="), guards=(guard,))
    return by_whole_chunks(rows, getattr(array, "chunk_rows", 1))


class _Sliced(NamedTuple):
    array: Any

    def span(self, start: int, stop: int) -> Part:
        return Call(flat_rows, self.array, start, stop)


def _check_size(array: Any) -> None:
    if not (shape := tuple(array.shape)) or 0 in shape:
        raise ValueError(f"an array of shape {shape} has no rows")
    check_shape(shape, 0 if issparse(array) else array.dtype.itemsize, "an array")


def _with_vector_files(
    load: Loader, paths: list[Location], layout: Layout, has_names: bool
) -> tuple[Layout, list[dict[str, np.ndarray]]]:
    """Read the files that options name, and return the other options and each shard's vectors."""
    if not (files := named_files(layout, has_names)):
        return layout, [{} for _ in paths]
    unset: dict[str, Any] = dict.fromkeys(files)
    layout = replace(layout, **unset, needs_label=layout.needs_label and "label" not in files)
    counts = []
    for path in paths:
        with blamed_on(path), load(path, layout) as contents:
            if contents.vectors is None:
                raise ValueError(f"it is read as a table, so --{min(files)} must be a column")
            counts.append(flat_shape(contents.features)[0])
    cut = {
        FIELDS[option]: shard_vectors(found, paths, counts, layout)
        for option, found in files.items()
    }
    return layout, [{field: cut[field][index] for field in cut} for index in range(len(paths))]


def _rows(array: Any) -> Rows | None:
    n_rows, _ = flat_shape(array)
    if issparse(array):
        return sparse_rows(array)
    if isinstance(array, np.ndarray):
        return Rows.from_array(np.ascontiguousarray(flat_rows(array, 0, n_rows)))
    return array.rows() if hasattr(array, "rows") else None


def _pieces(contents: Contents, vectors: dict[str, Any], layout: Layout) -> Iterator[Piece]:
    array = contents.features
    if contents.vectors is None:
        return _table_pieces(array, replace(layout, features=None))
    blocks = (flat_rows(array, *span) for span in _spans(array))
    return pieces_of(_described(contents, vectors, layout), blocks, layout)


def _described(contents: Contents, from_files: dict[str, Any], layout: Layout) -> Dataset:
    """Return all that is known of the rows but their values."""
    stand_in, vectors = np.broadcast_to(0, flat_shape(contents.features)), dict(from_files)
    for field, array in (contents.vectors or {}).items():
        if field in vectors:
            continue
        if not Member(tuple(array.shape), array.dtype).is_vector:
            raise ValueError(f"{field} must be one column, but has shape {tuple(array.shape)}")
        values = _values(array)
        if field != "y" or layout.needs_label or not np.ma.is_masked(values):
            vectors[field] = as_vector(values, field)
    sources = sources_of(layout) | ({"matrix": contents.matrix} if contents.matrix else {})
    schema = Schema(sources=sources) if sources else None
    return Dataset(stand_in, **vectors, label_name=contents.label_name, schema=schema)


def _values(vector: Any) -> np.ndarray:
    return (vector.toarray() if issparse(vector) else vector[:]).ravel()


def _table_pieces(table: Any, layout: Layout) -> Iterator[Piece]:
    from distml.data.importers.typed import read_matrix, read_records

    if isinstance(table, Mapping):
        if "ids" in table and not layout.id:
            layout = replace(layout, id="ids")
        first = next(iter(table.values()))
        spans = _spans(first, len(table)) if len(first.shape) == 1 else [(None, None)]
        return read_records(
            ({n: v[a:b].ravel() for n, v in table.items()} for a, b in spans), layout
        )
    if fields := table.dtype.names:
        blocks = (table[start:stop].ravel() for start, stop in _spans(table))
        return read_records(({name: block[name] for name in fields} for block in blocks), layout)
    return read_matrix((flat_rows(table, *span) for span in _spans(table)), layout)


def _spans(array: Any, n_alike: int = 1) -> Iterable[tuple[Any, Any]]:
    """Cut an array, or several alike, into blocks: of whole chunks, unless those are too large."""
    _check_size(array)
    shape = array.shape
    row_bytes = max(1, n_alike * math.prod(shape[1:]) * array.dtype.itemsize)
    step, chunk_rows = max(1, BLOCK_BYTES // row_bytes), getattr(array, "chunk_rows", 1)
    if chunk_rows * row_bytes <= _LARGEST_BLOCK_BYTES:
        step = math.ceil(step / chunk_rows) * chunk_rows
    return ((row, min(row + step, shape[0])) for row in range(0, shape[0], step))
