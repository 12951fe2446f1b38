"""NCA's two losses of the shares p_ij, and their slopes w_ij in the exponents.

With `m_ij = 1` if voter j is one of row i's `n_i` classmates, and `p_i = sum_j m_ij p_ij`:

    contrastive      E_i = -sum_j m_ij log(p_ij) / n_i     w_ij = p_ij - m_ij / n_i
    expected errors  E_i = 1 - p_i                         w_ij = p_ij (p_i - m_ij)

Classes are only compared, so nothing grows with their number.
"""

import numpy as np

from distml.kernels.dense import decay
from distml.kernels.jit import vector_kernel
from distml.learners.metric.softmax.strips import Tile, Voters


def contrastive(tile: Tile, voters: Voters, voter_sums: np.ndarray) -> float:
    """A row with no classmate among the voters has no loss."""
    totals, _, exponents, counts = _totals(tile, voters)
    has_mates, shares = counts > 0, 1 / np.maximum(counts, 1)
    _weigh(tile, voters, voter_sums, has_mates / totals, has_mates / totals, shares)
    return float(np.sum(has_mates * np.log(totals) - exponents * shares))


def expected_errors(tile: Tile, voters: Voters, voter_sums: np.ndarray) -> float:
    """The loss of Goldberger et al., and of scikit-learn."""
    totals, own_totals, _, _ = _totals(tile, voters)
    right = own_totals / totals
    _weigh(tile, voters, voter_sums, right / totals, (right - 1) / totals, np.zeros_like(right))
    return float(np.sum(1 - right))


def _totals(tile: Tile, voters: Voters) -> np.ndarray:
    """Return each row's sum of all votes; and its classmates' of votes, of exponents and of 1."""
    sums = np.zeros((4, len(tile.codes)), tile.exponents.dtype)
    _add_votes(*tile, voters.codes, *sums)
    return sums.astype(np.float64)


def _weigh(tile: Tile, voters: Voters, voter_sums: np.ndarray, *terms: np.ndarray) -> None:
    """Terms are each row's factors for rivals' and classmates' votes, and the latter's shift."""
    dtype = tile.exponents.dtype
    # On the sphere an exponent is (cos - 1/2) / T.
    to_cosine = np.array([voters.temperature, 0.5] if voters.temperature else [0, 1], dtype)
    _votes_to_weights(*tile, voters.codes, *np.array(terms, dtype), *to_cosine, voter_sums)


@vector_kernel
def _add_votes(
    tile: np.ndarray,
    nearest: np.ndarray,
    codes: np.ndarray,
    voter_codes: np.ndarray,
    totals: np.ndarray,
    own_totals: np.ndarray,
    own_exponents: np.ndarray,
    counts: np.ndarray,
) -> None:
    zero, one = tile.dtype.type(0), tile.dtype.type(1)
    for j in range(len(tile)):
        values, code = tile[j], voter_codes[j]
        for i in range(len(values)):
            exponent = values[i] - nearest[i]
            vote, is_mate = decay(exponent), (codes[i] == code) & (exponent > -np.inf)
            totals[i] += vote
            own_totals[i] += vote if is_mate else zero
            own_exponents[i] += exponent if is_mate else zero
            counts[i] += one if is_mate else zero


@vector_kernel
def _votes_to_weights(
    tile: np.ndarray,
    nearest: np.ndarray,
    codes: np.ndarray,
    voter_codes: np.ndarray,
    rival_factors: np.ndarray,
    own_factors: np.ndarray,
    own_shifts: np.ndarray,
    slope: float,
    offset: float,
    voter_sums: np.ndarray,
) -> None:
    zero = tile.dtype.type(0)
    for j in range(len(tile)):
        values, code, total = tile[j], voter_codes[j], zero
        for i in range(len(values)):
            exponent, vote = values[i], decay(values[i] - nearest[i])
            own, rival = vote * own_factors[i] - own_shifts[i], vote * rival_factors[i]
            weight, is_other = own if codes[i] == code else rival, exponent > -np.inf
            values[i] = weight if is_other else zero
            total += weight * (slope * exponent + offset) if is_other else zero
        voter_sums[j] += total
