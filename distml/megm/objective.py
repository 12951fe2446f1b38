"""MEGM's objective: the leave-one-out error summed over all rows, and the pull to the start."""

from collections.abc import Callable
from typing import Any

import numpy as np

from distml.engine.passes import sum_over
from distml.engine.rows import Rows
from distml.megm.votes import Voters, gradient, vote_error, vote_slopes
from distml.optim.lbfgs import Objective
from distml.tiles.dense import MOST_FLOPS_PER_ROW, central_point, kernel_flops

# Squared distances that are off by this much change no vote by more than 0.1%.
_TRAINING_TOLERANCE = 1e-3

# E's usual curvature in one parameter, for each row a column. It only guides the solver.
_CURVATURE = 0.1


class LeaveOneOut:
    """The error E of a vote among the rows at the increasing indices `voting`."""

    def __init__(self, rows: Rows, codes: np.ndarray, voting: np.ndarray) -> None:
        voters = rows.select(voting).to_numpy()
        self._origin = central_point(voters)
        self._voters = voters - self._origin
        self._rounded_voters = self._voters.astype(np.float32)
        self._rows, self._codes, self._voter_codes = rows, codes, codes[voting]
        self._seats = np.full(len(rows), -1, np.int32)
        self._seats[voting] = np.arange(len(voting))

    def __call__(self, components: np.ndarray, precise: bool = False) -> tuple[float, np.ndarray]:
        """Return E and dE/dA. Unless `precise`, tiles may be float32."""
        voters = self._under(components, precise)
        loss, *sums = self._sum(vote_slopes, voters)
        return float(loss), gradient(voters, *sums)

    def error(self, components: np.ndarray, precise: bool = False) -> float:
        """Return E alone."""
        return float(self._sum(vote_error, self._under(components, precise)))

    def best_multiple(self, components: np.ndarray) -> np.ndarray:
        """Scale a map to the least error, over mean squared distances from 1 to 128."""
        unit = components / np.sqrt(typical_squared_distance(self._voters @ components.T))
        return min((unit * 2 ** (power / 2) for power in range(8)), key=self.error)

    def _under(self, components: np.ndarray, precise: bool) -> Voters:
        if not precise:
            with np.errstate(over="ignore", invalid="ignore"):  # which fail the test below
                rough = Voters.under(
                    components, self._rounded_voters, self._origin, self._voter_codes
                )
            if rough.points.float32_error() < _TRAINING_TOLERANCE:
                return rough
        return Voters.under(components, self._voters, self._origin, self._voter_codes)

    def _sum(self, function: Callable[..., Any], voters: Voters) -> Any:
        (n_voters, n_columns), n_values = voters.rows.shape, voters.components.size
        flops = 2 * kernel_flops(n_voters, n_columns) + 8 * n_values
        return sum_over(
            self._rows,
            function,
            voters,
            along=[self._codes, self._seats],
            flops_per_row=min(flops, MOST_FLOPS_PER_ROW),
            term_bytes=8 * n_values,
        )


def typical_squared_distance(points: np.ndarray) -> float:
    """Return the mean squared distance between points, but for any that lie far off, or else 1."""
    spreads = np.square(points - central_point(points)).sum(axis=1)
    is_near = spreads <= 100 * (np.quantile(spreads, 0.95) or spreads.max())
    return 2 * float(points[is_near].var(axis=0, dtype=np.float64).sum()) or 1.0


class Deformation:
    """A map as a change to `start`: row a is `b_a start_a + |start_a| N_a`, or if diagonal N = 0.

    The penalty is `alpha (|b - 1|^2 + 4 d |N|^2) / 2 + sparsity (|b|^2 + 4 d |N|^2)` for d columns.
    Mixing columns has d times the freedom of stretching them, so it costs more. The solver's
    parameters are `[b, N]` in units that even out the curvature.
    """

    def __init__(
        self, start: np.ndarray, diagonal: bool, alpha: float, sparsity: float, n_rows: int
    ) -> None:
        self.start, self._alpha, self._sparsity = start, alpha, sparsity
        n_columns = start.shape[1]
        self._lengths = np.linalg.norm(start, axis=1, keepdims=True)
        self._is_stretch = np.arange(1 if diagonal else 1 + n_columns) == 0
        self._prices = np.where(self._is_stretch, 1, 4 * n_columns)
        curvatures = (alpha + 2 * sparsity) * self._prices + _CURVATURE * n_rows / n_columns
        self._units = np.sqrt(curvatures[0] / curvatures)

    def components(self, parameters: np.ndarray) -> np.ndarray:
        """Return the map that parameters stand for."""
        stretch, mixing = np.hsplit(parameters * self._units, [1])
        return stretch * self.start + (self._lengths * mixing if mixing.size else 0)

    def parameters(self, components: np.ndarray) -> np.ndarray:
        """Return parameters for the map that is nearest to some components."""
        lengths = np.where(self._lengths > 0, self._lengths, 1)
        stretch = (components * self.start).sum(axis=1, keepdims=True) / lengths**2
        return self._joined(stretch, (components - stretch * self.start) / lengths) / self._units

    def random_parameters(self, seed: int) -> np.ndarray:
        """Return a start whose rows have other lengths and, unless diagonal, other directions."""
        noise = np.random.default_rng(seed).normal(size=(len(self.start), len(self._units)))
        mixing = noise[:, 1:] / np.sqrt(self.start.shape[1])
        return np.hstack([np.exp(noise[:, :1] / 2), mixing]) / self._units

    def objective(self, error: Objective, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalised `error` of the map, and its gradient in the parameters."""
        loss, slope = error(self.components(parameters))
        gradient = self._joined((slope * self.start).sum(1, keepdims=True), slope * self._lengths)
        values = parameters * self._units
        changes = values - self._is_stretch
        loss += (self._prices * (self._alpha / 2 * changes**2 + self._sparsity * values**2)).sum()
        gradient += self._prices * (self._alpha * changes + 2 * self._sparsity * values)
        return float(loss), gradient * self._units

    def _joined(self, stretch: np.ndarray, mixing: np.ndarray) -> np.ndarray:
        return np.hstack([stretch, mixing[:, : len(self._units) - 1]])
