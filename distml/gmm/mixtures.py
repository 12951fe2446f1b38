"""Maximum-likelihood Gaussians for each class: one pass of moments, then EM for mixtures."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans
from sklearn.cluster import kmeans_plusplus
from sklearn.utils import check_random_state

from distml.engine.capacity import require_memory
from distml.engine.passes import sum_over
from distml.engine.rows import Rows
from distml.gmm.forms import add_scatter, by_class, listed_scores, soft_minimum
from distml.gmm.frame import NEGLIGIBLE_VARIANCE, Frame, affine_matrix, symmetric, whitening
from distml.optim.rounds import RoundState, run_rounds
from distml.preprocessing.moments import Moments, block_moments, merge_moments

_SEEDING_ROWS_PER_COMPONENT = 250

FEWER_COLUMNS = "reduce the columns first with PCA (--pca)"

# Keeps a component that has lost all its rows finite.
_LEAST_COUNT = 1e-10


class Mixtures(NamedTuple):
    """Gaussians in a frame's coordinates. Each array begins with (n_classes, n_components)."""

    counts: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    def forms(self) -> np.ndarray:
        """Return the matrices whose scores are minus the log of prior times density (eq. 6)."""
        roots = np.linalg.cholesky(self.covariances)
        standardize = affine_matrix(np.linalg.inv(roots), self.means)[..., :-1, :]
        forms = standardize.mT @ standardize / 2
        log_volumes = np.log(np.sqrt(2 * np.pi) * roots.diagonal(0, -2, -1)).sum(axis=-1)
        forms[..., -1, -1] += log_volumes - np.log(self.counts / self.counts.sum())
        return symmetric(forms)

    def widened(self) -> "Mixtures":
        """Draw each covariance toward the pooled one, by one row for each column."""
        scatters = self.counts[..., None, None] * self.covariances
        return self._replace(
            covariances=_shrunk_covariances(self.counts, scatters, self.means.shape[-1])
        )


class Likelihood(NamedTuple):
    """The options of a maximum-likelihood fit, as `GMMClassifier` describes them."""

    n_components: int
    random_state: Any
    prior_rows: float | str = "auto"
    max_iter: int = 200
    tol: float = 1e-3


@dataclass(frozen=True, kw_only=True)
class _State(RoundState):
    mixtures: tuple[np.ndarray, ...]


def fit_mixtures(
    rows: Rows, codes: np.ndarray, options: Likelihood, frame: Frame | None = None
) -> tuple[Frame, Mixtures, int]:
    """Return the frame, by default the rows' own, the Gaussians, and the number of steps."""
    require_model_room(int(codes.max()) + 1, options.n_components, rows.shape[1])
    flops = 2 * rows.shape[1] ** 2
    found = sum_over(rows, _class_moments, along=[codes], flops_per_row=flops, combine=_merge)
    moments = [found[code] for code in range(len(found))]
    frame = frame or whitening(moments)
    counts, means, scatters = (np.array(field)[:, None] for field in zip(*moments, strict=True))
    means, scatters = (means - frame.origin) @ frame.axes.T, frame.axes @ scatters @ frame.axes.T
    prior_rows = _prior_rows(options, counts, scatters)
    covariances = partial(_shrunk_covariances, prior_rows=prior_rows)
    single = Mixtures(counts, means, covariances(counts, scatters))
    if options.n_components == 1:
        return frame, single, 1
    start = _State(mixtures=_seeded(single, rows, codes, frame, options))
    advance = partial(_em_step, rows, codes, frame, covariances, options)
    end = run_rounds(advance, start, name="EM", identity=(rows, codes, options))
    return frame, Mixtures(*end.mixtures), len(end.history)


def own_scores(vectors: np.ndarray, codes: np.ndarray, forms: np.ndarray) -> np.ndarray:
    """Score each row under the components of its own class."""
    starts, members = by_class(codes, len(forms))
    scores = np.empty((len(vectors), forms.shape[1]), vectors.dtype)
    scores[members] = listed_scores(vectors, starts, members, forms)
    return scores


