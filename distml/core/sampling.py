"""Samples of rows in which no class is missing."""

import numpy as np


def stratified_sample(
    codes: np.ndarray, size: int | None, random: np.random.RandomState, fewest: int = 2
) -> np.ndarray:
    """Return the increasing indices of about `size` rows, or of all if there are no more.

    Classes keep their shares, except that each gives at least `fewest` rows if it has them.
    """
    if size is None or len(codes) <= size:
        return np.arange(len(codes))
    quotas = np.maximum(np.bincount(codes) * size // len(codes), fewest)
    return np.flatnonzero(turns(codes, random) < quotas[codes])


def turns(codes: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """Number the rows of each class from 0, in random order."""
    shuffled = random.permutation(len(codes))
    order = shuffled[np.argsort(codes[shuffled], kind="stable")]
    counts = np.bincount(codes)
    numbers = np.empty(len(codes), np.intp)
    numbers[order] = np.arange(len(codes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return numbers
