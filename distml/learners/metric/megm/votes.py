"""MEGM's loss and gradient for one block of rows.

With `z = A x`, one-hot labels `y` and voters j other than row i itself:

    p_ij   = softmax over j of -|z_i - z_j|^2
    yhat_i = sum_j p_ij y_j
    E      = sum_i |y_i - yhat_i|^2
    w_ij   = p_ij (y_i - yhat_i) . (y_j - yhat_i)
    dE/dA  = 4 sum_ij w_ij (z_i - z_j) (x_i - x_j)'

Each row of w sums to zero, so the last sum needs only `w X` and each voter's sum of w. A tile has
a row for each voter, so that its loops run along the rows being voted on, whatever the classes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from distml.kernels.dense import Points, decay, embed
from distml.kernels.jit import vector_kernel

# A tile aims for the cache, but vector lanes and GEMM need some width to reach their speed.
_CACHED_VALUES, _MOST_VALUES = 2**17, 2**23
_NARROWEST, _AMPLE_WIDTH = 64, 512


class Voters(NamedTuple):
    """The voters' x from `origin`, their classes, A and their points, all in one precision.

    A diagonal A may be given as a vector.
    """

    rows: np.ndarray
    origin: np.ndarray
    codes: np.ndarray
    components: np.ndarray
    points: Points

    @classmethod
    def under(
        cls, components: np.ndarray, rows: np.ndarray, origin: np.ndarray, codes: np.ndarray
    ) -> "Voters":
        components = components.astype(rows.dtype, copy=False)
        return cls(rows, origin, codes, components, Points.at(embed(rows, components)))

    def coordinates_of(self, block: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return those of a block's points. `positions` has each row's index as a voter, or -1."""
        if positions.min() >= 0:
            return self.points.coordinates[positions]
        return Points.at(embed(self.centred(block), self.components)).coordinates

    def centred(self, block: np.ndarray) -> np.ndarray:
        return (block - self.origin).astype(self.rows.dtype, copy=False)

    def outer(self, z: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return `sum_i z_i x_i'`, in the shape of A."""
        return z.T @ x if self.components.ndim == 2 else np.einsum("ij,ij->j", z, x)


def vote_errors(
    block: np.ndarray, codes: np.ndarray, positions: np.ndarray, voters: Voters, scales: np.ndarray
) -> np.ndarray:
    """Return this block's share of E, with the squared distances multiplied by each scale."""
    errors, norms = np.zeros(len(scales)), voters.points.norms
    for strip, tile in _tiles(voters.coordinates_of(block, positions), voters):
        nearest = _exponents(tile, norms, positions[strip])
        for index, scale in enumerate(scales):
            totals = _vote(tile, nearest, voters.codes, scale, False)
            errors[index] += _error(totals, codes[strip])[0]
    return errors


def vote_slopes(
    block: np.ndarray, codes: np.ndarray, positions: np.ndarray, voters: Voters
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return this block's share of E, and of the two sums that `gradient` needs."""
    rows, coordinates = voters.centred(block), voters.coordinates_of(block, positions)
    loss, pulls, voter_sums = 0.0, np.empty_like(rows), np.zeros(len(voters.rows))
    for strip, tile in _tiles(coordinates, voters):
        nearest = _exponents(tile, voters.points.norms, positions[strip])
        error, factors = _error(_vote(tile, nearest, voters.codes, 1.0, True), codes[strip])
        _votes_to_weights(tile, factors.astype(tile.dtype), voters.codes, voter_sums)
        np.matmul(tile.T, voters.rows, out=pulls[strip])
        loss += error
    pulled = Points.at(embed(pulls, voters.components)).coordinates
    return loss, voter_sums, voters.outer(coordinates, pulls) + voters.outer(pulled, rows)


def gradient(voters: Voters, voter_sums: np.ndarray, crossed: np.ndarray) -> np.ndarray:
    """Return dE/dA from `sum_i w_ij` and `sum_ij w_ij (z_i x_j' + z_j x_i')`."""
    weighted = voters.points.coordinates * voter_sums.astype(voters.rows.dtype)[:, None]
    slope = np.subtract(voters.outer(weighted, voters.rows), crossed, dtype=np.float64)
    slope *= 4 / 2**0.5  # a point's coordinates are sqrt(2) z
    return slope


def _tiles(coordinates: np.ndarray, voters: Voters) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield strips of rows, and their products with the voters, each in the same buffer."""
    n_voters, n_columns = voters.rows.shape
    wanted = max(_CACHED_VALUES // n_voters, min(2 * n_columns, _AMPLE_WIDTH))
    width = max(1, min(-(-wanted // _NARROWEST) * _NARROWEST, _MOST_VALUES // n_voters))
    buffer = np.empty(n_voters * min(width, len(coordinates)), coordinates.dtype)
    for start in range(0, len(coordinates), width):
        strip = coordinates[start : start + width]
        tile = buffer[: n_voters * len(strip)].reshape(n_voters, -1)
        yield slice(start, start + width), np.matmul(voters.points.coordinates, strip.T, out=tile)


def _error(totals: np.ndarray, codes: np.ndarray) -> tuple[float, np.ndarray]:
    """Return some rows' E, and for each class and row the factor that turns a vote into w."""
    total = totals.sum(axis=0, dtype=np.float64)
    shares = totals / total
    residuals = -shares
    residuals[codes, np.arange(len(codes))] += 1
    expected = np.einsum("ci,ci->i", residuals, shares)
    return float(np.vdot(residuals, residuals)), (residuals - expected) / total


@vector_kernel
def _exponents(tile: np.ndarray, norms: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Turn products into `|z_i|^2 - |z_i - z_j|^2`, and return each row's nearest voter's."""
    for i, position in enumerate(positions):
        if position >= 0:
            tile[position, i] = -np.inf
    nearest = np.full(len(positions), -np.inf, tile.dtype)
    for j in range(len(tile)):
        exponents, norm = tile[j], norms[j]
        for i in range(len(positions)):
            exponents[i] -= norm
            nearest[i] = max(nearest[i], exponents[i])
    return nearest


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
