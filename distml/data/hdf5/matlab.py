"""What a MATLAB 7.3 file, which is HDF5, holds besides matrices of real numbers."""

from typing import Any

import h5py
import numpy as np

from distml.core.vectors import compact
from distml.data.members import Member

ADVICE = "save it as a matrix or as text, with table2array, double, real or cellstr"


def unreadable(node: Any) -> Member | None:
    """Describe a variable that cannot be read."""
    attributes = node.attrs
    if "MATLAB_sparse" in attributes:
        shape = int(attributes["MATLAB_sparse"]), len(node["jc"]) - 1
        return Member(shape, np.dtype(float), "sparse, which is read only if saved with -v7")
    if attributes.get("MATLAB_object_decode"):
        return Member(fault=f"a MATLAB object; {ADVICE}")
    if attributes.get("MATLAB_empty"):
        return Member(fault="empty")
    if "MATLAB_class" in attributes and isinstance(node, h5py.Dataset) and node.dtype.names:
        return Member(node.shape[::-1], np.dtype(float), f"complex; {ADVICE}")
    return None


def is_text(dataset: h5py.Dataset) -> bool:
    return bool(dataset.attrs.get("MATLAB_class") == b"char")


def text_member(dataset: h5py.Dataset) -> Member:
    """A char matrix has a word in each row, and a single row a letter in each place."""
    n_letters, n_rows = dataset.shape[0], dataset.shape[-1]
    return Member((n_letters if n_rows == 1 else n_rows,), np.dtype(str))


def read_text(dataset: h5py.Dataset) -> np.ndarray:
    """Return the words of a char matrix, or of a cell array, as a vector."""
    if not is_text(dataset):
        return compact([_cell_text(dataset.file[reference]) for reference in dataset[()].flat])
    letters = dataset[()].reshape(dataset.shape[0], -1)
    rows = letters if letters.shape[1] == 1 else letters.T
    return compact([_decoded(row).rstrip(" \0") for row in rows])  # rows are padded


def _cell_text(cell: Any) -> str:
    if not is_text(cell):
        raise ValueError("a cell array of labels must hold text")
    return "" if "MATLAB_empty" in cell.attrs else _decoded(cell[()])


def _decoded(letters: np.ndarray) -> str:
    return letters.astype("<u2").tobytes().decode("utf-16-le")
