"""Training rows set aside, to stop early or to choose an option."""

from typing import Any

import numpy as np

from distml.core.labels import encode_groups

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
    if (members := encode_groups(groups, len(codes))) is None:
        members = np.arange(len(codes))
    turn = random.permutation(members.max() + 1)[members]
    last_turns = np.zeros(codes.max() + 1, turn.dtype)
    np.maximum.at(last_turns, codes, turn)
    can_leave = ~np.isin(turn, last_turns)
    if not can_leave.any():
        raise ValueError(
            f"none of {len(codes)} rows in {members.max() + 1} groups can be held out "
            "without taking a whole class away"
        )
    wanted = int(np.clip(share * len(codes), 1, min(max_rows, can_leave.sum())))
    leaves = can_leave & (turn <= np.partition(turn[can_leave], wanted - 1)[wanted - 1])
    held_out = np.flatnonzero(leaves)
    if len(held_out) > max_rows:
        held_out = np.sort(random.choice(held_out, max_rows, replace=False))
    return np.flatnonzero(~leaves), held_out
