"""Labelled rows and their maximum-likelihood model: what a large-margin fit makes passes over."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from distml.core.grouping import group_by
from distml.data.passes import total
from distml.data.rows import Rows
from distml.learners.gaussian.likelihood.em import Likelihood, fit_mixtures
from distml.learners.gaussian.margin.hinge import Terms, hinge_terms, outlier_weights
from distml.learners.gaussian.margin.near_pairs import Piece
from distml.learners.gaussian.scores.classifier import map_scores, piece_spans
from distml.learners.gaussian.scores.coordinates import Coordinates, symmetric
from distml.learners.gaussian.scores.listed_pairs import listed_scores
from distml.runtime.cache import keep_pieces
from distml.runtime.partitions import Span, task_spans
from distml.runtime.parts import Call, Part, Stream

# Coefficients above this would cancel in float32, leaving errors that matter beside a margin of 1.
_LARGEST_FLOAT32_COEFFICIENT = 1e4

# Scores come this much faster than the BLAS calls that the engine sizes tasks for.
_SPEEDUP = 4


# One pass: (matrices, smoothing, with_curvature) -> terms
Loss = Callable[[np.ndarray, float, bool], Terms]


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet:
    """Rows to be classified one by one.

    `baseline` holds the maximum-likelihood matrices. Training begins at `start`, whose covariances
    are wider, as a class with barely more rows than columns would swamp the traces.
    """

    rows: Rows
    codes: np.ndarray
    likelihood: Likelihood
    coordinates: Coordinates
    baseline: np.ndarray
    start: np.ndarray
    weighs_outliers: bool = False

    @classmethod
    def of(cls, rows: Rows, codes: np.ndarray, likelihood: Likelihood, **fields: Any) -> Self:
        """Fit the maximum-likelihood model."""
        coordinates, mixtures, _ = fit_mixtures(rows, codes, likelihood)
        fields |= {
            "coordinates": coordinates,
            "baseline": mixtures.matrices(),
            "start": mixtures.widened().matrices(),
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
        mixtures = fit_mixtures(self.rows, self.codes, self.likelihood, self.coordinates)[1]
        return replace(self, baseline=mixtures.matrices(), start=mixtures.widened().matrices())

    def mistakes(self, matrices: np.ndarray, trained_on: Self) -> np.ndarray:
        """Tell for each row whether it is misclassified by matrices fitted to other rows."""
        predicted = map_scores(self.rows, self.coordinates, matrices, np.argmin, 1, dtype=np.intp)
        return predicted.to_numpy() != self.codes

    def loss(self, dtype: Any = None) -> Loss:
        """Prepare the rows for many passes, by default in float32 where that is precise enough."""
        is_moderate = np.abs(self.start).max() <= _LARGEST_FLOAT32_COEFFICIENT
        dtype = dtype or (np.float32 if is_moderate else np.float64)
        tasks = keep_pieces(self._pieces(dtype))
        return lambda matrices, *options: self._pass(tasks, matrices.astype(dtype), *options)

    def exact_loss(self, matrices: np.ndarray) -> float:
        """Return the loss in float64 throughout."""
        return self._pass(self._pieces(np.float64), matrices, 0.0, False).exact

    def _pass(self, tasks: list[Part], matrices: np.ndarray, *options: Any) -> Terms:
        terms = total([self._terms(pieces, matrices, *options) for pieces in tasks])
        return terms._replace(exact=float(terms.exact), gradient=symmetric(terms.gradient))

    def _terms(self, pieces: Part, matrices: np.ndarray, *options: Any) -> Part:
        return Call(hinge_terms, pieces, matrices, *options)

    def _pieces(self, dtype: DTypeLike) -> list[Part]:
        """Return, for each task of a pass, a part that yields its pieces."""

        def block(span: Span) -> list[Part]:
            return [self.rows.span(*span), self.codes[slice(*span)]]

        tasks = task_spans(self.rows.shape, self.baseline.size / _SPEEDUP)
        settings = (self.coordinates, self.baseline, self.weighs_outliers, dtype)
        return [Call(_pieces, Stream(map(block, spans)), *settings) for spans in tasks]


def frozen_components(vectors: np.ndarray, codes: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Return the most probable component of each row's own class."""
    if baseline.shape[1] == 1:
        return np.zeros(len(codes), np.int32)
    starts, members = group_by(codes, len(baseline))
    components = np.empty(len(codes), np.int32)
    components[members] = listed_scores(vectors, starts, members, baseline).argmin(axis=1)
    return components


def _pieces(
    blocks: Iterable[list[np.ndarray]],
    coordinates: Coordinates,
    baseline: np.ndarray,
    weighs_outliers: bool,
    dtype: DTypeLike,
) -> Iterator[Piece]:
    for block, block_codes in blocks:
        for start, stop in piece_spans(len(block)):
            vectors, codes = coordinates.lift(block[start:stop]), block_codes[start:stop].copy()
            components = frozen_components(vectors, codes, baseline)
            piece = Piece(vectors, codes, components, np.ones(len(codes)))
            weights = outlier_weights(piece, baseline) if weighs_outliers else piece.weights
            yield piece._replace(vectors=vectors.astype(dtype, copy=False), weights=weights)
