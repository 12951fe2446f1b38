"""Train every class's SVM on rows of any size, in rounds that can be resumed.

In a round, one task a class solves the SVM exactly on a pool of rows. Then one sweep over all
the partitions finds each class's lowest margins. They make the next pool, or prove that no row
outside the last one matters. Small data is its own pool: it needs no sweep, and the classes in
a task share its kernel.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from distml.data.lookup import Lookup
from distml.data.rows import Rows
from distml.data.table import Table
from distml.kernels.dense import Metric, queries_per_call
from distml.learners.svm.gram import is_worth_filling
from distml.learners.svm.pools import (
    Check,
    Lowest,
    Problem,
    Settings,
    lowest_margins,
    merge_lowest,
    solve_pool,
)
from distml.learners.svm.solver import Machine, spread_rows
from distml.optim.rounds import RoundState, run_rounds
from distml.runtime.jobs import in_groups, is_best_here, jobs_per_round, rows_per_job, side_by_side

# A first pool has about so many values, if each row counts as a little wider for its exponentials.
# With fewer rows than the least, more sweeps would cost more than the smaller pools save.
_POOL_VALUES, _COLUMNS_PER_EXPONENTIAL, _SMALLEST_POOL = 3 * 2**17, 25, 2**11

# Later rounds only add rows, so that they cannot go round in circles.
_FORGETFUL_ROUNDS = 8

# Classes that share all the rows hold no pool, so a round can take many more of them.
_SHARERS_PER_THREAD = 512

# So many classes advance in step and share a sweep's kernel values. Fixed, as it sets the bits.
_TEAM_SIZE = 16

_FINISHED = np.empty(0, np.intp)


class _Stage(NamedTuple):
    """A class's latest machine, and the rows to solve on next: none once it is finished."""

    pool: np.ndarray
    machine: Machine | None = None
    n_rounds: int = 0


@dataclass(frozen=True, kw_only=True)
class _State(RoundState):
    started: dict[int, Any]


def train(
    rows: Rows,
    codes: np.ndarray,
    weights: np.ndarray,
    bounds: np.ndarray,
    metrics: list[Metric],
    settings: Settings,
) -> list[Machine]:
    """Return the exact SVM for each row of `bounds`, given one metric for all or one each."""
    trainer = _Trainer(rows, codes, weights, bounds, metrics, settings)
    identity = (rows, codes, weights, bounds, metrics, settings)
    state = run_rounds(trainer.advance, _State(started={}), name="SVM", identity=identity)
    return [Machine(*machine) for _, (_, machine, _) in sorted(state.started.items())]


