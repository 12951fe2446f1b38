"""The models that a path through C offers, and which of them held-out rows prefer."""

import logging
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from distml.learners.gaussian.comparison import is_clearly_fewer

logger = logging.getLogger("distml.progress")

# Multiples of the starting matrices that may be added to the learned ones.
_BLENDS = (0.0, 0.02, 0.1)


class Choice(NamedTuple):
    """How far to follow the path, and how to make a model of its stages.

    The matrices of eq. 10 form a convex cone, so their means and sums are models too.
    """

    n_stages: int
    blend: float
    is_averaged: bool

    def matrices(self, stages: Sequence[np.ndarray], start: np.ndarray) -> np.ndarray:
        """Combine the matrices that the stages ended at."""
        learned = (
            np.mean(stages[: self.n_stages], 0) if self.is_averaged else stages[self.n_stages - 1]
        )
        return learned + self.blend * start


def choose(
    stages: Sequence[np.ndarray],
    start: np.ndarray,
    to_beat: np.ndarray,
    count_mistakes: Callable[[np.ndarray], np.ndarray],
    may_average: bool,
) -> Choice | None:
    """Return the choice with the fewest mistakes, or None for the baseline, which made `to_beat`.

    The steadier kind of model wins a close contest: the baseline first, then an average.
    """

    def best_of(is_averaged: bool) -> tuple[Choice, np.ndarray]:
        choices = map(Choice._make, product(range(1, len(stages) + 1), _BLENDS, [is_averaged]))
        results = ((choice, count_mistakes(choice.matrices(stages, start))) for choice in choices)
        return min(results, key=lambda result: result[1].sum())

    best, mistakes = best_of(is_averaged=False)
    if may_average:
        average, its_mistakes = best_of(is_averaged=True)
        if not is_clearly_fewer(mistakes, its_mistakes):
            best, mistakes = average, its_mistakes
    logger.info("held-out errors: %d, and %d by maximum likelihood", mistakes.sum(), to_beat.sum())
    return best if is_clearly_fewer(mistakes, to_beat) else None
