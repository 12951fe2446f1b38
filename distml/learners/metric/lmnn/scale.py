"""Where a fit begins: the multiple of the starting map, and how many impostors hold it up."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from distml.learners.metric.lmnn.hinge import MARGIN, Hinge
from distml.learners.metric.lmnn.objective import Scatter
from distml.learners.metric.lmnn.sweep import Sweeper

_FEWEST_ANCHORS, _MOST_ANCHORS = 256, 1024
_OCTAVES = 5


class Scale(NamedTuple):
    """The multiple s, and how many impostors an anchor may have, and has there on average."""

    value: float
    n_impostors: int | None
    pairs_each: float


def best_scale(
    sweeper: Sweeper,
    start: np.ndarray,
    scatter: Scatter,
    C: float,
    hinge: Hinge,
    order: np.ndarray,
    impostor_counts: Sequence[int | None],
) -> Scale:
    """Return the s that suits `start`, with s^2 a power of two over the mean target distance.

    Where all of an anchor's impostors are nearer than its targets, as among many classes that
    overlap, the least loss is that of s = 0. So this takes the first of the `impostor_counts` under
    which the targets stay a margin away, or failing that the cheapest. `order` is the ordinary
    rows, shuffled.
    """
    anchors = order[: np.clip(len(order) // 8, _FEWEST_ANCHORS, _MOST_ANCHORS)]
    pulled, weight = scatter.ordinary_pull(start), C * len(order) / len(anchors)
    typical = _typical_distance(sweeper, start, pulled / max(scatter.n_targets, 1), anchors)
    collapsed = []
    for count in impostor_counts:
        # The objective is convex in s^2. With all impostors a small s finds nearly every pair, so
        # smaller values are only swept for while they keep winning.
        for lowest in range(0 if count is None else -_OCTAVES, -_OCTAVES - 1, -1):
            gains = 2.0 ** np.arange(lowest, _OCTAVES) * MARGIN / typical
            losses = replace(sweeper, n_impostors=count).losses(start, hinge, gains, anchors)
            if best := np.argmin(gains * pulled + weight * losses.pushes):
                break
        scale = Scale(float(gains[best] ** 0.5), count, float(losses.n_pairs[best] / len(anchors)))
        if count is None or lowest + best >= 0 or scale.pairs_each < count / 2:
            return scale
        collapsed.append(scale)
    return collapsed[0]


def _typical_distance(
    sweeper: Sweeper, start: np.ndarray, to_targets: float, anchors: np.ndarray
) -> float:
    """Return the mean squared distance to the targets, unless they are duplicates."""
    sample = sweeper.rows.take(anchors[:_FEWEST_ANCHORS])
    spread = float(np.sum(np.var(sample, axis=0, dtype=float) * np.sum(start**2, axis=0)))
    typical = to_targets if to_targets > 1e-20 * spread else spread or 1.0
    if typical < 1e-64:  # the metric would overflow float32
        raise ValueError(
            f"rows are only about {typical**0.5:.0e} from their targets; scale them up"
        )
    return typical
