"""Labelled rows and their maximum-likelihood model: what a large-margin fit makes passes over."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from distml.engine.cache import keep_pieces
from distml.engine.graph import Call, Part, Stream
from distml.engine.partitions import Span, task_count, task_spans
from distml.engine.passes import total
from distml.engine.rows import Rows
from distml.gmm.forms import add_scatter, pack
from distml.gmm.frame import Frame, symmetric
from distml.gmm.hinge import Piece, hinge_curvatures, near_pairs, outlier_weights, summed_hinges
from distml.gmm.mixtures import Likelihood, fit_mixtures, own_scores
from distml.gmm.scoring import map_scores, piece_spans

# Coefficients above this would cancel in float32, leaving errors that matter beside a margin of 1.
_LARGEST_FLOAT32_COEFFICIENT = 1e4

# Scores come this much faster than the BLAS calls that the engine sizes tasks for.
_SPEEDUP = 4

# Up to this many, shorter tasks are worth it: a fit makes most of its passes over a sample.
_FEW_TASKS = 4


class Terms(NamedTuple):
    """A loss, the same with its corners rounded, and the gradient of that by the forms.

    `curvature` sums `v v'` times the second derivative by each score, if it was asked for.
    """

    exact: float
    smoothed: float
    gradient: np.ndarray
    curvature: Any


# One pass: (forms, smoothing, with_curvature) -> terms
Loss = Callable[[np.ndarray, float, bool], Terms]


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """Rows to be classified one by one.

    `baseline` holds the maximum-likelihood forms. Training begins at `start`, whose covariances
    are wider, as a class with barely more rows than columns would swamp the traces.
    """

    rows: Rows
    codes: np.ndarray
    likelihood: Likelihood
    frame: Frame
    baseline: np.ndarray
    start: np.ndarray
    weighs_outliers: bool = False

    @classmethod
    def of(cls, rows: Rows, codes: np.ndarray, likelihood: Likelihood, **fields: Any) -> Self:
        """Fit the maximum-likelihood model."""
        frame, mixtures, _ = fit_mixtures(rows, codes, likelihood)
        fields |= {
            "frame": frame,
            "baseline": mixtures.forms(),
            "start": mixtures.widened().forms(),
        }
        return cls(rows=rows, codes=codes, likelihood=likelihood, **fields)

    @property
    def identity(self) -> tuple[Any, ...]:
        """Everything that decides the loss."""
        return tuple(vars(self).values())

    @property
    def units(self) -> np.ndarray | None:
        """Numbers the runs of rows that a sample must not cut, if there are any."""
        return None

    def select(self, indices: np.ndarray) -> Self:
        """Keep some rows, and the same baseline."""
        return replace(self, rows=self.rows.select(indices).cached(), codes=self.codes[indices])

    def refitted(self) -> Self:
        """Fit the baseline again, to these rows alone."""
        mixtures = fit_mixtures(self.rows, self.codes, self.likelihood, self.frame)[1]
        return replace(self, baseline=mixtures.forms(), start=mixtures.widened().forms())

    def mistakes(self, forms: np.ndarray, trained_on: Self) -> np.ndarray:
        """Tell for each row whether it is misclassified by forms fitted to other rows."""
        predicted = map_scores(self.rows, self.frame, forms, np.argmin, 1, dtype=np.intp)
        return predicted.to_numpy() != self.codes

    def loss(self, dtype: Any = None) -> Loss:
        """Prepare the rows for many passes, by default in float32 where that is precise enough."""
        is_moderate = np.abs(self.start).max() <= _LARGEST_FLOAT32_COEFFICIENT
        dtype = dtype or (np.float32 if is_moderate else np.float64)
        tasks = keep_pieces(self._pieces(dtype))
        return lambda forms, *options: self._pass(tasks, forms.astype(dtype), *options)

    def exact_loss(self, forms: np.ndarray) -> float:
        """Return the loss in float64 throughout."""
        return self._pass(self._pieces(np.float64), forms, 0.0, False).exact

    def _pass(self, tasks: list[Part], forms: np.ndarray, *options: Any) -> Terms:
        terms = total([self._terms(pieces, forms, *options) for pieces in tasks])
        return terms._replace(exact=float(terms.exact), gradient=symmetric(terms.gradient))

    def _terms(self, pieces: Part, forms: np.ndarray, *options: Any) -> Part:
        return Call(_hinge_terms, pieces, forms, *options)

    def _pieces(self, dtype: DTypeLike) -> list[Part]:
        """Return, for each task of a pass, a part that yields its pieces."""

        def block(span: Span) -> list[Part]:
            return [self.rows.span(*span), self.codes[slice(*span)]]

        speedup = np.clip(task_count(self.rows.shape, self.baseline.size) / _FEW_TASKS, 1, _SPEEDUP)
        tasks = task_spans(self.rows.shape, self.baseline.size / speedup)
        settings = (self.frame, self.baseline, self.weighs_outliers, dtype)
        return [Call(_pieces, Stream(map(block, spans)), *settings) for spans in tasks]


def frozen_components(vectors: np.ndarray, codes: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Return the most probable component of each row's own class."""
    if baseline.shape[1] == 1:
        return np.zeros(len(codes), np.int32)
    return own_scores(vectors, codes, baseline).argmin(axis=1).astype(np.int32)


def _pieces(
    blocks: Iterable[list[np.ndarray]],
    frame: Frame,
    baseline: np.ndarray,
    weighs_outliers: bool,
    dtype: DTypeLike,
) -> Iterator[Piece]:
    for block, block_codes in blocks:
        for start, stop in piece_spans(len(block)):
            vectors, codes = frame.lift(block[start:stop]), block_codes[start:stop].copy()
            components = frozen_components(vectors, codes, baseline)
            piece = Piece(vectors, codes, components, np.ones(len(codes)))
            weights = outlier_weights(piece, baseline) if weighs_outliers else piece.weights
            yield piece._replace(vectors=vectors.astype(dtype, copy=False), weights=weights)


def _hinge_terms(
    pieces: Iterable[Piece], forms: np.ndarray, smoothing: float, with_curvature: bool
) -> Terms:
    packed, losses, gradient = pack(forms), np.zeros(2), np.zeros(forms.shape)
    curvature = np.zeros(forms.shape if with_curvature else ())
    for piece in pieces:
        pairs, scores = near_pairs(piece, packed, *forms.shape[:2], smoothing / 2)
        exact, smoothed, slopes = summed_hinges(piece, pairs, scores, smoothing)
        losses += exact, smoothed
        add_scatter(piece.vectors, pairs.starts, pairs.members, slopes, gradient)
        if with_curvature:
            bends = hinge_curvatures(piece, pairs, scores, smoothing)
            add_scatter(piece.vectors, pairs.starts, pairs.members, bends, curvature)
    return Terms(losses[0], losses[1], gradient, curvature)
