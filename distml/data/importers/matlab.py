"""MATLAB's files up to version 7, its default, read by SciPy. Version 7.3 is HDF5."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import matlab
from scipy.sparse import issparse

from distml.data.hdf5.matlab import ADVICE
from distml.data.importers.containers import Contents, choose, open_shards, read_shards
from distml.data.importers.streams import open_bytes
from distml.data.layout import Layout
from distml.data.members import Member
from distml.data.sparse import checked_csr


@contextmanager
def _load(path: Path, layout: Layout) -> Iterator[Contents]:
    with open_bytes(path) as file:
        try:
            variables = matlab.loadmat(file)
        except (matlab.MatReadError, TypeError, OSError) as error:
            raise ValueError(f"it is damaged, or is not from MATLAB: {error}") from error
    named = [(name, value) for name, value in variables.items() if not name.startswith("__")]
    yield choose(dict(pair for variable in named for pair in _arrays(*variable)), layout)


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield a variable, or the fields of a struct as if it were a group."""
    if issparse(value):
        yield name, checked_csr(value)
    elif type(value) is not np.ndarray:
        yield name, Member(fault=f"a MATLAB object; {ADVICE}")
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _arrays(f"{name}/{field}", value[field].item())
    elif value.dtype.names:
        yield name, Member(fault=f"an array of structs; {ADVICE}")
    elif value.dtype.kind == "U":  # rows are padded, and a single row has a letter in each place
        yield name, np.array(list(value.item())) if value.size == 1 else np.char.rstrip(value, " ")
    elif value.dtype.kind == "O":
        yield name, _cells(value)
    else:
        yield name, value


def _cells(cells: np.ndarray) -> Any:
    """Return a cell array of words, or of numbers, as a plain array."""
    kinds = {getattr(cell, "dtype", np.dtype(object)).kind for cell in cells.flat}
    if kinds == {"U"} and all(cell.size <= 1 for cell in cells.flat):
        return np.reshape(["".join(cell.flat) for cell in cells.flat], cells.shape)
    if kinds <= set("biuf") and all(cell.shape == (1, 1) for cell in cells.flat):
        return np.reshape([cell[0, 0] for cell in cells.flat], cells.shape)
    return Member(fault="a cell array of neither words nor numbers")


read_matlab = partial(read_shards, _load)
open_matlab = partial(open_shards, _load)
