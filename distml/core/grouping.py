"""Grouping by small whole keys, such as class codes, in linear time."""

import numpy as np

from distml.kernels.jit import kernel


@kernel
def group_by(keys: np.ndarray, n_keys: int) -> tuple[np.ndarray, np.ndarray]:
    """List rows by key: those with key k are `members[starts[k]:starts[k + 1]]`, in order."""
    starts = np.zeros(n_keys + 1, np.int64)
    for key in keys:
        starts[key + 1] += 1
    starts = starts.cumsum()
    places, members = starts.copy(), np.empty(len(keys), np.uint32)
    for row, key in enumerate(keys):
        members[places[key]] = row
        places[key] += 1
    return starts, members


def counting_sort(keys: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Put indices in order of `keys[indices]`, keeping ties as they are."""
    n_keys = int(keys.max(initial=0)) + 1
    return indices if n_keys == 1 else indices[group_by(keys[indices], n_keys)[1]]
