"""Samples of rows in which no class is missing."""

import numpy as np

from distml.core.grouping import group_by

Random = np.random.RandomState | np.random.Generator


def stratified_sample(
    codes: np.ndarray, size: int | None, random: Random, fewest: int = 2
) -> np.ndarray:
    """Return the increasing indices of about `size` rows, or of all if there are no more.

    Classes keep their shares, except that each gives at least `fewest` rows if it has them. So a
    size of 0 takes that many from every class.
    """
    if size is None or len(codes) <= size:
        return np.arange(len(codes))
    quotas = np.maximum(np.bincount(codes) * size // len(codes), fewest)
    return np.flatnonzero(turns(codes, random) < quotas.astype(np.int32)[codes])


def turns(codes: np.ndarray, random: Random) -> np.ndarray:
    """Number the rows of each class from 0, in random order."""
    shuffled = np.arange(len(codes), dtype=np.int32)
    random.shuffle(shuffled)
    starts, members = group_by(codes[shuffled], int(codes.max()) + 1)
    shuffled, numbers = shuffled[members], np.empty(len(codes), np.int32)
    for own in np.split(shuffled, starts[1:-1]):
        numbers[own] = np.arange(len(own))
    return numbers
