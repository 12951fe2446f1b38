"""Picking scattered rows out of data that is only read by spans."""

from collections.abc import Iterable

import numpy as np

from distml.data.rows import Rows
from distml.data.sources import InMemory
from distml.runtime.parts import Call, Part


def gather(rows: Rows, indices: np.ndarray) -> Part:
    """Return a part that picks rows, in any order and with repeats, reading a block at a time."""
    if isinstance(rows.source, InMemory):
        return rows.source.array[indices]
    return Call(pick, rows.stream(), indices)


def pick(blocks: Iterable[np.ndarray], indices: np.ndarray) -> np.ndarray:
    """Take rows out of consecutive blocks."""
    order = np.argsort(indices, kind="stable")
    increasing, picked, start = indices[order], None, 0
    for block in blocks:
        if picked is None:
            picked = np.empty((len(indices), *block.shape[1:]), block.dtype)
        first, last = np.searchsorted(increasing, [start, start + len(block)])
        picked[order[first:last]] = block[increasing[first:last] - start]
        start += len(block)
    assert picked is not None
    return picked
