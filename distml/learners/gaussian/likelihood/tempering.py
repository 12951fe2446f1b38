"""How far to flatten the posteriors, which are too sure unless the classes are Gaussian.

Each of a sample of the rows is scored as if its own class had been fitted without it. That takes no
second fit, as leaving a row out changes a covariance by a matrix of rank one.
"""

from typing import Any, NamedTuple

import numpy as np

from distml.core.calibration import matched_sharpness
from distml.data.rows import Rows
from distml.data.table import Table
from distml.learners.gaussian.likelihood.gaussians import Mixtures
from distml.learners.gaussian.scores.all_pairs import Scorer
from distml.learners.gaussian.scores.classifier import scoring_leaf_rows, soft_minimum
from distml.learners.gaussian.scores.coordinates import Coordinates
from distml.learners.gaussian.weighting import Weights

# The sample is smaller where classes are many.
_FEWEST_ROWS, _MOST_ROWS, _SCORES = 256, 1024, 2**17

# A row that is all but this much of its Gaussian, in some direction, cannot be left out of it.
_LEAST_SHARE = 1e-6


class _Components(NamedTuple):
    """Each one's rows, those with its prior rows, and the score of its own mean."""

    counts: np.ndarray
    sizes: np.ndarray
    least_scores: np.ndarray


def posterior_sharpness(
    rows: Rows,
    codes: np.ndarray,
    weights: Weights,
    model: tuple[Coordinates, np.ndarray],
    gaussians: Mixtures,
    prior_rows: Any,
) -> float:
    """Return the factor, at most 1, on the scores of the matrices that `gaussians` gave."""
    coordinates, matrices = model
    count = min(max(_SCORES // len(matrices), _FEWEST_ROWS), _MOST_ROWS, len(rows))
    picked = np.sort(np.random.default_rng(0).choice(len(rows), count, replace=False))
    codes, weights = codes[picked], weights.select(picked)
    centres = np.concatenate([gaussians.means, np.ones((*gaussians.counts.shape, 1))], axis=-1)
    least_scores = np.vecdot(centres, (matrices @ centres[..., None])[..., 0])
    sizes = gaussians.counts + np.reshape(prior_rows, (-1, 1))
    table = Table(
        rows.select(picked), codes, np.ones(count) if weights.rows is None else weights.rows
    )
    scores = table.map(
        _left_out_scores,
        coordinates,
        matrices,
        _Components(gaussians.counts, sizes, least_scores),
        tail=(len(matrices),),
        dtype=float,
        leaf_rows=scoring_leaf_rows(matrices) // 4,
    ).to_numpy()
    if not (is_scored := np.isfinite(scores).all(axis=1)).any():
        return 1.0
    importance = weights.combined(codes)[is_scored]
    return matched_sharpness(-scores[is_scored], codes[is_scored], importance, most=1.0)


def _left_out_scores(
    block: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    coordinates: Coordinates,
    matrices: np.ndarray,
    components: _Components,
) -> np.ndarray:
    """Return the class scores. A row's own is infinite if its class is nothing without it."""
    scores, own = Scorer(matrices)(coordinates.lift(block)), (np.arange(len(block)), codes)
    counts, sizes, least_scores = (field[codes] for field in components)
    removed = weights[:, None] * soft_minimum(scores[own])[1]
    distances = 2 * (scores[own] - least_scores)
    with np.errstate(all="ignore"):
        count_left, size_left = 1 - removed / counts, 1 - removed / sizes
        volume_left = 1 - removed * distances / (count_left * sizes)  # the determinant lemma
        distances *= size_left / (count_left**2 * volume_left)  # Sherman and Morrison
        log_volume = np.log(volume_left) - (matrices.shape[-1] - 1) * np.log(size_left)
        left_out = least_scores + (distances + log_volume) / 2 - np.log(count_left)
        scores[own] = np.where(np.minimum(count_left, volume_left) > _LEAST_SHARE, left_out, np.inf)
        return soft_minimum(scores)[0]
