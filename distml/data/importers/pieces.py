"""Join the pieces that a reader yields into one file of chunked HDF5."""

import logging
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import h5py
import numpy as np

from distml.core.limits import check_shape
from distml.core.names import look_of, text_of
from distml.core.vectors import factorized
from distml.data.columns import kept_columns
from distml.data.dataset import VECTORS, Dataset
from distml.data.hdf5.files import new_hdf5
from distml.data.hdf5.write import append
from distml.data.layout import Layout
from distml.data.paths import PathLike

logger = logging.getLogger(__name__)

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class Coded:
    """A vector as its distinct values, and each row's index among them."""

    values: list[Any]
    codes: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    def column(self, index: int, width: int) -> "Coded":
        """Take one column of a table that this holds row by row."""
        if width == 1:
            return self
        used = Coded.of(self.codes[index::width])
        return Coded([self.values[code] for code in used.values], used.codes)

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


def join_pieces(path: PathLike, pieces: Iterable[Piece]) -> tuple[int, ...]:
    """Write pieces atomically, and return the shape of all their rows.

    Labels are held back until the end, when it is known whether all of them are integers.
    """
    held: dict[str, list[Coded]] = {}
    n_rows = 0
    with new_hdf5(path) as file:
        for piece in pieces:
            append(file, "X", piece.X)
            if not n_rows and piece.feature_names is not None:
                append(file, "feature_names", piece.feature_names)
            if not n_rows and piece.label_name is not None:
                file.attrs["label_name"] = piece.label_name
            n_rows += len(piece.X)
            check_shape((n_rows, piece.X.shape[1]), piece.X.itemsize, "the data")
            for name in (*VECTORS, "sequences"):
                if (vector := getattr(piece, name)) is not None:
                    held.setdefault(name, []).append(Coded.of(vector))
        shape = file["X"].shape
        if piece.schema is not None:  # the last has all the categories
            file.attrs["schema"] = piece.schema.to_json()
        for name, parts in held.items():
            if name != "lengths" and sum(map(len, parts)) != n_rows:
                raise ValueError(f"only some of the files have {name}")
            if name == "sequences":
                append(file, "lengths", _run_lengths(parts))
            else:
                _write_vector(file, name, parts)
    return shape


def _run_lengths(parts: list[Coded]) -> np.ndarray:
    """Count the rows of each run of one value, also across parts."""
    numbers: dict[str, int] = {}
    tables = ([numbers.setdefault(text_of(v), len(numbers)) for v in part.values] for part in parts)
    codes = np.concatenate([np.take(t, part.codes) for t, part in zip(tables, parts, strict=True)])
    return np.diff(np.flatnonzero(np.diff(codes, prepend=-1, append=-1)))


def _write_vector(file: h5py.File, name: str, parts: list[Coded]) -> None:
    distinct = {value for part in parts for value in part.values}
    if not any(isinstance(value, str | bytes) for value in distinct):
        dtype, convert = np.array(list(distinct)).dtype, lambda value: value
    elif all(_INTEGER.fullmatch(text_of(value)) for value in distinct):
        dtype, convert = np.dtype(np.int64), int
    else:
        dtype, convert = np.dtype(object), text_of
        if name == "y":
            _warn_of_twins({text_of(value) for value in distinct})
    for part in filter(len, parts):
        append(file, name, np.array([convert(value) for value in part.values], dtype)[part.codes])


def _warn_of_twins(labels: set[str]) -> None:
    seen: dict[str, str] = {}
    for label in sorted(labels):
        if (twin := seen.setdefault(look_of(label), label)) != label and len(label) > 1:
            logger.warning("the labels %r and %r are different classes", twin, label)
            return
