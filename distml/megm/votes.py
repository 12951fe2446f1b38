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

from distml.jit import vector_kernel
from distml.tiles.dense import Points, decay

# A tile aims for the cache, but vector lanes and GEMM need some width to reach their speed.
_CACHED_VALUES, _MOST_VALUES = 2**17, 2**23
_NARROWEST, _AMPLE_WIDTH = 64, 512


class Voters(NamedTuple):
    """The voters' x from `origin`, their classes, A and their points, all in one precision."""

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
        return cls(rows, origin, codes, components, Points.at(rows @ components.T))

    def place(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return other rows' x from the origin, and their points' coordinates."""
        rows = (block - self.origin).astype(self.rows.dtype, copy=False)
        return rows, Points.at(rows @ self.components.T).coordinates


def vote_error(block: np.ndarray, codes: np.ndarray, seats: np.ndarray, voters: Voters) -> float:
    """Return this block's share of E. `seats` has each row's index among the voters, or -1."""
    strips = _votes(voters.place(block)[1], seats, voters)
    return sum(_error(totals, codes[strip])[0] for strip, _, totals in strips)


def vote_slopes(
    block: np.ndarray, codes: np.ndarray, seats: np.ndarray, voters: Voters
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return this block's share of E, and of the two sums that `gradient` needs."""
    rows, coordinates = voters.place(block)
    loss, pulls, voter_sums = 0.0, np.empty_like(rows), np.zeros(len(voters.rows))
    for strip, tile, totals in _votes(coordinates, seats, voters):
        error, factors = _error(totals, codes[strip])
        _votes_to_weights(tile, factors.astype(tile.dtype), voters.codes, voter_sums)
        np.matmul(tile.T, voters.rows, out=pulls[strip])
        loss += error
    crossed = coordinates.T @ pulls + Points.at(pulls @ voters.components.T).coordinates.T @ rows
    return loss, voter_sums, crossed


def gradient(voters: Voters, voter_sums: np.ndarray, crossed: np.ndarray) -> np.ndarray:
    """Return dE/dA from `sum_i w_ij` and `sum_ij w_ij (z_i x_j' + z_j x_i')`."""
    weighted = voters.points.coordinates * voter_sums.astype(voters.rows.dtype)[:, None]
    return 4 / 2**0.5 * np.subtract(weighted.T @ voters.rows, crossed, dtype=np.float64)


def _votes(
    coordinates: np.ndarray, seats: np.ndarray, voters: Voters
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Yield strips of rows, the votes on them in one buffer, and each class's total of those."""
    n_voters, n_columns = voters.rows.shape
    wanted = max(_CACHED_VALUES // n_voters, min(2 * n_columns, _AMPLE_WIDTH))
    width = max(1, min(-(-wanted // _NARROWEST) * _NARROWEST, _MOST_VALUES // n_voters))
    buffer = np.empty(n_voters * min(width, len(seats)), coordinates.dtype)
    for start in range(0, len(seats), width):
        strip = slice(start, start + width)
        tile = buffer[: n_voters * len(seats[strip])].reshape(n_voters, -1)
        np.matmul(voters.points.coordinates, coordinates[strip].T, out=tile)
        yield strip, tile, _products_to_votes(tile, voters.points.norms, voters.codes, seats[strip])


def _error(totals: np.ndarray, codes: np.ndarray) -> tuple[float, np.ndarray]:
    """Return some rows' E, and for each class and row the factor that turns a vote into w."""
    total = totals.sum(axis=0, dtype=np.float64)
    shares = totals / total
    residuals = -shares
    residuals[codes, np.arange(len(codes))] += 1
    expected = np.einsum("ci,ci->i", residuals, shares)
    return float(np.vdot(residuals, residuals)), (residuals - expected) / total


@vector_kernel
def _products_to_votes(
    tile: np.ndarray, norms: np.ndarray, codes: np.ndarray, seats: np.ndarray
) -> np.ndarray:
    """Weigh each voter against a row's nearest, so that the votes cannot all underflow."""
    for i, seat in enumerate(seats):
        if seat >= 0:
            tile[seat, i] = -np.inf
    nearest = np.full(len(seats), -np.inf, tile.dtype)
    for j in range(len(tile)):
        products, norm = tile[j], norms[j]
        for i in range(len(seats)):
            nearest[i] = max(nearest[i], products[i] - norm)
    totals = np.zeros((codes.max() + 1, len(seats)), tile.dtype)
    for j in range(len(tile)):
        votes, norm, own_totals = tile[j], norms[j], totals[codes[j]]
        for i in range(len(seats)):
            votes[i] = vote = decay(votes[i] - norm - nearest[i])
            own_totals[i] += vote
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
