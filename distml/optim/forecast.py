"""How long a fit has to go. Nobody knows how many rounds it will take, so this is a guess."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

_RECENT_ROUNDS = 4

# The share of its gain that the next round is taken to keep: before there is a trend, and at most.
_FIRST_DECAY, _SLOWEST_DECAY = 0.4, 0.85


def rounds_left(history: Sequence[dict[str, Any]], tol: float) -> int:
    """Follow a countdown such as "classes left", or else the gains until they fall to `tol`."""
    countdown = next((name for name in history[-1] if name.endswith(" left")), None)
    if countdown is not None:
        first, last = history[0][countdown], history[-1][countdown]
        return math.ceil(last * (len(history) / (first - last + 1)))
    objectives = [record["objective"] for record in history if math.isfinite(record["objective"])]
    changes = [abs(a - b) / max(abs(a), abs(b)) for a, b in pairwise(objectives) if a != b]
    gains = changes[-_RECENT_ROUNDS:] or [_FIRST_DECAY]
    decay = (gains[-1] / gains[0]) ** (1 / (len(gains) - 1)) if len(gains) > 1 else _FIRST_DECAY
    to_go = math.log(max(tol, 1e-12) / gains[-1]) / math.log(min(decay, _SLOWEST_DECAY))
    return max(1, math.ceil(to_go))
