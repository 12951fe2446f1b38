"""Labelled sequences and their maximum-likelihood HMM: the passes of a large-margin fit to them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from distml.data.rows import Rows
from distml.learners.gaussian.hmm.hinge import Sequences, hinge_terms
from distml.learners.gaussian.hmm.phone_errors import phone_errors
from distml.learners.gaussian.hmm.sequences import edges_within, whole_sequences
from distml.learners.gaussian.hmm.transitions import count_transitions
from distml.learners.gaussian.hmm.viterbi import decode
from distml.learners.gaussian.likelihood.em import Likelihood
from distml.learners.gaussian.margin.training_set import TrainingSet, frozen_components
from distml.learners.gaussian.scores.classifier import PIECE_ROWS, piece_spans
from distml.learners.gaussian.scores.coordinates import Coordinates
from distml.runtime.partitions import Span, task_spans
from distml.runtime.parts import Call, Part, Stream

# The forward-backward sums take as long as this many operations in BLAS, for each row and state.
_FLOPS_PER_STATE = 1000


@dataclass(frozen=True, eq=False, kw_only=True)
class SequenceSet(TrainingSet):
    """Sequences with one state a class. The last row of `transitions` is for the first state."""

    edges: np.ndarray
    transitions: Any = None

    @classmethod
    def of(cls, rows: Rows, codes: np.ndarray, likelihood: Likelihood, **fields: Any) -> Self:
        return super().of(rows, codes, likelihood, **fields)._with_transitions()

    def refitted(self) -> Self:
        return super().refitted()._with_transitions()

    @property
    def units(self) -> np.ndarray:
        """The sequences, with long ones cut so that there are always some to hold out."""
        longest = np.clip(len(self.rows) // 10, 1, PIECE_ROWS)
        positions = np.arange(len(self.rows)) - np.repeat(self.edges[:-1], np.diff(self.edges))
        return np.cumsum(positions % longest == 0)

    def select(self, indices: np.ndarray) -> Self:
        is_break = (np.diff(self.units[indices]) != 0) | (np.diff(indices) != 1)
        edges = np.flatnonzero(np.r_[True, is_break, True])
        return replace(super().select(indices), edges=edges)

    def mistakes(self, matrices: np.ndarray, trained_on: Self) -> np.ndarray:
        """Count the phone errors of each sequence."""
        states = decode(self.rows, self.edges, self.coordinates, matrices, trained_on.transitions)
        return phone_errors(self.codes, states.to_numpy(), self.edges)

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

    def _terms(self, pieces: Part, matrices: np.ndarray, *options: Any) -> Part:
        return Call(hinge_terms, pieces, self.transitions, matrices, *options)

    def _pieces(self, dtype: DTypeLike) -> list[Part]:
        def block(span: Span) -> list[Part]:
            return [
                self.rows.span(*span),
                self.codes[slice(*span)],
                edges_within(self.edges, *span),
            ]

        tasks = task_spans(
            self.rows.shape, self.baseline.size + _FLOPS_PER_STATE * len(self.baseline)
        )
        tasks = [whole_sequences(spans, self.edges) for spans in tasks]
        settings = (self.coordinates, self.baseline, dtype)
        return [Call(_pieces, Stream(map(block, spans)), *settings) for spans in tasks if spans]


def _pieces(
    blocks: Iterable[list[np.ndarray]],
    coordinates: Coordinates,
    baseline: np.ndarray,
    dtype: DTypeLike,
) -> Iterator[Sequences]:
    for block, block_codes, edges in blocks:
        for start, stop in whole_sequences(piece_spans(len(block)), edges):
            vectors, codes = coordinates.lift(block[start:stop]), block_codes[start:stop].copy()
            components = frozen_components(vectors, codes, baseline)
            own_edges = edges_within(edges, start, stop)
            yield Sequences(vectors.astype(dtype, copy=False), codes, components, own_edges)
