"""MEGM's loss and gradient for one block of rows.

With `z = A x`, one-hot labels `y` and voters j other than row i itself:

    p_ij   = softmax over j of -|z_i - z_j|^2
    yhat_i = sum_j p_ij y_j
    E      = sum_i |y_i - yhat_i|^2
    w_ij   = p_ij (y_i - yhat_i) . (y_j - yhat_i)
    dE/dA  = 4 A sum_ij w_ij (x_i - x_j) (x_i - x_j)'

Each row of w sums to zero, so the last sum needs only `w X` and the sums of w's columns.
"""

import numpy as np

from distml.jit import vector_kernel
from distml.tiles.dense import distance_tiles, exponentiate, pack


def vote_error(
    block: np.ndarray,
    codes: np.ndarray,
    seats: np.ndarray,
    voters: np.ndarray,
    class_edges: np.ndarray,
    components: np.ndarray,
    tolerance: float,
) -> tuple[float, np.ndarray]:
    """Return this block's share of E and of dE/dA.

    Voters of class c are `voters[class_edges[c] : class_edges[c + 1]]`. `seats` gives each
    row's own index among them, or -1. `tolerance` is the rounding allowed in a distance.
    """
    packed = pack(voters, components, tolerance)
    rows, voters = block - packed.origin, voters - packed.origin
    rounded_voters = voters.astype(packed.factors.dtype, copy=False)
    loss, pulls, column_sums = 0.0, np.empty_like(rows), np.zeros(len(voters))
    for strip, tile in distance_tiles(block, packed):
        _measure_from_nearest(tile, seats[strip])
        loss += _votes_to_weights(exponentiate(tile), codes[strip], class_edges, column_sums)
        pulls[strip] = tile @ rounded_voters
    scatter = (
        (voters @ components.T).T @ (voters * column_sums[:, None])
        - (rows @ components.T).T @ pulls
        - (pulls @ components.T).T @ rows
    )
    return loss, 4 * scatter


def _measure_from_nearest(tile: np.ndarray, seats: np.ndarray) -> None:
    """Silence each row's own vote, and scale the rest so that they cannot all underflow."""
    voting = np.flatnonzero(seats >= 0)
    tile[voting, seats[voting]] = -np.inf
    tile -= tile.max(axis=1, keepdims=True)


@vector_kernel
def _votes_to_weights(
    tile: np.ndarray, codes: np.ndarray, class_edges: np.ndarray, column_sums: np.ndarray
) -> float:
    """Replace votes by w, add its columns to `column_sums`, and return the rows' share of E."""
    n_classes = len(class_edges) - 1
    shares, sums = np.empty(n_classes), np.zeros(tile.shape[1], tile.dtype)
    loss = 0.0
    for i in range(len(tile)):
        for c in range(n_classes):
            shares[c] = _sum(tile[i, class_edges[c] : class_edges[c + 1]])
        total = shares.sum()
        shares /= total
        expected = 0.0  # (y_i - yhat_i) . yhat_i
        for c in range(n_classes):
            residual = (c == codes[i]) - shares[c]
            loss += residual * residual
            expected += residual * shares[c]
        for c in range(n_classes):
            first, last = class_edges[c], class_edges[c + 1]
            factor = ((c == codes[i]) - shares[c] - expected) / total
            _scale_and_add(tile[i, first:last], tile.dtype.type(factor), sums[first:last])
    column_sums += sums
    return loss


@vector_kernel
def _sum(values: np.ndarray) -> float:
    total = values.dtype.type(0)
    for index in range(len(values)):
        total += values[index]
    return total


@vector_kernel
def _scale_and_add(values: np.ndarray, factor: float, sums: np.ndarray) -> None:
    for index in range(len(values)):
        values[index] *= factor
        sums[index] += values[index]
