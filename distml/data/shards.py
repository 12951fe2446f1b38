"""Files that are read in place, joined as one `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np
import scipy.sparse

from distml.core.vectors import concatenated, is_text
from distml.data.dataset import VECTORS, Dataset
from distml.data.rows import Rows
from distml.data.schema import joined_schema
from distml.data.sources import Stacked
from distml.data.sparse import sparse_matrix, sparse_rows


def join_shards(paths: Sequence[Any], files: list[Dataset]) -> Dataset:
    """Put the rows of some files one after another. Each `X` is `Rows`."""
    for other_path, other in zip(paths[1:], files[1:], strict=True):
        _require_same_layout(paths[0], files[0], other_path, other)
    if len(files) == 1:
        return files[0]
    joined: dict[str, Any] = {
        name: concatenated(getattr(file, name) for file in files)
        for name in VECTORS
        if getattr(files[0], name) is not None
    }
    schema = reduce(joined_schema, [file.schema for file in files])
    return replace(files[0], X=_stack([file.X for file in files]), schema=schema, **joined)


def _require_same_layout(path: Any, file: Dataset, other_path: Any, other: Dataset) -> None:
    if file.X.shape[1] != other.X.shape[1]:
        raise ValueError(
            f"{path} has {file.X.shape[1]} columns, but {other_path} has {other.X.shape[1]}"
        )
    for name in VECTORS:
        ours, theirs = getattr(file, name), getattr(other, name)
        if (ours is None) != (theirs is None):
            raise ValueError(f"only one of {path} and {other_path} has {name}")
        if ours is not None and is_text(ours) != is_text(theirs):
            raise ValueError(f"{name} is text in only one of {path} and {other_path}")
    if not np.array_equal(np.asarray(file.feature_names), np.asarray(other.feature_names)):
        raise ValueError(f"{path} and {other_path} have different feature names")


def _stack(pieces: list[Rows]) -> Rows:
    pieces = [rows for rows in pieces if len(rows)] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    matrices = [sparse_matrix(rows) for rows in pieces]
    if all(matrix is not None for matrix in matrices):
        return sparse_rows(scipy.sparse.vstack(matrices))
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
