"""Labelled sequences and their maximum-likelihood HMM: the passes of a large-margin fit to them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from distml.engine.graph import Call, Part, Stream
from distml.engine.partitions import Span, task_spans
from distml.engine.rows import Rows
from distml.gmm.edits import phone_errors
from distml.gmm.forms import Scorer, add_scatter, soft_minimum
from distml.gmm.frame import Frame
from distml.gmm.hinge import smooth_hinge
from distml.gmm.mixtures import Likelihood
from distml.gmm.paths import best_paths, rival_paths
from distml.gmm.problem import Problem, Terms, frozen_components
from distml.gmm.scoring import PIECE_ROWS, class_scores, piece_spans, scoring_spans
from distml.gmm.sequences import edges_within, previous_states, whole_sequences
from distml.jit import kernel

# Counted for every transition, so that one which training lacks stays possible.
_PRIOR_COUNT = 0.1

# Neighbouring frames change state together, which stiffens the loss by about this factor.
_FRAMES_MOVING_TOGETHER = 4


class Chains(NamedTuple):
    """Some whole sequences."""

    vectors: np.ndarray
    codes: np.ndarray
    components: np.ndarray
    edges: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class ChainProblem(Problem):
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

    def mistakes(self, forms: np.ndarray, trained_on: Self) -> np.ndarray:
        """Count the phone errors of each sequence."""
        states = decode(self.rows, self.edges, self.frame, forms, trained_on.transitions)
        return phone_errors(self.codes, states.to_numpy(), self.edges)

    def _with_transitions(self) -> Self:
        """Count the transitions, which take the place of the classes' priors in the forms."""
        n_states = len(self.baseline)
        counts = np.full((n_states + 1, n_states), _PRIOR_COUNT)
        np.add.at(counts, (previous_states(self.codes, self.edges, n_states), self.codes), 1)
        log_priors = np.zeros(self.baseline.shape)
        log_priors[..., -1, -1] = np.log(np.bincount(self.codes) / len(self.codes))[:, None]
        return replace(
            self,
            baseline=self.baseline + log_priors,
            start=self.start + log_priors,
            transitions=counts / counts.sum(axis=1, keepdims=True),
        )

    def _terms(self, pieces: Part, forms: np.ndarray, *options: Any) -> Part:
        return Call(_chain_terms, pieces, self.transitions, forms, *options)

    def _pieces(self, dtype: DTypeLike) -> list[Part]:
        def block(span: Span) -> list[Part]:
            return [
                self.rows.span(*span),
                self.codes[slice(*span)],
                edges_within(self.edges, *span),
            ]

        tasks = task_spans(self.rows.shape, self.baseline.size)
        tasks = [whole_sequences(spans, self.edges) for spans in tasks]
        settings = (self.frame, self.baseline, dtype)
        return [Call(_chains, Stream(map(block, spans)), *settings) for spans in tasks if spans]


def decode(
    rows: Rows, edges: np.ndarray, frame: Frame, forms: np.ndarray, transitions: np.ndarray
) -> Rows:
    """Lazily find each sequence's best path."""
    spans, parts = whole_sequences(scoring_spans(rows, forms), edges), []
    for span in spans:
        scores = Call(class_scores, rows.span(*span), frame, forms)
        parts.append(Call(best_paths, scores, edges_within(edges, *span), transitions))
    return replace(Rows.from_parts(parts, spans, (), np.intp), guards=rows.guards)


def _chains(
    blocks: Iterable[list[np.ndarray]], frame: Frame, baseline: np.ndarray, dtype: DTypeLike
) -> Iterator[Chains]:
    for block, block_codes, edges in blocks:
        for start, stop in whole_sequences(piece_spans(len(block)), edges):
            vectors, codes = frame.lift(block[start:stop]), block_codes[start:stop].copy()
            components = frozen_components(vectors, codes, baseline)
            own_edges = edges_within(edges, start, stop)
            yield Chains(vectors.astype(dtype, copy=False), codes, components, own_edges)


def _chain_terms(
    pieces: Iterable[Chains],
    transitions: np.ndarray,
    forms: np.ndarray,
    smoothing: float,
    with_curvature: bool,
) -> Terms:
    scorer, losses, gradient = Scorer(forms), np.zeros(2), np.zeros(forms.shape)
    curvature = np.zeros(forms.shape if with_curvature else ())
    for chains in pieces:
        excesses, posteriors = _excesses(chains, scorer(chains.vectors), transitions)
        smoothed, slopes = _smooth_hinges(excesses, smoothing)
        losses += np.maximum(excesses, 0).sum(), smoothed.sum()
        row_slopes = np.repeat(slopes, np.diff(chains.edges))
        if with_curvature:
            variances = _FRAMES_MOVING_TOGETHER * posteriors * (1 - posteriors)
            _add_dense_scatter(chains.vectors, row_slopes, variances, curvature)
        posteriors[np.arange(len(row_slopes)), chains.codes, chains.components] -= 1
        _add_dense_scatter(chains.vectors, -row_slopes, posteriors, gradient)
    return Terms(losses[0], losses[1], gradient, curvature)


def _excesses(
    chains: Chains, scores: np.ndarray, transitions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each sequence's `log sum over s != y of exp(hamming(s, y) + S(s)) - S(y)`.

    Also returns the posterior of each row's components under that sum.
    """
    _, codes, components, edges = chains
    state_scores, shares = soft_minimum(scores)
    log_sums, posteriors = rival_paths(state_scores, codes, edges, transitions)
    steps = np.log(transitions[previous_states(codes, edges, scores.shape[1]), codes])
    true_terms = steps - scores[np.arange(len(codes)), codes, components]
    return log_sums - np.add.reduceat(true_terms, edges[:-1]), posteriors[..., None] * shares


@kernel
def _smooth_hinges(excesses: np.ndarray, smoothing: float) -> tuple[np.ndarray, np.ndarray]:
    losses, slopes = np.empty_like(excesses), np.empty_like(excesses)
    for index in range(len(excesses)):
        losses[index], slopes[index] = smooth_hinge(excesses[index], smoothing)
    return losses, slopes


def _add_dense_scatter(
    vectors: np.ndarray, row_weights: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """Add `row weight * weight * v v'` for every row and form, unless it is lost in rounding."""
    n_rows, n_states, n_components = weights.shape
    listed = np.multiply(
        weights.swapaxes(0, 1), row_weights[:, None], dtype=vectors.dtype, order="C"
    )
    listed *= np.abs(listed) > np.finfo(listed.dtype).eps
    members = np.tile(np.arange(n_rows, dtype=np.uint32), n_states)
    starts = n_rows * np.arange(n_states + 1)
    add_scatter(vectors, starts, members, listed.reshape(-1, n_components), sums)
