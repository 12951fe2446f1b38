"""Parts of a data set that keep its groups, its sequences and the copies of a row together."""

import logging
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.utils import check_random_state

from distml.core.holdout import hold_out
from distml.core.labels import classes_and_codes, encode_groups
from distml.data.copies import copy_numbers
from distml.data.dataset import Dataset

logger = logging.getLogger(__name__)

# A lone sequence is cut into this many stretches, as its neighbouring rows are near copies.
_STRETCHES = 30


def inseparable(data: Dataset) -> np.ndarray:
    """Number each row's unit from 0: the least that is whole groups and whole sequences.

    Where the data names neither, a unit is a row with its copies.
    """
    n_rows = len(data.X)
    groups, sequences = encode_groups(data.groups, n_rows), sequence_numbers(data)
    if groups is not None and sequences is not None and sequences.any():
        groups = merged(groups, sequences)
    if groups is not None and groups.any():
        return groups
    if groups is not None:
        logger.warning("all the rows are one group, so held-out rows say nothing of other groups")
    if sequences is None:
        copies = copies_in(data)
        return np.arange(n_rows, dtype=np.int32) if copies is None else copies
    if sequences.any():
        return sequences
    return (np.arange(n_rows) * min(_STRETCHES, n_rows) // n_rows).astype(np.int32)


def copies_in(data: Dataset) -> np.ndarray | None:
    """Give a row and its copies one number, if any has a copy."""
    return copy_numbers(data.X, classes_and_codes(data.y, len(data.X))[1])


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
    kept, held = hold_out(codes, inseparable(data), share, check_random_state(seed), len(codes))
    if not 1 / 2 < len(held) / len(codes) / share < 2:
        logger.warning(
            "%.1f%% of the rows are held out, as no group is split and each class keeps a row",
            100 * len(held) / len(codes),
        )
    return kept, held
