"""MEGM's loss of the shares p_ij, and its slopes w_ij in the exponents.

With one-hot labels y:

    yhat_i = sum_j p_ij y_j
    E      = sum_i |y_i - yhat_i|^2
    w_ij   = -2 p_ij (y_i - yhat_i) . (y_j - yhat_i)
"""

import numpy as np

from distml.kernels.dense import decay
from distml.kernels.jit import kernel, vector_kernel
from distml.learners.metric.softmax.strips import Tile, Voters, tiles


def squared_error(tile: Tile, voters: Voters, voter_sums: np.ndarray) -> float:
    """Return a tile's E, and turn its exponents into w."""
    votes, nearest, codes = tile
    totals = _vote(votes, nearest, voters.codes, 1.0, True)
    error = _error(totals, codes)
    _votes_to_weights(votes, totals, voters.codes, voter_sums)
    return error


def vote_errors(
    block: np.ndarray,
    codes: np.ndarray,
    groups: np.ndarray,
    positions: np.ndarray,
    voters: Voters,
    scales: np.ndarray,
) -> np.ndarray:
    """Return this block's share of E, with the squared distances multiplied by each scale."""
    errors = np.zeros(len(scales))
    for _, tile in tiles(voters.place(block, positions)[1], codes, groups, voters):
        for index, scale in enumerate(scales):
            totals = _vote(tile.exponents, tile.nearest, voters.codes, scale, False)
            errors[index] += _error(totals, tile.codes)
    return errors


@kernel
def _error(totals: np.ndarray, codes: np.ndarray) -> float:
    """Return some rows' E, and replace each total by the factor that turns its votes into w."""
    error = 0.0
    for i in range(len(codes)):
        total = expected = 0.0
        for c in range(len(totals)):
            total += totals[c, i]
        scale = 1 / total
        for c in range(len(totals)):
            share = totals[c, i] * scale
            residual = (c == codes[i]) - share
            expected += residual * share
            error += residual * residual
        for c in range(len(totals)):
            totals[c, i] = 2 * scale * (expected - ((c == codes[i]) - totals[c, i] * scale))
    return error


@vector_kernel
def _vote(
    tile: np.ndarray, nearest: np.ndarray, codes: np.ndarray, scale: float, keep: bool
) -> np.ndarray:
    """Return each class's total vote on each row, and if `keep` leave the votes in the tile.

    The nearest voter has a vote of 1, so that not all can underflow.
    """
    factor = tile.dtype.type(scale)
    totals = np.zeros((codes.max() + 1, tile.shape[1]), tile.dtype)
    for j in range(len(tile)):
        values, own_totals = tile[j], totals[codes[j]]
        for i in range(len(values)):
            vote = decay(factor * (values[i] - nearest[i]))
            own_totals[i] += vote
            if keep:
                values[i] = vote
    return totals


@vector_kernel
def _votes_to_weights(
    tile: np.ndarray, factors: np.ndarray, codes: np.ndarray, voter_sums: np.ndarray
) -> None:
    for j in range(len(tile)):
        votes, own_factors, total = tile[j], factors[codes[j]], tile.dtype.type(0)
        for i in range(len(votes)):
            votes[i] *= own_factors[i]
            total += votes[i]
        voter_sums[j] += total
