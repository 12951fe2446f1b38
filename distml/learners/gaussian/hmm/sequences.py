"""Consecutive rows that form sequences."""

from typing import Any

import numpy as np

from distml.core.masks import unmasked
from distml.runtime.capacity import require_memory


def sequence_edges(lengths: Any, n_rows: int) -> np.ndarray:
    """Return where each sequence starts, and then `n_rows`. No lengths means one sequence."""
    lengths = np.array([n_rows]) if lengths is None else unmasked(lengths, "lengths")
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu":
        raise ValueError(
            f"lengths must be a vector of whole numbers, not {lengths.dtype}{list(lengths.shape)}"
        )
    if (is_wrong := (lengths < 1) | (lengths > n_rows)).any():
        index = is_wrong.argmax()
        raise ValueError(
            f"lengths must be from 1 to {n_rows}, but entry {index} is {lengths[index]}"
        )
    if lengths.sum() != n_rows:
        raise ValueError(f"lengths add up to {lengths.sum()}, but there are {n_rows} rows")
    return np.append(0, lengths.cumsum(dtype=np.int64))


def require_room(edges: np.ndarray, values_per_row: int) -> None:
    """Refuse a sequence that is too long for one task."""
    longest = int(np.diff(edges).max())
    advice = "give the lengths of the sequences that the rows form"
    require_memory(
        f"a sequence of {longest:,} rows", advice, driver=0, task=8 * longest * values_per_row
    )
