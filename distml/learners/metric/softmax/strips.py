"""A loss of the softmax over voters, and its gradient, for one block of rows.

With `z = A x`, and voters j outside row i's group, which by default is the row alone:

    s_ij  = -|z_i - z_j|^2
    p_ij  = softmax over j of s_ij
    w_ij  = dE/ds_ij, which is all that a loss E has to supply
    dE/dA = -2 sum_ij w_ij (z_i - z_j) (x_i - x_j)'

Each row of w sums to zero, so the last sum needs only `w X` and each voter's sum of w. A tile has
a row for each voter, so that its loops run along the rows being voted on, whatever the classes.

For `s_ij = cos(z_i, z_j) / T`, each x is first scaled to put its z on a sphere. The gradient is
then the same, less each point's part along its own radius.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from distml.kernels.dense import Points, embed
from distml.kernels.jit import vector_kernel

# A tile aims for the cache, but vector lanes and GEMM need some width to reach their speed.
_CACHED_VALUES, _MOST_VALUES = 2**17, 2**23
_NARROWEST, _AMPLE_WIDTH = 64, 512


class Voters(NamedTuple):
    """The voters' x from `origin`, their classes and groups, A and their points.

    A diagonal A may be given as a vector. With a temperature T, rows are compared by their cosine.
    """

    rows: np.ndarray
    origin: np.ndarray
    codes: np.ndarray
    groups: np.ndarray
    components: np.ndarray
    points: Points
    temperature: float | None

    @classmethod
    def under(
        cls,
        components: np.ndarray,
        rows: np.ndarray,
        origin: np.ndarray,
        codes: np.ndarray,
        groups: np.ndarray,
        temperature: float | None = None,
        embedding: Callable[[np.ndarray, np.ndarray], np.ndarray] = embed,
    ) -> "Voters":
        components = components.astype(rows.dtype, copy=False)
        rows, points = _placed(rows, embedding(rows, components), temperature)
        return cls(rows, origin, codes, groups, components, points, temperature)

    def place(self, block: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a block's x and coordinates. `positions` has each row's as a voter, or -1."""
        if positions.min() >= 0:
            return self.rows[positions], self.points.coordinates[positions]
        rows = (block - self.origin).astype(self.rows.dtype, copy=False)
        rows, points = _placed(rows, embed(rows, self.components), self.temperature)
        return rows, points.coordinates

    def outer(self, z: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return `sum_i z_i x_i'`, in the shape of A."""
        return z.T @ x if self.components.ndim == 2 else np.einsum("ij,ij->j", z, x)


class Tile(NamedTuple):
    """Each s_ij but for a term in i alone, with -inf in a row's group; and each row's highest."""

    exponents: np.ndarray
    nearest: np.ndarray
    codes: np.ndarray


# Returns a tile's loss, turns its exponents into w, and adds to each voter's sum: of `w_ij`, or
# with a temperature of `w_ij cos(z_i, z_j)`.
Loss = Callable[[Tile, Voters, np.ndarray], float]


def slopes(
    block: np.ndarray,
    codes: np.ndarray,
    groups: np.ndarray,
    positions: np.ndarray,
    voters: Voters,
    loss: Loss,
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return this block's share of E, and of the two sums that `gradient` needs."""
    rows, coordinates = voters.place(block, positions)
    total, pulls, voter_sums = 0.0, np.empty_like(rows), np.zeros(len(voters.rows))
    for strip, tile in tiles(coordinates, codes, groups, voters):
        total += loss(tile, voters, voter_sums)
        np.matmul(tile.exponents.T, voters.rows, out=pulls[strip])
    pulled = 2**0.5 * embed(pulls, voters.components)
    if voters.temperature:
        pulled -= voters.temperature * np.vecdot(pulled, coordinates)[:, None] * coordinates
    return total, voter_sums, voters.outer(coordinates, pulls) + voters.outer(pulled, rows)


def gradient(voters: Voters, voter_sums: np.ndarray, crossed: np.ndarray) -> np.ndarray:
    """Return dE/dA from the voters' sums and `sum_ij w_ij (z_i x_j' + z_j x_i')`."""
    weighted = voters.points.coordinates * voter_sums.astype(voters.rows.dtype)[:, None]
    slope = np.subtract(crossed, voters.outer(weighted, voters.rows), dtype=np.float64)
    slope *= 2**0.5  # a point's coordinates are sqrt(2) z
    return slope


def tiles(
    coordinates: np.ndarray, codes: np.ndarray, groups: np.ndarray, voters: Voters
) -> Iterator[tuple[slice, Tile]]:
    """Yield strips of rows and their tiles, each in the same buffer."""
    n_voters, n_columns = voters.rows.shape
    wanted = max(_CACHED_VALUES // n_voters, min(2 * n_columns, _AMPLE_WIDTH))
    width = max(1, min(-(-wanted // _NARROWEST) * _NARROWEST, _MOST_VALUES // n_voters))
    buffer = np.empty(n_voters * min(width, len(coordinates)), coordinates.dtype)
    for start in range(0, len(coordinates), width):
        strip = slice(start, start + width)
        products = buffer[: n_voters * len(codes[strip])].reshape(n_voters, -1)
        np.matmul(voters.points.coordinates, coordinates[strip].T, out=products)
        nearest = np.full(products.shape[1], -np.inf, products.dtype)
        _exponents(products, voters.points.norms, voters.groups, groups[strip], nearest)
        yield strip, Tile(products, nearest, codes[strip])


def _placed(
    rows: np.ndarray, embedded: np.ndarray, temperature: float | None
) -> tuple[np.ndarray, Points]:
    points = Points.at(embedded)
    if temperature is None:
        return rows, points
    norms = np.full_like(points.norms, 1 / (2 * temperature))
    factors = np.sqrt(norms / np.where(points.norms > 0, points.norms, np.inf))[:, None]
    return rows * factors, Points(points.coordinates * factors, norms)


@vector_kernel
def _exponents(
    tile: np.ndarray,
    norms: np.ndarray,
    voter_groups: np.ndarray,
    groups: np.ndarray,
    nearest: np.ndarray,
) -> None:
    """Turn products into `|z_i|^2 - |z_i - z_j|^2`, and find each row's nearest voter's."""
    excluded = tile.dtype.type(-np.inf)
    for j in range(len(tile)):
        exponents, norm, group = tile[j], norms[j], voter_groups[j]
        for i in range(len(groups)):
            exponents[i] = excluded if groups[i] == group else exponents[i] - norm
            nearest[i] = max(nearest[i], exponents[i])
