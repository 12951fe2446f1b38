"""Labelled rows and their maximum-likelihood model: what a large-margin fit makes passes over."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from distml.core.grouping import group_by
from distml.data.lookup import Lookup
from distml.data.rows import Rows
from distml.data.table import Table, WorkingSet
from distml.learners.gaussian.likelihood.em import Likelihood, fit_mixtures
from distml.learners.gaussian.likelihood.gaussians import Mixtures
from distml.learners.gaussian.margin.hinge import Terms, hinge_terms, outlier_weights
from distml.learners.gaussian.margin.near_pairs import Batch
from distml.learners.gaussian.margin.selection import Contest
from distml.learners.gaussian.scores.classifier import batch_slices, class_scores, scoring_leaf_rows
from distml.learners.gaussian.scores.coordinates import Coordinates
from distml.learners.gaussian.scores.listed_pairs import listed_scores
from distml.learners.gaussian.weighting import Weights

# Coefficients above this would cancel in float32, leaving errors that matter beside a margin of 1.
_LARGEST_FLOAT32_COEFFICIENT = 1e4

_FEWEST_SHARES, _MOST_SHARES, _FEWEST_SHARE_ROWS, _PARAMETERS_PER_ROW = 8, 256, 8192, 6

# Dealing shows every worker all the rows. With more, a step is long enough to wait for anyway.
_MOST_DEALT_VALUES = 2**26


@dataclass(frozen=True)
class Loss:
    """Rows that are ready for many passes, and the function that sums their hinges."""

    batches: WorkingSet
    terms: Callable[..., Terms]
    n_rows: int

    def __call__(self, matrices: np.ndarray, smoothing: float, order: int) -> Terms:
        return self.batches.reduce(self.terms, matrices, smoothing, order)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingSet:
    """Rows to be classified one by one. `loss_weights` are 0 for any that are not learned from.

    `baseline` holds the maximum-likelihood matrices. Training begins at `start`, whose covariances
    are wider, as a class with barely more rows than columns would swamp the traces.
    """

    rows: Rows
    codes: np.ndarray
    weights: Weights
    loss_weights: np.ndarray
    likelihood: Likelihood
    coordinates: Coordinates
    baseline: np.ndarray
    start: np.ndarray
    weighs_outliers: bool = False

    @classmethod
    def of(cls, rows: Rows, codes: np.ndarray, likelihood: Likelihood, **fields: Any) -> Self:
        """Fit the maximum-likelihood model."""
        weights = fields.setdefault("weights", Weights())
        coordinates, mixtures, _ = fit_mixtures(rows, codes, weights.rows, likelihood)
        fields |= {"loss_weights": weights.combined(codes), "coordinates": coordinates}
        return cls(
            rows=rows, codes=codes, likelihood=likelihood, **_models(mixtures, weights), **fields
        )

    @property
    def identity(self) -> tuple[Any, ...]:
        """Everything that decides the loss."""
        return tuple(vars(self).values())

    def units(self) -> np.ndarray | None:
        """Number the runs of rows that are held out together, if there are any."""
        return None

    def count_shares(self) -> int:
        """Count the fair samples that can each be learned from alone. 0 says not to deal any."""
        share_rows = max(_FEWEST_SHARE_ROWS, self.baseline.size // _PARAMETERS_PER_ROW)
        most = min(len(self.rows) // share_rows, _MOST_SHARES)
        can_be_dealt = most >= _FEWEST_SHARES and math.prod(self.rows.shape) <= _MOST_DEALT_VALUES
        return 1 << (most.bit_length() - 1) if can_be_dealt else 0

    def select(self, indices: np.ndarray) -> Self:
        """Keep some rows, and the same baseline."""
        return replace(
            self,
            rows=self.rows.select(indices).cached(),
            codes=self.codes[indices],
            weights=self.weights.select(indices),
            loss_weights=self.loss_weights[indices],
        )

    def restricted(self, is_kept: Any) -> Self:
        """Learn from some of the rows, without copying any."""
        return replace(self, loss_weights=self.loss_weights * is_kept)

    def refitted(self, *, in_own_coordinates: bool = False) -> Self:
        """Fit the baseline again, to these rows alone."""
        given = None if in_own_coordinates else self.coordinates
        coordinates, mixtures, _ = fit_mixtures(
            self.rows, self.codes, self.weights.rows, self.likelihood, given
        )
        return replace(self, coordinates=coordinates, **_models(mixtures, self.weights))

    def mistakes(self, contest: Contest, trained_on: Self) -> np.ndarray:
        """Weigh each model's mistake on each row. The models were fitted to other rows."""
        errs = self._stack(Table(self.rows, self.codes), _misclassified, contest)
        return errs * self.loss_weights

    def scores(self, matrices: np.ndarray, trained_on: Self) -> Rows:
        """Lazily find, under matrices fitted to other rows, what probabilities are made from."""
        model, leaf_rows = (trained_on.coordinates, matrices), scoring_leaf_rows(matrices)
        tail = (len(matrices),)
        return self.rows.map(_decisions, *model, tail=tail, dtype=float, leaf_rows=leaf_rows)

    def loss(self, dtype: Any = None, n_shares: int = 0) -> Loss:
        """Prepare the rows for many passes, by default in float32 where that is precise enough.

        Given `n_shares`, the rows are dealt into that many leaves, each a fair sample.
        """
        is_moderate = np.abs(self.start).max() <= _LARGEST_FLOAT32_COEFFICIENT
        dtype = dtype or (np.float32 if is_moderate else np.float64)
        table, *preparation = self._batches(dtype)
        if n_shares:
            shares, columns = Table(Rows.arange(n_shares)), map(Lookup, table.columns)
            deal = (len(table), n_shares, tuple(preparation))
            batches = shares.derive(_dealt_batches, deal, *columns, leaf_rows=1)
        else:
            batches = table.derive(*preparation, leaf_rows=self._leaf_rows)
        terms = partial(_terms_in, dtype, self._terms())
        return Loss(batches, terms, int(np.count_nonzero(self.loss_weights)))

    def exact_loss(self, matrices: np.ndarray) -> float:
        """Return the loss in float64 throughout."""
        table, *preparation = self._batches(np.float64)
        steps = (tuple(preparation), self._terms(), matrices)
        return float(table.reduce(_leaf_loss, steps, leaf_rows=self._leaf_rows))

    @property
    def _leaf_rows(self) -> int:
        """A leaf's own gradient costs as much as a few hundred rows."""
        return int(np.clip(len(self.rows) // 32, 2048, 8192))

    def _batches(self, dtype: DTypeLike) -> tuple[Any, ...]:
        """Return a table, the function that makes batches of a leaf, and its arguments."""
        table = Table(self.rows, self.codes, self.loss_weights)
        return table, _batches, self.coordinates, self.baseline, self.weighs_outliers, dtype

    def _terms(self) -> Callable[..., Terms]:
        """Return the function that sums the hinges of some batches."""
        return hinge_terms

    def _stack(self, table: Table, function: Any, contest: Contest, *arguments: Any) -> np.ndarray:
        """Join what a function gives for each leaf along the last axis."""
        leaf_rows = scoring_leaf_rows(contest.matrices)
        arguments = (self.coordinates, contest, *arguments)
        return np.hstack(
            table.reduce(function, *arguments, leaf_rows=leaf_rows, combine=list.__add__)
        )


def _models(mixtures: Mixtures, weights: Weights) -> dict[str, Any]:
    return {
        "baseline": mixtures.matrices(weights.classes),
        "start": mixtures.widened().matrices(weights.classes),
    }


def frozen_components(vectors: np.ndarray, codes: np.ndarray, baseline: np.ndarray) -> np.ndarray:
    """Return the most probable component of each row's own class."""
    if baseline.shape[1] == 1:
        return np.zeros(len(codes), np.int32)
    starts, members = group_by(codes, len(baseline))
    components = np.empty(len(codes), np.int32)
    components[members] = listed_scores(vectors, starts, members, baseline).argmin(axis=1)
    return components


def _batches(
    block: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    coordinates: Coordinates,
    baseline: np.ndarray,
    weighs_outliers: bool,
    dtype: DTypeLike,
) -> Iterator[Batch]:
    kept = np.flatnonzero(weights)
    for rows in (kept[own] for own in batch_slices(len(kept))):
        vectors = coordinates.lift(block.take(rows, 0))
        components = frozen_components(vectors, codes[rows], baseline)
        batch = Batch(vectors, codes[rows], components, np.ones(len(rows)))
        factors = outlier_weights(batch, baseline) if weighs_outliers else batch.weights
        yield Batch(
            vectors.astype(dtype, copy=False), batch.codes, components, factors * weights[rows]
        )


def _dealt_batches(shares: np.ndarray, deal: tuple[Any, ...], *columns: Any) -> Iterator[Batch]:
    """Step through the rows by the golden ratio, which no order or period of theirs can match."""
    n_rows, n_shares, (prepare, *preparation) = deal
    step = next(step for step in count(round(0.618034 * n_rows)) if math.gcd(step, n_rows) == 1)
    turns = np.arange(shares[0] * n_rows // n_shares, (shares[-1] + 1) * n_rows // n_shares)
    indices = np.sort(turns * step % n_rows)
    return prepare(*(take(indices) for take in columns), *preparation)


def _terms_in(
    dtype: DTypeLike, terms: Any, batches: Any, matrices: np.ndarray, *options: Any
) -> Terms:
    return terms(batches, matrices.astype(dtype), *options)


def _leaf_loss(*arguments: Any) -> float:
    *columns, ((prepare, *preparation), terms, matrices) = arguments
    return terms(prepare(*columns, *preparation), matrices, 0.0, 0).exact


def _decisions(block: np.ndarray, coordinates: Coordinates, matrices: np.ndarray) -> np.ndarray:
    return -class_scores(block, coordinates, matrices)


def _misclassified(
    block: np.ndarray, codes: np.ndarray, coordinates: Coordinates, contest: Contest
) -> list[np.ndarray]:
    return [
        np.array([scores.argmin(axis=1) != codes[rows] for scores in contest.scores(vectors)])
        for rows in batch_slices(len(block))
        for vectors in [coordinates.lift(block[rows])]
    ]
