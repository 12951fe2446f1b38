"""Labelled sequences and their maximum-likelihood HMM: the passes of a large-margin fit to them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from distml.data.rows import Rows
from distml.data.table import Table
from distml.learners.gaussian.hmm.hinge import Sequences, hinge_terms
from distml.learners.gaussian.hmm.phone_errors import phone_errors
from distml.learners.gaussian.hmm.transitions import count_transitions
from distml.learners.gaussian.hmm.viterbi import best_paths, decode, max_marginals
from distml.learners.gaussian.likelihood.em import Likelihood
from distml.learners.gaussian.margin.hinge import Terms
from distml.learners.gaussian.margin.selection import Contest
from distml.learners.gaussian.margin.training_set import TrainingSet, frozen_components
from distml.learners.gaussian.scores.coordinates import Coordinates

_BATCH_ROWS = _LONGEST_UNIT = 4096


@dataclass(frozen=True, eq=False, kw_only=True)
class SequenceSet(TrainingSet):
    """Sequences with one state a class. The last row of `transitions` is for the first state."""

    edges: np.ndarray
    transitions: Any = None

    @classmethod
    def of(cls, rows: Rows, codes: np.ndarray, likelihood: Likelihood, **fields: Any) -> Self:
        return super().of(rows, codes, likelihood, **fields)._with_transitions()

    def refitted(self, *, in_own_coordinates: bool = False) -> Self:
        return super().refitted(in_own_coordinates=in_own_coordinates)._with_transitions()

    def units(self) -> np.ndarray:
        lengths = np.diff(self._unit_edges())
        return np.arange(len(lengths), dtype=np.int32).repeat(lengths)

    def count_shares(self) -> int:
        return 0

    def select(self, indices: np.ndarray) -> Self:
        gaps = 1 + np.flatnonzero(np.diff(indices) != 1)
        edges = np.union1d(np.searchsorted(indices, self._unit_edges()), gaps)
        return replace(super().select(indices), edges=edges)

    def restricted(self, is_kept: Any) -> Self:
        kept = super().restricted(is_kept)
        changes = 1 + np.flatnonzero(np.diff(kept.loss_weights))
        return replace(kept, edges=np.union1d(self._unit_edges(), changes))

    def scores(self, matrices: np.ndarray, trained_on: Self) -> Rows:
        model = (trained_on.coordinates, matrices, trained_on.transitions, np.inf)
        return decode(max_marginals, self.rows, self.edges, *model, (len(matrices),), float)

    def mistakes(self, contest: Contest, trained_on: Self) -> np.ndarray:
        """Count each model's phone errors in each sequence."""
        table = Table(self.rows, self.codes, sequence_edges=self.edges)
        return self._stack(table, _phone_errors, contest, trained_on.transitions)

    def _unit_edges(self) -> np.ndarray:
        """Cut long sequences, so that there are always some to hold out and to share out."""
        longest = np.clip(len(self.rows) // 10, 1, _LONGEST_UNIT)
        long = np.flatnonzero(np.diff(self.edges) > longest)
        cuts = [np.arange(self.edges[index], self.edges[index + 1], longest) for index in long]
        return np.unique(np.concatenate([self.edges, *cuts]))

    def _with_transitions(self) -> Self:
        """Count the transitions, which take the place of the classes' priors in the matrices."""
        log_priors = np.zeros(self.baseline.shape)
        log_priors[..., -1, -1] = np.log(np.bincount(self.codes) / len(self.codes))[:, None]
        return replace(
            self,
            baseline=self.baseline + log_priors,
            start=self.start + log_priors,
            transitions=count_transitions(self.codes, self.edges, len(self.baseline)),
        )

    def _batches(self, dtype: DTypeLike) -> tuple[Any, ...]:
        table = Table(self.rows, self.codes, self.loss_weights, sequence_edges=self.edges)
        return table, _batches, self.coordinates, self.baseline, dtype

    def _terms(self) -> Callable[..., Terms]:
        return partial(hinge_terms, self.transitions)


def _runs(edges: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield the rows of runs of whole sequences that stay in the cache, and each run's edges."""
    places = np.searchsorted(edges, [*range(0, edges[-1], _BATCH_ROWS), edges[-1]])
    for first, last in pairwise(np.unique(places)):
        yield slice(edges[first], edges[last]), edges[first : last + 1] - edges[first]


def _batches(
    block: np.ndarray,
    codes: np.ndarray,
    is_kept: np.ndarray,
    edges: np.ndarray,
    coordinates: Coordinates,
    baseline: np.ndarray,
    dtype: DTypeLike,
) -> Iterator[Sequences]:
    kept = np.flatnonzero(is_kept)
    for run, own_edges in _runs(np.unique(np.searchsorted(kept, edges))):
        vectors, own_codes = coordinates.lift(block.take(kept[run], 0)), codes[kept[run]]
        components = frozen_components(vectors, own_codes, baseline)
        yield Sequences(vectors.astype(dtype, copy=False), own_codes, components, own_edges)


def _phone_errors(
    block: np.ndarray,
    codes: np.ndarray,
    edges: np.ndarray,
    coordinates: Coordinates,
    contest: Contest,
    transitions: np.ndarray,
) -> list[np.ndarray]:
    errors = []
    for rows, own_edges in _runs(edges):
        scores = contest.scores(coordinates.lift(block[rows]))
        paths = (best_paths(own, own_edges, transitions) for own in scores)
        errors.append(np.array([phone_errors(codes[rows], path, own_edges) for path in paths]))
    return errors
