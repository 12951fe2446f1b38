"""Train machines on landmarks by preconditioned stochastic steps, with momentum and averaging.

Each step is one pass over the table, in which only the rows of one batch are worked on. So every
batch is spread over all the partitions, however the rows are sorted, and nothing is shuffled.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from distml.core.sampling import stratified_sample, turns
from distml.data.rows import Rows
from distml.data.table import Table
from distml.kernels.dense import Metric, kernel_between
from distml.learners.svm.landmarks.centres import landmarks_of
from distml.learners.svm.landmarks.hinge import Basis, loss_and_gradient
from distml.learners.svm.landmarks.preconditioner import SAMPLE_ROWS_PER_LANDMARK, Preconditioner
from distml.optim.rounds import RoundState, run_rounds
from distml.runtime.capacity import require_memory
from distml.runtime.products import products

# Steps are stable if a batch has a few rows for each weight. A round uses every batch.
_ROWS_PER_LANDMARK, _FEWEST_BATCH_ROWS, _STEPS_PER_ROUND = 2, 4096, 32

_STEP_SIZE, _MOMENTUM = 0.25, 0.9

# Smaller gains are lost in float32's rounding.
_LEAST_TOL = 1e-6

_LEAF_ROWS, _MOST_LEAF_VALUES = 256, 2**23


@dataclass(frozen=True, kw_only=True)
class _State(RoundState):
    """`average` is the result so far, and `objective` its value. Later steps count for more."""

    weights: np.ndarray
    velocity: np.ndarray
    average: np.ndarray
    objective: float
    n_steps: int = 0
    step_size: float = _STEP_SIZE


def train_on_landmarks(
    rows: Rows,
    codes: np.ndarray,
    row_weights: np.ndarray,
    bounds: np.ndarray,
    metric: Metric,
    n_landmarks: int,
    tol: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the landmarks, weights of shape (n_machines, n_landmarks), and the intercepts."""
    count = min(n_landmarks, len(rows))
    require_memory(
        f"a basis of {count:,} landmarks",
        "lower n_landmarks",
        driver=24 * count**2,
        task=8 * count**2,
    )
    # A lone machine knows only two sides.
    labels = codes if len(bounds) > 1 else (bounds[0] > 0).astype(np.int32)[codes]
    landmarks = landmarks_of(rows, labels, metric, n_landmarks, np.random.default_rng(seed))
    usual = row_weights.mean()
    costs, bounds = np.divide(row_weights, usual, dtype=np.float32), usual * bounds
    descent = _Descent(rows, codes, costs, bounds, Basis.of(landmarks, metric), tol, seed)
    identity = (rows, codes, costs, bounds, landmarks, metric, tol, seed)
    state = run_rounds(
        descent.advance, descent.start(), name="SVM-landmarks", identity=identity, tol=descent.tol
    )
    return landmarks, state.average[:, :-1], state.average[:, -1]


class _Descent:
    """Each machine's objective is divided by `2 n max(C)`, so a usual row costs at most 1."""

    def __init__(
        self,
        rows: Rows,
        codes: np.ndarray,
        row_costs: np.ndarray,
        bounds: np.ndarray,
        basis: Basis,
        tol: float,
        seed: int,
    ) -> None:
        self._random, self._basis = np.random.default_rng(seed), basis
        self._rows, self._codes = rows, codes
        batch_rows = max(_ROWS_PER_LANDMARK * len(basis.points.norms), _FEWEST_BATCH_ROWS)
        self._n_batches = int(np.clip(len(rows) // batch_rows, 1, _STEPS_PER_ROUND))
        batches = ((turns(codes, self._random) + codes) % self._n_batches).astype(np.int8)
        self._table, self._batch_rows = (
            Table(rows, codes, row_costs, batches),
            len(rows) / self._n_batches,
        )
        costs = np.abs(bounds).max(axis=1, keepdims=True)
        self._bounds, self._scales = bounds / costs, 2 * len(rows) * costs
        self._among = kernel_between(basis.points, basis.points)
        # A gain that is below the sampling error of a batch's mean is not worth another round.
        self.tol = max(tol, ((self._n_batches - 1) / len(rows)) ** 0.5, _LEAST_TOL)

    def start(self) -> _State:
        """Start with no weights, and intercepts that put the dearer side on the margin."""
        weights = np.zeros((len(self._bounds), len(self._among) + 1))
        weights[:, -1] = np.sign(self._bounds @ np.bincount(self._codes))
        return _resting(weights, self._objective(weights), _STEP_SIZE)

    def advance(self, last: _State) -> _State:
        """Take a round of steps. If they diverge, go back and halve their size."""
        state = last
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(_STEPS_PER_ROUND):
                state = self._step(state)
            state = replace(state, objective=self._objective(state.average))
        has_converged = abs(last.objective - state.objective) <= self.tol * last.objective
        if not state.objective <= last.objective:
            state = _resting(last.average, last.objective, last.step_size / 2)
        history = (*last.history, {"objective": state.objective, "steps": _STEPS_PER_ROUND})
        return replace(state, history=history, stop_reason="converged" if has_converged else None)

    def _step(self, state: _State) -> _State:
        """Nesterov's step, on the next batch."""
        ahead = state.weights + _MOMENTUM * state.velocity
        _, gradient = self._evaluate(ahead, state.n_steps % self._n_batches)
        step = state.step_size * self._preconditioner.times(gradient)
        velocity, weights = _MOMENTUM * state.velocity - step, ahead - step
        average = state.average + (weights - state.average) * 3 / (state.n_steps + 3)
        return replace(
            state, weights=weights, velocity=velocity, average=average, n_steps=state.n_steps + 1
        )

    def _objective(self, weights: np.ndarray) -> float:
        """Estimate the sum of the machines' objectives, always from the same batch."""
        return float(self._evaluate(weights, self._n_batches // 2)[0] @ self._scales[:, 0])

    def _evaluate(self, weights: np.ndarray, batch: int) -> tuple[np.ndarray, np.ndarray]:
        rounded = weights.astype(self._among.dtype)
        leaf_rows = min(_LEAF_ROWS * self._n_batches, _MOST_LEAF_VALUES // self._rows.shape[1])
        losses, gradient = self._table.reduce(
            loss_and_gradient, batch, self._basis, self._bounds, rounded, leaf_rows=leaf_rows
        )
        pulls = products(self._among, rounded[:, :-1].T).T / self._scales
        gradient = gradient / self._batch_rows
        gradient[:, :-1] += pulls
        return losses / self._batch_rows + np.vecdot(pulls, weights[:, :-1]) / 2, gradient

    @cached_property
    def _preconditioner(self) -> Preconditioner:
        size = max(SAMPLE_ROWS_PER_LANDMARK * len(self._among), _FEWEST_BATCH_ROWS)
        sample = self._rows.select(stratified_sample(self._codes, size, self._random)).cached()
        return Preconditioner.of(sample, self._basis, self._among / float(self._scales.min()))


def _resting(weights: np.ndarray, objective: float, step_size: float) -> _State:
    return _State(
        weights=weights,
        velocity=np.zeros_like(weights),
        average=weights,
        objective=objective,
        step_size=step_size,
    )
