"""Parts of a data set that keep its groups and sequences whole."""

import logging
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.utils import check_random_state

from distml.core.holdout import hold_out
from distml.core.labels import classes_and_codes, encode_groups
from distml.data.dataset import Dataset

logger = logging.getLogger(__name__)

# A lone sequence is cut into this many stretches, as its neighbouring rows are near copies.
_STRETCHES = 30


def inseparable(data: Dataset) -> np.ndarray:
    """Number each row's unit from 0: the least that is whole groups and whole sequences."""
    n_rows = len(data.X)
    groups, sequences = encode_groups(data.groups, n_rows), sequence_numbers(data)
    if groups is not None and sequences is not None and sequences.any():
        groups = merged(groups, sequences)
    if groups is not None and groups.any():
        return groups
    if groups is not None:
        logger.warning("all the rows are one group, so held-out rows say nothing of other groups")
    if sequences is None:
        return np.arange(n_rows, dtype=np.int32)
    if sequences.any():
        return sequences
    return (np.arange(n_rows) * min(_STRETCHES, n_rows) // n_rows).astype(np.int32)


def sequence_numbers(data: Dataset) -> np.ndarray | None:
    """Return each row's sequence, numbered from 0, if the rows form any."""
    if data.lengths is None:
        return None
    lengths = np.asarray(data.lengths, np.intp)
    return np.repeat(np.arange(np.count_nonzero(lengths), dtype=np.int32), lengths[lengths > 0])


def merged(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Number the least sets of rows that split no set of either numbering."""
    is_new = np.concatenate([[True], (first[1:] != first[:-1]) | (second[1:] != second[:-1])])
    offset = int(first.max()) + 1
    links = np.ones(is_new.sum(), bool), (first[is_new], second[is_new] + offset)
    graph = coo_array(links, shape=(offset + int(second.max()) + 1,) * 2)
    return connected_components(graph, directed=False)[1][first]


def subset(data: Dataset, indices: np.ndarray) -> Dataset:
    """Lazily pick the rows at some increasing indices. A gap among them ends a sequence."""
    vectors = {name: getattr(data, name) for name in ("y", "groups", "ids")}
    vectors = {name: vector[indices] for name, vector in vectors.items() if vector is not None}
    if data.lengths is not None:
        sequences = np.searchsorted(np.cumsum(data.lengths), indices, "right")
        ends = np.flatnonzero((np.diff(sequences) > 0) | (np.diff(indices) > 1)) + 1
        vectors["lengths"] = np.diff(ends, prepend=0, append=len(indices))
    return replace(data, X=data.X.select(indices), **vectors)


def split_off(data: Dataset, share: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the rows to train on, and of about a share that is held out."""
    codes = classes_and_codes(data.y, len(data.X))[1]
    return hold_out(codes, inseparable(data), share, check_random_state(seed), len(codes))
