"""Join the pieces that a reader yields, in memory or into one file of chunked HDF5."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from distml.core.limits import check_shape
from distml.core.names import as_text, look_of, text_of
from distml.core.vectors import compact, factorized, slices
from distml.data.columns import kept_columns
from distml.data.dataset import VECTORS, Dataset
from distml.data.hdf5.files import new_hdf5
from distml.data.hdf5.write import append, describe
from distml.data.layout import Expected, Layout
from distml.data.paths import PathLike
from distml.data.rows import Rows
from distml.data.schema import Schema, joined_schema

logger = logging.getLogger(__name__)

# Smaller data is held in memory, so that workers need not see its files.
HELD_BYTES = 2**26

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class Coded:
    """A vector as its distinct values, and each row's index among them."""

    values: list[Any]
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    @classmethod
    def of(cls, vector: Any) -> "Coded":
        """Encode a NumPy or Arrow array."""
        if isinstance(vector, Coded):
            return vector
        if isinstance(vector, np.ndarray):
            values, codes = factorized(vector)
            return cls(values.tolist(), codes.astype(np.min_scalar_type(len(values))))
        encoded = vector.dictionary_encode()
        encoded = encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded
        codes = np.from_dlpack(encoded.indices).astype(np.min_scalar_type(len(encoded.dictionary)))
        return cls(encoded.dictionary.to_pylist(), codes)


class Piece(NamedTuple):
    """Some consecutive rows, with the fields of a `Dataset`. A vector may be `Coded`.

    `sequences` names each row's sequence, where their `lengths` are not known.
    """

    X: np.ndarray
    y: Any = None
    groups: Any = None
    lengths: Any = None
    ids: Any = None
    feature_names: Any = None
    label_name: Any = None
    sequences: Any = None
    schema: Any = None


def pieces_of(whole: Dataset, blocks: Iterable[np.ndarray], layout: Layout) -> Iterator[Piece]:
    """Give each block of rows its share of what is known about all of them."""
    columns, names = kept_columns(whole.feature_names, whole.X.shape[1], layout)
    start, vectors = 0, {name: getattr(whole, name) for name in ("y", "groups", "ids")}
    for block in blocks:
        rows = slice(start, start + len(block))
        yield Piece(
            block if columns is None else block[:, columns],
            **{name: vector[rows] for name, vector in vectors.items() if vector is not None},
            lengths=None if start else whole.lengths,
            feature_names=names,
            label_name=whole.label_name,
            schema=whole.schema and whole.schema.take(columns),
        )
        start = rows.stop


def following(last: Piece, layout: Layout) -> Layout:
    """Return how to read the file after a piece: by its columns, and with the same codes."""
    schema = last.schema or Schema()
    if layout.expected is None:
        names = None if last.feature_names is None else tuple(as_text(last.feature_names))
        expected = Expected(last.X.shape[1], names, last.label_name, schema=schema, is_model=False)
        return replace(layout, expected=expected)
    schema = replace(layout.expected.schema, codings=schema.codings)
    return replace(layout, expected=replace(layout.expected, schema=schema))


class Vectors:
    """Holds labels and the like until the end, when it is known whether they are all integers."""

    def __init__(self) -> None:
        self._parts: dict[str, list[Any]] = {}

    def add(self, fields: Mapping[str, Any]) -> None:
        for name in (*VECTORS, "sequences"):
            if (vector := fields.get(name)) is not None:
                is_numbers = isinstance(vector, np.ndarray) and vector.dtype.kind in "biuf"
                self._parts.setdefault(name, []).append(vector if is_numbers else Coded.of(vector))

    def joined(self, n_rows: int) -> dict[str, Any]:
        vectors = {}
        for name, parts in self._parts.items():
            if name != "lengths" and sum(map(len, parts)) != n_rows:
                raise ValueError(f"only some of the files have {name}")
            vectors[name] = _joined(parts, is_label=name == "y")
        if (names := vectors.pop("sequences", None)) is not None:
            starts = np.flatnonzero(names[1:] != names[:-1]) + 1
            vectors["lengths"] = np.diff(starts, prepend=0, append=n_rows)
        return vectors


class _Gathered:
    """All that is known of some pieces, but their rows."""

    def __init__(self, first: Piece) -> None:
        self.first, self.schema, self.n_rows, self.vectors = first, first.schema, 0, Vectors()

    def rows_of(self, piece: Piece) -> np.ndarray:
        self.n_rows += len(piece.X)
        check_shape((self.n_rows, piece.X.shape[1]), piece.X.itemsize, "the data")
        self.schema = joined_schema(self.schema, piece.schema)
        self.vectors.add(piece._asdict())
        return piece.X


def held_pieces(pieces: Sequence[Piece]) -> Dataset:
    """Join pieces in memory."""
    whole = _Gathered(first := pieces[0])
    X = np.concatenate([whole.rows_of(piece) for piece in pieces])
    return Dataset(
        Rows.from_array(X),
        **whole.vectors.joined(len(X)),
        feature_names=first.feature_names,
        label_name=first.label_name,
        schema=whole.schema,
    )


def join_pieces(path: PathLike, pieces: Iterator[Piece]) -> tuple[int, ...]:
    """Write pieces atomically, and return the shape of all their rows."""
    whole = _Gathered(first := next(pieces))
    with new_hdf5(path) as file:
        for piece in chain([first], pieces):
            append(file, "X", whole.rows_of(piece))
        vectors = whole.vectors.joined(whole.n_rows) | {"feature_names": first.feature_names}
        for name, vector in vectors.items():
            for part in () if vector is None else slices(vector):
                append(file, name, part)
        describe(file, first.label_name, whole.schema)
        return file["X"].shape


def _joined(parts: list[Any], *, is_label: bool) -> np.ndarray:
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    parts = [Coded.of(part) for part in parts if len(part)]
    values = [value for part in parts for value in part.values]
    if any(isinstance(value, str | bytes) for value in values):
        values = list(map(text_of, values))
        if all(map(_INTEGER.fullmatch, values)):
            values = list(map(int, values))
        elif is_label:
            _warn_of_twins(set(values))
            _warn_of_gaps(set(values))
    distinct = compact(values, count=sum(map(len, parts)))
    vector = np.empty(sum(map(len, parts)), distinct.dtype)
    row = 0
    for part in parts:
        vector[row : row + len(part)] = distinct[part.codes]
        row, distinct = row + len(part), distinct[len(part.values) :]
    return vector


def _warn_of_gaps(labels: set[str]) -> None:
    """Among words, NA or None may well be a class."""
    from distml.data.tables.cells import GAPS  # which loads Arrow's functions

    gaps = labels.intersection(GAPS)
    if gaps and ("?" in gaps or all(map(_INTEGER.fullmatch, labels - gaps))):
        logger.warning("%r is taken as a class; remove its rows if they have no label", min(gaps))


def _warn_of_twins(labels: set[str]) -> None:
    seen: dict[str, str] = {}
    for label in sorted(labels):
        if (twin := seen.setdefault(look_of(label), label)) != label and len(label) > 1:
            logger.warning("the labels %r and %r are different classes", twin, label)
            return