def require_model_room(n_classes: int, n_components: int, n_columns: int) -> None:
    one_copy = 8 * n_classes * n_components * n_columns**2
    what = f"a model of {n_classes * n_components:,} Gaussians over {n_columns:,} columns"
    require_memory(what, FEWER_COLUMNS, driver=4 * one_copy, task=one_copy / n_components)


def _class_moments(block: np.ndarray, codes: np.ndarray) -> dict[int, Moments]:
    starts, members = by_class(codes, codes.max() + 1)
    present = np.flatnonzero(np.diff(starts)).tolist()
    return {c: block_moments(block[members[starts[c] : starts[c + 1]]]) for c in present}


def _merge(left: dict[int, Moments], right: dict[int, Moments]) -> dict[int, Moments]:
    return left | right | {c: merge_moments(left[c], right[c]) for c in left if c in right}


def _prior_rows(options: Likelihood, counts: np.ndarray, scatters: np.ndarray) -> Any:
    if options.prior_rows != "auto":
        return options.prior_rows
    least_variances = np.linalg.eigvalsh(scatters).min(axis=-1, initial=np.inf) / counts
    can_collapse = (least_variances < NEGLIGIBLE_VARIANCE) | (options.n_components > 1)
    return np.where(can_collapse, scatters.shape[-1], 0)[..., None, None]


def _shrunk_covariances(counts: np.ndarray, scatters: np.ndarray, prior_rows: Any) -> np.ndarray:
    pooled = np.eye(scatters.shape[-1])
    return symmetric(scatters + prior_rows * pooled) / (counts[..., None, None] + prior_rows)


def _seeded(
    single: Mixtures, rows: Rows, codes: np.ndarray, frame: Frame, options: Likelihood
) -> Mixtures:
    """Place copies of each class's Gaussian at the k-means centres of a sample of its rows."""
    count, random = options.n_components, check_random_state(options.random_state)
    starts, members = by_class(codes, len(single.counts))
    most = _SEEDING_ROWS_PER_COMPONENT * count
    picks = [random.permutation(own)[:most] for own in np.split(members, starts[1:-1])]
    picked = np.sort(np.concatenate(picks))
    sample, centres = rows.select(picked).to_numpy() - frame.origin, []
    for code in range(len(picks)):
        points = sample[codes[picked] == code]
        points /= (scale := np.abs(points).max() or 1.0)  # k-means stops at an absolute gain
        seeds = kmeans_plusplus(points, min(count, len(points)), random_state=random)[0]
        centres.append(np.resize(scale * kmeans(points, seeds)[0], (count, rows.shape[1])))
    counts, _, covariances = (np.repeat(field, count, axis=1) for field in single)
    return Mixtures(counts / count, np.array(centres) @ frame.axes.T, covariances)


def _em_step(
    rows: Rows,
    codes: np.ndarray,
    frame: Frame,
    covariances: Any,
    options: Likelihood,
    state: _State,
) -> _State:
    forms = Mixtures(*state.mixtures).forms()
    flops = 4 * forms[0].size
    loss, sums = sum_over(rows, _expectations, frame, forms, along=[codes], flops_per_row=flops)
    counts = sums[..., -1, -1] + _LEAST_COUNT
    means = sums[..., :-1, -1] / counts[..., None]
    scatters = sums[..., :-1, :-1] - sums[..., :-1, -1:] * means[..., None, :]
    history = (*state.history, {"objective": float(loss) / len(rows)})
    stop_reason = "max_iter" if len(history) >= options.max_iter else None
    if len(history) > 1 and abs(history[-2]["objective"] - loss / len(rows)) <= options.tol:
        stop_reason = "tol"
    mixtures = Mixtures(counts, means, covariances(counts, scatters))
    return _State(mixtures=mixtures, history=history, stop_reason=stop_reason)


def _expectations(
    block: np.ndarray, codes: np.ndarray, frame: Frame, forms: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return minus the log-likelihood, and the sums of `v v'` weighted by responsibility."""
    vectors, listing, sums = frame.lift(block), by_class(codes, len(forms)), np.zeros(forms.shape)
    losses, shares = soft_minimum(listed_scores(vectors, *listing, forms))
    add_scatter(vectors, *listing, shares, sums)
    return losses.sum(), sums
