"""Sorting by small whole keys, in linear time."""

import numpy as np

from distml.kernels.jit import kernel


@kernel
def counting_sort(keys: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Put indices in order of their small whole keys, keeping ties as they are."""
    counts = np.bincount(keys)
    if len(counts) == 1:
        return indices
    places, result = np.cumsum(counts) - counts, np.empty_like(indices)
    for index in indices:
        result[places[keys[index]]] = index
        places[keys[index]] += 1
    return result
