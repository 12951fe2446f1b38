"""Several Gaussians for each class, by expectation-maximisation in whitened coordinates."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans
from sklearn.cluster import kmeans_plusplus
from sklearn.utils import check_random_state

from distml.core.grouping import group_by
from distml.core.sampling import stratified_sample
from distml.data.rows import Rows
from distml.data.table import Table
from distml.learners.gaussian.likelihood.damping import choose_damping
from distml.learners.gaussian.likelihood.gaussians import Mixtures, fit_gaussians
from distml.learners.gaussian.likelihood.measuring import measure
from distml.learners.gaussian.likelihood.shrinkage import shrink
from distml.learners.gaussian.likelihood.whitening import whitening
from distml.learners.gaussian.scores.classifier import soft_minimum
from distml.learners.gaussian.scores.coordinates import Coordinates
from distml.learners.gaussian.scores.listed_pairs import add_scatter, listed_scores
from distml.learners.preprocessing.linear import project
from distml.learners.preprocessing.moments import class_moments
from distml.optim.rounds import RoundState, run_rounds

_SEEDING_ROWS_PER_COMPONENT = 250

# Each leaf makes its own sums for every class.
_LEAF_ROWS, _LEAF_ROWS_PER_CLASS = 2048, 128

# Keeps a component that has lost all its rows finite.
_LEAST_COUNT = 1e-10


class Likelihood(NamedTuple):
    """The options of a maximum-likelihood fit, as `GMMClassifier` describes them.

    Without `may_damp`, the pooled covariance is left as it is even by "auto".
    """

    n_components: int
    random_state: Any
    prior_rows: float | str = "auto"
    max_iter: int = 200
    tol: float = 1e-3
    may_damp: bool = True

    def for_columns(self, n_columns: int) -> "Likelihood":
        """Settle the prior rows of a mixture, any component of which can collapse."""
        is_open = self.n_components > 1 and self.prior_rows == "auto"
        return self._replace(prior_rows=n_columns) if is_open else self


@dataclass(frozen=True, kw_only=True)
class _State(RoundState):
    mixtures: tuple[np.ndarray, ...]


def fit_mixtures(
    rows: Rows,
    codes: np.ndarray,
    weights: np.ndarray | None,
    options: Likelihood,
    coordinates: Coordinates | None = None,
) -> tuple[Coordinates, Mixtures, int]:
    """Return whitened coordinates, by default the rows' own, the Gaussians, and the step count."""
    if coordinates is None:
        sheared, classes, shear = measure(rows, codes, weights)
        is_damped = options.may_damp and options.prior_rows == "auto"
        inner = whitening(classes, choose_damping(sheared, codes, classes) if is_damped else 0.0)
        coordinates = inner.after(shear)
    else:
        whitened = project(rows, coordinates.axes, coordinates.origin, np.float64)
        classes = class_moments(whitened, codes, weights=weights)
        inner = Coordinates(np.zeros(whitened.shape[1]))
    pooled = np.eye(len(coordinates.axes))
    options = options.for_columns(len(pooled))
    single = fit_gaussians(classes, inner, pooled, options.prior_rows)[0]
    if options.n_components == 1:
        return coordinates, single, 1
    start = _State(mixtures=_seeded(single, rows, codes, coordinates, options))
    table = Table(rows, codes, np.ones(len(rows), bool) if weights is None else weights)
    advance = partial(_step, table, coordinates, options)
    end = run_rounds(advance, start, name="EM", identity=(rows, codes, weights, options))
    return coordinates, Mixtures(*end.mixtures), len(end.history)


def _seeded(
    single: Mixtures, rows: Rows, codes: np.ndarray, coordinates: Coordinates, options: Likelihood
) -> Mixtures:
    """Place copies of each class's Gaussian at the k-means centres of a sample of its rows."""
    count, random = options.n_components, check_random_state(options.random_state)
    picked = stratified_sample(codes, 0, random, fewest=_SEEDING_ROWS_PER_COMPONENT * count)
    sample = rows.take(picked) - coordinates.origin
    starts, members = group_by(codes[picked], len(single.counts))
    centres = [_centres(own, count, random) for own in np.split(sample[members], starts[1:-1])]
    counts, _, covariances = (np.repeat(field, count, axis=1) for field in single)
    return Mixtures(counts / count, np.array(centres) @ coordinates.axes.T, covariances)


def _centres(points: np.ndarray, count: int, random: np.random.RandomState) -> np.ndarray:
    points /= (scale := np.abs(points).max() or 1.0)  # k-means stops at an absolute gain
    seeds = kmeans_plusplus(points, min(count, len(points)), random_state=random)[0]
    return np.resize(scale * kmeans(points, seeds)[0], (count, points.shape[1]))


def _step(table: Table, coordinates: Coordinates, options: Likelihood, state: _State) -> _State:
    matrices = Mixtures(*state.mixtures).matrices()
    leaf_rows = max(_LEAF_ROWS, _LEAF_ROWS_PER_CLASS * len(matrices))
    loss, sums = table.reduce(_expect, coordinates, matrices, leaf_rows=leaf_rows)
    loss = float(loss / sums[..., -1, -1].sum())
    history = (*state.history, {"objective": loss})
    stop_reason = "max_iter" if len(history) >= options.max_iter else None
    if len(history) > 1 and abs(history[-2]["objective"] - loss) <= options.tol:
        stop_reason = "tol"
    mixtures = _maximise(sums, options.prior_rows)
    return _State(mixtures=mixtures, history=history, stop_reason=stop_reason)


def _expect(
    block: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    coordinates: Coordinates,
    matrices: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Return minus the log-likelihood, and the sums of `v v'` weighted by responsibility."""
    vectors, listing = coordinates.lift(block), group_by(codes, len(matrices))
    losses, responsibilities = soft_minimum(listed_scores(vectors, *listing, matrices))
    weights, sums = weights[listing[1]], np.zeros(matrices.shape)
    add_scatter(vectors, *listing, responsibilities * weights[:, None], sums)
    return (losses * weights).sum(), sums


def _maximise(sums: np.ndarray, prior_rows: Any) -> Mixtures:
    counts = sums[..., -1, -1] + _LEAST_COUNT
    means = sums[..., :-1, -1] / counts[..., None]
    scatters = sums[..., :-1, :-1] - sums[..., :-1, -1:] * means[..., None, :]
    return Mixtures(counts, means, shrink(counts, scatters, prior_rows, np.eye(means.shape[-1])))
