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
from distml.learners.svm.landmarks.hinge import EVERY_BATCH, Basis, loss_and_gradient
from distml.learners.svm.landmarks.preconditioner import SAMPLE_ROWS_PER_LANDMARK, Preconditioner
from distml.optim.rounds import RoundState, run_rounds
from distml.runtime.capacity import require_memory
from distml.runtime.products import products

# Steps are stable if a batch has a few rows for each weight. A round uses every batch.
_ROWS_PER_LANDMARK, _FEWEST_BATCH_ROWS, _STEPS_PER_ROUND = 2, 4096, 32

# A row with this many times the mean weight would upset the one batch or sample that had it.
_HEAVY = 32

_STEP_SIZE, _MOMENTUM = 0.25, 0.9

# Steps are too long if they end, on average, this many times as high as their average does.
_MOST_NOISE, _LEAST_STEP_SIZE = 1.5, 1e-3

# With many rows a round is dear, and errors stop falling long before the objective does.
_BATCH_TOLERANCE = 20

# With ample rows, two rounds of more and smaller steps do the work of three.
_AMPLE_STEPS, _AMPLE_TOLERANCE = 48, 50

# Smaller gains are lost in float32's rounding.
_LEAST_TOL = 1e-6

# A leaf's gradient is as large as the weights, and adding it costs as much as tens of rows do.
_FEWEST_LEAF_ROWS, _WANTED_LEAVES, _MOST_LEAF_VALUES = 256, 32, 2**23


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
    order: np.ndarray,
    bounds: np.ndarray,
    metric: Metric,
    n_landmarks: int,
    tol: float,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the landmarks, weights of shape (n_machines, n_landmarks), and the intercepts.

    Rows are drawn from the list `order`, so where they are stored changes only roundings.
    """
    count = min(n_landmarks, len(rows))
    require_memory(
        f"a basis of {count:,} landmarks",
        "lower n_landmarks",
        driver=24 * count**2,
        task=8 * count**2,
    )
    # A lone machine knows only two sides.
    labels = codes if len(bounds) > 1 else (bounds[0] > 0).astype(np.int32)[codes]
    landmarks = landmarks_of(rows, labels, order, metric, n_landmarks, np.random.default_rng(seed))
    usual = row_weights.mean()
    costs, bounds = np.divide(row_weights, usual, dtype=np.float32), usual * bounds
    descent = _Descent(rows, codes, costs, order, bounds, Basis.of(landmarks, metric), tol, seed)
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
        order: np.ndarray,
        bounds: np.ndarray,
        basis: Basis,
        tol: float,
        seed: int,
    ) -> None:
        self._random, self._basis = np.random.default_rng(seed), basis
        self._rows, self._codes, self._costs, self._order = rows, codes, row_costs, order
        batch_rows = max(_ROWS_PER_LANDMARK * len(basis.points.norms), _FEWEST_BATCH_ROWS)
        self._n_batches, self._round_steps, tolerance = _schedule(len(rows) // batch_rows)
        self._table = Table(rows, codes, *self._batches())
        self._batch_rows = len(rows) / self._n_batches
        costs = np.abs(bounds).max(axis=1, keepdims=True)
        self._bounds, self._scales = bounds / costs, 2 * len(rows) * costs
        self._among = kernel_between(basis.points, basis.points)
        leaf_rows = max(_FEWEST_LEAF_ROWS * self._n_batches, len(rows) // _WANTED_LEAVES)
        self._leaf_rows = min(leaf_rows, _MOST_LEAF_VALUES // rows.shape[1])
        self.tol = max(tol * tolerance, _LEAST_TOL)

    def _batches(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's cost in a batch, and its batch. All of them share a heavy row."""
        codes, batches = self._codes[self._order], np.empty(len(self._codes), np.int8)
        batches[self._order] = (turns(codes, self._random) + codes) % self._n_batches
        is_heavy = self._costs > _HEAVY
        batches[is_heavy] = EVERY_BATCH
        return np.where(is_heavy, self._costs / self._n_batches, self._costs), batches

    def start(self) -> _State:
        """Start with no weights, and intercepts that put the dearer side on the margin."""
        weights = np.zeros((len(self._bounds), len(self._among) + 1))
        weights[:, -1] = np.sign(self._bounds @ np.bincount(self._codes, self._costs))
        return _resting(weights, self._objective(weights), _STEP_SIZE)

    def advance(self, last: _State) -> _State:
        """Take a round of steps. If they were too long, halve them and start a new average."""
        state, objectives = last, []
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(self._round_steps):
                state, objective = self._step(state)
                objectives.append(objective)
            state = replace(state, objective=self._objective(state.average))
        is_steady = np.mean(objectives[-self._round_steps // 4 :]) <= _MOST_NOISE * state.objective
        change = abs(last.objective - state.objective)
        has_converged = is_steady and last.n_steps > 0 and change <= self.tol * last.objective
        if not (is_steady and state.objective <= last.objective):
            best = state if state.objective <= last.objective else last
            state = _resting(best.average, best.objective, last.step_size / 2)
        history = (*last.history, {"objective": state.objective, "step size": last.step_size})
        has_converged |= state.step_size < _LEAST_STEP_SIZE
        return replace(state, history=history, stop_reason="converged" if has_converged else None)

    def _step(self, state: _State) -> tuple[_State, float]:
        """Take Nesterov's step on the next batch, and return that batch's objective too."""
        ahead, n_steps = state.weights + _MOMENTUM * state.velocity, state.n_steps + 1
        objective, gradient = self._evaluate(ahead, state.n_steps % self._n_batches)
        step = state.step_size * self._preconditioner.times(gradient)
        velocity, weights = _MOMENTUM * state.velocity - step, ahead - step
        average = state.average + (weights - state.average) * 3 / (n_steps + 2)
        moved = replace(state, weights=weights, velocity=velocity, average=average, n_steps=n_steps)
        return moved, objective

    def _objective(self, weights: np.ndarray) -> float:
        """Estimate the sum of the machines' objectives, always from the same batch."""
        return self._evaluate(weights, self._n_batches // 2)[0]

    def _evaluate(self, weights: np.ndarray, batch: int) -> tuple[float, np.ndarray]:
        """Return a batch's estimate of the objective, and each machine's scaled gradient."""
        rounded = weights.astype(self._among.dtype)
        losses, gradient = self._table.reduce(
            loss_and_gradient,
            batch,
            self._basis,
            self._bounds,
            rounded,
            leaf_rows=self._leaf_rows,
            combine=_add,
        )
        pulls = products(self._among, rounded[:, :-1].T).T / self._scales
        gradient = np.divide(gradient, self._batch_rows, dtype=np.float64)
        gradient[:, :-1] += pulls
        objectives = losses / self._batch_rows + np.vecdot(pulls, weights[:, :-1]) / 2
        return float(objectives @ self._scales[:, 0]), gradient

    @cached_property
    def _preconditioner(self) -> Preconditioner:
        size = max(SAMPLE_ROWS_PER_LANDMARK * len(self._among), _FEWEST_BATCH_ROWS)
        drawn = self._order[stratified_sample(self._codes[self._order], size, self._random)]
        picked = np.union1d(drawn, np.flatnonzero(self._costs > _HEAVY))
        costs = self._costs[picked]
        shares = costs / np.where(costs > _HEAVY, len(self._rows), len(drawn)).astype(costs.dtype)
        sample, penalty = (
            self._rows.select(picked).cached(),
            self._among / float(self._scales.min()),
        )
        return Preconditioner.of(sample, shares / shares.sum(), self._basis, penalty)


def _schedule(most_batches: int) -> tuple[int, int, int]:
    """Return the batches, the steps of a round, and the factor on `tol`."""
    if most_batches >= 2 * _AMPLE_STEPS:
        return _AMPLE_STEPS, _AMPLE_STEPS, _AMPLE_TOLERANCE
    if most_batches > 1:
        return min(most_batches, _STEPS_PER_ROUND), _STEPS_PER_ROUND, _BATCH_TOLERANCE
    return 1, _STEPS_PER_ROUND, 1


def _add(left: tuple[np.ndarray, ...], right: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    """Keep float32, as a gradient's rounding is far below its noise."""
    return tuple(map(np.add, left, right))


def _resting(weights: np.ndarray, objective: float, step_size: float) -> _State:
    return _State(
        weights=weights,
        velocity=np.zeros_like(weights),
        average=weights,
        objective=objective,
        step_size=step_size,
    )