@dataclass
class _Trainer:
    rows: Rows
    codes: np.ndarray
    weights: np.ndarray
    bounds: np.ndarray
    metrics: list[Metric]
    settings: Settings

    def __post_init__(self) -> None:
        self.table, self.lookup = Table(self.rows, self.codes), Lookup(self.rows)
        self.is_filled = self._fills(len(self.rows), len(self.bounds) // len(self.metrics))
        self.pool_size = self._pool_size()
        self.team_size = _TEAM_SIZE if len(self.metrics) == 1 else 1

    def advance(self, state: _State) -> _State:
        # A checkpoint gives back plain tuples.
        started = {i: _Stage(pool, Machine(*m), n) for i, (pool, m, n) in state.started.items()}
        waiting = [i for i in range(len(self.bounds)) if i not in started or len(started[i].pool)]
        if len(self.metrics) == 1 and self.pool_size >= len(self.rows):
            started |= self._solve_together(waiting[: jobs_per_round(_SHARERS_PER_THREAD)])
        else:
            teams = self._teams(waiting)[: math.ceil(jobs_per_round() / self.team_size)]
            batch = chain.from_iterable(teams)
            started |= self._renew({i: started.get(i) or self._first(i) for i in batch})
        n_left = len(self.bounds) - sum(not len(entry.pool) for entry in started.values())
        objective = sum(entry.machine.objective for entry in started.values() if entry.machine)
        history = (*state.history, {"objective": objective, "classes left": n_left})
        return _State(started=started, history=history, stop_reason=None if n_left else "converged")

    def _pool_size(self) -> int:
        """A first pool is all the rows if they are few, and otherwise a share of them."""
        n_rows, n_columns = self.rows.shape
        size = max(_POOL_VALUES // (n_columns + _COLUMNS_PER_EXPONENTIAL), _SMALLEST_POOL)
        if self.is_filled or 2 * size >= n_rows:
            size = n_rows
        room = self.settings.kernel_bytes // (4 * n_columns)
        return max(2, rows_per_job(min(size, room)))

    def _fills(self, n_rows: int, n_machines: int) -> bool:
        shape = (n_rows, self.rows.shape[1])
        return is_worth_filling(shape, n_machines, self.settings.kernel_bytes)

    def _teams(self, machines: list[int]) -> list[list[int]]:
        return [list(team) for _, team in groupby(machines, lambda index: index // self.team_size)]

    def _problem(self, machines: list[int]) -> Problem:
        metric = self.metrics[machines[0] % len(self.metrics)]
        return Problem(self.bounds[machines], metric, self.settings)

    def _solve_together(self, batch: list[int]) -> dict[int, _Stage]:
        """Solve on all the rows. Filling a kernel is dear, so threads share one, or else a job."""
        groups = [[index] for index in batch]
        if self.is_filled:
            groups = [batch] if is_best_here(1) else in_groups(batch)
        jobs = [
            (self.rows, self.codes, self.weights, self._problem(group), self.is_filled)
            for group in groups
        ]
        if is_best_here(len(jobs)):
            machines = solve_pool(self.rows.to_numpy(), *jobs[0][1:])
        else:
            machines = list(chain.from_iterable(side_by_side(solve_pool, jobs)))
        return {i: _Stage(_FINISHED, machine) for i, machine in zip(batch, machines, strict=True)}

    def _first(self, index: int) -> _Stage:
        return _Stage(spread_rows(self.bounds[index, self.codes] > 0, self.pool_size))

    def _renew(self, batch: dict[int, _Stage]) -> dict[int, _Stage]:
        """Solve each class on its pool, and sweep for its next one."""
        jobs = [self._job(index, last) for index, last in batch.items()]
        if is_best_here(len(jobs)):
            solutions = [_solve_one(self.rows.take, *jobs[0])]
        else:
            solutions = side_by_side(_solve_one, [(self.lookup, *job) for job in jobs])
        solved = dict(zip(batch, solutions, strict=True))
        unproven = [index for index, last in batch.items() if len(last.pool) < len(self.rows)]
        checks = [
            Check.of(self._problem(team), [solved[index] for index in team])
            for team in self._teams(unproven)
        ]
        lowest = dict(zip(unproven, self._sweep(checks) if checks else (), strict=True))
        return {
            index: self._after(last, solved[index][0], lowest.get(index))
            for index, last in batch.items()
        }

    def _job(self, index: int, last: _Stage) -> tuple[Any, ...]:
        own = self.codes[last.pool], self.weights[last.pool]
        return *own, self._problem([index]), self._fills(len(last.pool), 1), last

    def _sweep(self, checks: list[Check]) -> tuple[Lowest, ...]:
        leaf_rows = 2 * queries_per_call(sum(len(c.expansion.points.norms) for c in checks))
        return self.table.reduce(
            lowest_margins, checks, self.pool_size, leaf_rows=leaf_rows, combine=merge_lowest
        )

    def _after(self, last: _Stage, machine: Machine, lowest: Lowest | None) -> _Stage:
        """A class is finished if no row outside its pool is inside the margin."""
        if lowest is None:
            return _Stage(_FINISHED, machine)
        indices, margins, *_ = lowest.trimmed()
        violators = indices[margins < 1 - self.settings.tol]
        if (last.pool.take(last.pool.searchsorted(violators), mode="clip") == violators).all():
            return _Stage(_FINISHED, machine)
        kept = machine.support if last.n_rounds < _FORGETFUL_ROUNDS else last.pool
        pool = np.sort(np.concatenate([kept, indices]))
        return _Stage(pool[np.diff(pool, prepend=-1) > 0], machine, last.n_rounds + 1)


def _solve_one(
    take: Callable[[np.ndarray], np.ndarray],
    codes: np.ndarray,
    weights: np.ndarray,
    problem: Problem,
    filled: bool,
    last: _Stage,
) -> tuple[Machine, np.ndarray]:
    """Return the pool's machine, with its support numbered among all rows, and its vectors."""
    rows, start = take(last.pool), last.machine
    if start is not None:
        start = start._replace(support=np.searchsorted(last.pool, start.support))
    (machine,) = solve_pool(rows, codes, weights, problem, filled, start)
    return machine._replace(support=last.pool[machine.support]), rows[machine.support]
