"""Neighbours as sparse matrices, in the form that scikit-learn takes as "precomputed"."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from distml.data.arrays import is_dask_array, to_dask
from distml.data.rows import Rows

MODES = ("connectivity", "distance")


def graph_of(found: Rows, X: Any, n_rows: int, mode: str, distances: Callable[[Any], Any]) -> Any:
    """Turn the neighbours of the queries `X` into a CSR matrix, or for a dask array into chunks."""
    kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    build = partial(_as_matrix, kind, n_rows, distances if mode == "distance" else np.ones_like)
    if not is_dask_array(X):
        return build(found.to_numpy())
    lists = to_dask(found)
    new_axis = [1] if lists.ndim == 1 else None
    chunks = (lists.chunks[0], (n_rows,))
    return lists.map_blocks(build, chunks=chunks, new_axis=new_axis, meta=kind((0, 0)))


def _as_matrix(kind: type, n_rows: int, values: Callable[[Any], Any], lists: np.ndarray) -> Any:
    """Each of `lists` is one query's neighbours. A distance of 0 is stored, as it is an edge."""
    if lists.ndim == 2:
        neighbors, ends = lists.ravel(), np.arange(len(lists) + 1) * lists.shape[1]
    else:
        neighbors, ends = np.concatenate(lists), np.cumsum([0, *map(len, lists)])
    entries = np.array(values(neighbors["squared_distance"])), neighbors["row"].copy(), ends
    return kind(entries, shape=(len(lists), n_rows))
