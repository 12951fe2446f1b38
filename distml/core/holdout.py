"""Training rows set aside, to stop early or to choose an option."""

from typing import Any

import numpy as np

from distml.core.labels import encode_groups
from distml.kernels.jit import kernel

MAX_HELD_OUT_ROWS = 10_000


def hold_out(
    codes: np.ndarray,
    groups: Any,
    share: float,
    random: np.random.RandomState,
    max_rows: int = MAX_HELD_OUT_ROWS,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the increasing indices of the rows to train on and of the rows held out.

    No group has rows on both sides, and every class keeps a row to train on.
    """
    wanted = min(int(share * len(codes)), max_rows)
    leaves = held_out_mask(codes, encode_groups(groups, len(codes)), wanted, random)
    held_out = np.flatnonzero(leaves)
    if len(held_out) > max_rows:
        held_out = np.sort(random.choice(held_out, max_rows, replace=False))
    return np.flatnonzero(~leaves), held_out


def held_out_mask(
    codes: np.ndarray, groups: np.ndarray | None, n_wanted: int, random: np.random.RandomState
) -> np.ndarray:
    """Mark whole groups, numbered from 0, until they have `n_wanted` rows or none can be spared."""
    n_groups = len(codes) if groups is None else int(groups.max()) + 1
    random.shuffle(turns := np.arange(n_groups, dtype=np.int32))
    row_turns = turns if groups is None else turns[groups]
    sizes = _sizes_by_turn(codes, row_turns, int(codes.max()) + 1, n_groups)
    if not sizes.any():
        raise ValueError(
            f"none of {len(codes)} rows in {n_groups} groups can be held out "
            "without taking a whole class away"
        )
    leaves, totals = sizes > 0, sizes.cumsum(out=sizes, dtype=np.int32)
    leaves[1 + totals.searchsorted(np.int32(max(n_wanted, 1))) :] = False
    return leaves[row_turns]


@kernel
def _sizes_by_turn(
    codes: np.ndarray, row_turns: np.ndarray, n_classes: int, n_turns: int
) -> np.ndarray:
    """Count the rows of each turn, but none for the last turn in which a class has rows."""
    sizes, last_turns = np.zeros(n_turns, np.int32), np.zeros(n_classes, np.int32)
    for row, turn in enumerate(row_turns):
        sizes[turn] += 1
        last_turns[codes[row]] = max(last_turns[codes[row]], turn)
    for turn in last_turns:
        sizes[turn] = 0
    return sizes
