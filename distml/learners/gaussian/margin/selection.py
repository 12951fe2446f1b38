"""The models that a path through C offers, and which of them held-out rows prefer."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from distml.learners.gaussian.comparison import is_clearly_fewer
from distml.learners.gaussian.scores.all_pairs import Scorer
from distml.learners.gaussian.scores.classifier import soft_minimum

logger = logging.getLogger("distml.progress")

# Multiples of the starting matrices that may be added to the learned ones.
_BLENDS = (0.0, 0.02, 0.1)
_BLENDS_OF_MANY_ROWS = (0.0, 0.01, 0.02)


class Candidate(NamedTuple):
    """How far to follow the path, and how to make a model of its stages.

    The matrices of eq. 10 form a convex cone, so their means and sums are models too.
    """

    n_stages: int
    blend: float
    is_averaged: bool

    def weights(self, n_all_stages: int) -> np.ndarray:
        """Return the multiples of each stage's matrices, and lastly of the starting ones."""
        weights, first = np.zeros(n_all_stages + 1), 0 if self.is_averaged else self.n_stages - 1
        weights[first : self.n_stages], weights[-1] = 1 / (self.n_stages - first), self.blend
        return weights

    def matrices(self, stages: Sequence[np.ndarray], start: np.ndarray) -> np.ndarray:
        """Combine the matrices that the stages ended at."""
        return np.tensordot(self.weights(len(stages)), [*stages, start], 1)


class Contest(NamedTuple):
    """Models that are each a row of `weights` times a stack of `matrices`.

    Scores are linear in the matrices, so many models cost little more than the stack.
    """

    weights: np.ndarray
    matrices: np.ndarray

    @classmethod
    def of_one(cls, matrices: np.ndarray) -> "Contest":
        return cls(np.ones((1, 1)), matrices[None])

    def scores(self, vectors: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each model's scores, in the shape (n_rows, n_classes)."""
        stack = np.array([Scorer(matrices)(vectors) for matrices in self.matrices])
        return (soft_minimum(np.tensordot(own, stack, 1))[0] for own in self.weights)


def choose(
    stages: Sequence[np.ndarray],
    start: np.ndarray,
    to_beat: np.ndarray,
    count_mistakes: Callable[[Contest], np.ndarray],
    has_many_rows: bool,
) -> Candidate | None:
    """Return the one with the fewest mistakes, or None for the baseline, which made `to_beat`.

    The steadier kind of model wins a close contest: the baseline first, then an average. Many rows
    need little steadying.
    """
    kinds, blends = ([False], _BLENDS_OF_MANY_ROWS) if has_many_rows else ([False, True], _BLENDS)
    grid = product(kinds, range(1, len(stages) + 1), blends)
    candidates = [Candidate(count, blend, is_averaged) for is_averaged, count, blend in grid]
    weights = np.array([candidate.weights(len(stages)) for candidate in candidates])
    mistakes = count_mistakes(Contest(weights, np.array([*stages, start])))
    totals = mistakes.sum(axis=1).reshape(len(kinds), -1)
    single, steadiest = totals[0].argmin(), totals[:-1].size + totals[-1].argmin()
    best = single if is_clearly_fewer(mistakes[single], mistakes[steadiest]) else steadiest
    logger.info(
        "held-out errors: %d, and %d by maximum likelihood", totals.flat[best], to_beat.sum()
    )
    return candidates[best] if is_clearly_fewer(mistakes[best], to_beat) else None
