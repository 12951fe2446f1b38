"""Grouping by small whole keys, such as class codes, in linear time."""

import numpy as np

from distml.kernels.jit import kernel


@kernel
def group_by(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    """List rows by key: those with key k are `members[starts[k]:starts[k + 1]]`, in order."""
    starts, members = np.empty(n_keys + 1, np.int64), np.empty(len(keys), np.uint32)
    for key in range(len(starts)):  # NumPy's own functions are slow to compile
        starts[key] = 0
    for row in range(len(keys)):
        starts[keys[row]] += 1
    for key in range(n_keys):
        starts[key + 1] += starts[key]
    for row in range(len(keys) - 1, -1, -1):
        starts[keys[row]] -= 1
        members[starts[keys[row]]] = row
    return starts, members


@kernel
def counting_sort(keys: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Put indices in order of `keys[indices]`, keeping ties as they are."""
    own_keys, result, n_keys = np.empty(len(indices), np.int32), np.empty_like(indices), 0
    for place in range(len(indices)):
        own_keys[place] = keys[indices[place]]
        n_keys = max(n_keys, own_keys[place] + 1)
    order = group_by(own_keys, n_keys)[1]
    for place in range(len(indices)):
        result[place] = indices[order[place]]
    return result
