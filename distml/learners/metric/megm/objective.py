"""MEGM's objective: the leave-one-out error summed over all rows, and the pull to the start."""

import numpy as np

from distml.data.rows import Rows
from distml.kernels.dense import typical_squared_distance
from distml.learners.metric.megm.votes import squared_error, vote_errors
from distml.learners.metric.softmax.leave_one_out import LeaveOneOut
from distml.optim.lbfgs import Objective

# E's usual curvature in one parameter, for each row a column. It only guides the solver.
_CURVATURE = 0.1


class VoteError(LeaveOneOut):
    """The error E of a vote among the rows at the increasing indices `voting`."""

    def __init__(
        self, rows: Rows, codes: np.ndarray, voting: np.ndarray, groups: np.ndarray | None = None
    ) -> None:
        super().__init__(rows, codes, voting, squared_error, groups=groups)

    def error(self, components: np.ndarray) -> float:
        """Return E alone, in float64."""
        return float(self.sum(vote_errors, self.under(components, True), np.ones(1))[0])

    def best_multiple(self, components: np.ndarray) -> np.ndarray:
        """Scale a map to the least error, over mean squared distances from 1 to 128."""
        largest = components * np.sqrt(128 / typical_squared_distance(self.voters, components))
        scales = 2.0 ** np.arange(-7, 1)
        errors = self.sum(vote_errors, self.under(largest, False), scales)
        return largest * np.sqrt(scales[errors.argmin()])


class Deformation:
    """A map as a change to `start`: row a is `b_a start_a + |start_a| N_a`, or if diagonal N = 0.

    The penalty is `alpha (|b - 1|^2 + 4 d |N|^2) / 2 + sparsity (|b|^2 + 4 d |N|^2)` for d columns.
    Mixing columns has d times the freedom of stretching them, so it costs more. The solver's
    parameters are `[b, N]`, with N in a unit that evens out the curvature.

    A diagonal `start` that stays so may be a vector, and then so are all maps.
    """

    def __init__(
        self, start: np.ndarray, diagonal: bool, alpha: float, sparsity: float, n_rows: int
    ) -> None:
        self.start, self._alpha, self._sparsity = start, alpha, sparsity
        self._rows = start.reshape(len(start), -1)
        n_columns, stiffness = start.shape[-1], alpha + 2 * sparsity
        self._n_mixed = 0 if diagonal else n_columns
        self._lengths = np.linalg.norm(self._rows, axis=1, keepdims=True)
        curvature = _CURVATURE * n_rows / n_columns
        self._unit = np.sqrt((stiffness + curvature) / (4 * n_columns * stiffness + curvature))
        self._mixing_stiffness = 4 * n_columns * stiffness * self._unit**2

    def components(self, parameters: np.ndarray) -> np.ndarray:
        """Return the map that parameters stand for."""
        components = parameters[:, :1] * self._rows
        if self._n_mixed:
            components += self._unit * self._lengths * parameters[:, 1:]
        return components.reshape(self.start.shape)

    def parameters(self, components: np.ndarray) -> np.ndarray:
        """Return parameters for the map that is nearest to some components."""
        components = components.reshape(self._rows.shape)
        lengths = np.where(self._lengths > 0, self._lengths, 1)
        stretch = np.vecdot(components, self._rows)[:, None] / lengths**2
        mixing = (components - stretch * self._rows)[:, : self._n_mixed] / (self._unit * lengths)
        return np.hstack([stretch, mixing])

    def random_parameters(self, seed: int) -> np.ndarray:
        """Return a start whose rows have other lengths and, unless diagonal, other directions."""
        noise = np.random.default_rng(seed).normal(size=(len(self.start), 1 + self._n_mixed))
        mixing = noise[:, 1:] / (self._unit * np.sqrt(self.start.shape[-1]))
        return np.hstack([np.exp(noise[:, :1] / 2), mixing])

    def objective(self, error: Objective, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the penalised `error` of the map, and its gradient in the parameters."""
        loss, slope = error(self.components(parameters))
        slope = slope.reshape(self._rows.shape)
        stretch, mixing = parameters[:, 0], parameters[:, 1:]
        loss += self._alpha / 2 * np.square(stretch - 1).sum() + self._sparsity * stretch @ stretch
        loss += self._mixing_stiffness / 2 * np.vecdot(mixing, mixing).sum()
        gradient = self._mixing_stiffness * parameters
        gradient[:, 0] = self._alpha * (stretch - 1) + 2 * self._sparsity * stretch
        gradient[:, 0] += np.vecdot(slope, self._rows)
        gradient[:, 1:] += self._unit * self._lengths * slope[:, : self._n_mixed]
        return float(loss), gradient
