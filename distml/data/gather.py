"""Picking scattered rows out of data that is only read by spans."""

from collections.abc import Iterable

import numpy as np

from distml.data.rows import InMemory, Rows
from distml.runtime.compute import compute
from distml.runtime.graph import Call, Part

_SAMPLED_PARTITIONS = 8


def gather(rows: Rows, indices: np.ndarray) -> Part:
    """Return a part that picks rows, in any order and with repeats, reading a block at a time."""
    if isinstance(rows.source, InMemory):
        return Call(np.take, rows.source.array, indices, 0)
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


def strided_sample(rows: Rows, count: int) -> np.ndarray:
    """Bring about `count` rows to the driver, from a few partitions spread over the data."""
    spans = rows.spans[:: max(1, len(rows.spans) // _SAMPLED_PARTITIONS)]
    step = max(1, sum(stop - start for start, stop in spans) // count)
    if isinstance(rows.source, InMemory):
        return np.concatenate([rows.span(*span)[::step] for span in spans])
    return np.concatenate(compute([Call(_every, rows.span(*span), step) for span in spans]))


def _every(block: np.ndarray, step: int) -> np.ndarray:
    return block[::step].copy()
