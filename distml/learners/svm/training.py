"""Train every class's SVM on rows of any size, in rounds that can be resumed.

In a round, one task a class solves the SVM exactly on a pool of rows. Then one sweep over all
the partitions finds each class's lowest margins. They make the next pool, or prove that no row
outside the last one matters. Small data is its own pool: it needs no sweep, and the classes in
a task share its kernel.
"""

import math
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from distml.data.gather import gather
from distml.data.passes import sum_over
from distml.data.rows import Rows
from distml.kernels.dense import MOST_FLOPS_PER_ROW, Metric, kernel_flops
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
from distml.runtime.compute import compute
from distml.runtime.partitions import even_spans, task_count
from distml.runtime.parts import Call
from distml.runtime.settings import active_client, setting, thread_count

# Tasks are cut for this many support vectors a class, as cuts may depend on the shape alone.
_TYPICAL_SUPPORT = 1000

# Below this many rows, a round trip to the driver costs more than a smaller pool saves.
_SMALLEST_POOL = 2**13

# Later rounds only add rows, so that they cannot go round in circles.
_FORGETFUL_ROUNDS = 8

# Enough for an even load. A pool holds memory for the whole round, and a shared kernel does not.
_POOLS_PER_THREAD, _SHARERS_PER_THREAD = 32, 512
_TASKS_PER_THREAD = 8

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
    rows: Rows, codes: np.ndarray, bounds: np.ndarray, metrics: list[Metric], settings: Settings
) -> list[Machine]:
    """Return the exact SVM for each row of `bounds`, given one metric for all or one each."""
    trainer = _Trainer(rows, codes, bounds, metrics, settings)
    identity = (rows, codes, bounds, metrics, settings)
    state = run_rounds(trainer.advance, _State(started={}), name="SVM", identity=identity)
    return [Machine(*machine) for _, (_, machine, _) in sorted(state.started.items())]


def classes_per_round(per_thread: int = _POOLS_PER_THREAD) -> int:
    """With checkpoints, take one class a core, so that little work can be lost.

    The result does not depend on this.
    """
    return thread_count() * (1 if setting("checkpoint-dir") else per_thread)


@dataclass
class _Trainer:
    rows: Rows
    codes: np.ndarray
    bounds: np.ndarray
    metrics: list[Metric]
    settings: Settings

    def __post_init__(self) -> None:
        shape, n_machines = self.rows.shape, len(self.bounds)
        self.flops_per_class = kernel_flops(_TYPICAL_SUPPORT, shape[1])
        self.is_filled = self._fills(len(self.rows), n_machines // len(self.metrics))
        self.pool_size = self._pool_size()
        self.team_size = _TEAM_SIZE if len(self.metrics) == 1 else 1

    def advance(self, state: _State) -> _State:
        # A checkpoint gives back plain tuples.
        started = {i: _Stage(pool, Machine(*m), n) for i, (pool, m, n) in state.started.items()}
        waiting = [i for i in range(len(self.bounds)) if i not in started or len(started[i].pool)]
        if len(self.metrics) == 1 and self.pool_size >= len(self.rows):
            started |= self._solve_together(waiting[: classes_per_round(_SHARERS_PER_THREAD)])
        else:
            teams = self._teams(waiting)[: math.ceil(classes_per_round() / self.team_size)]
            batch = chain.from_iterable(teams)
            started |= self._renew({i: started.get(i) or self._first(i) for i in batch})
        n_left = len(self.bounds) - sum(not len(entry.pool) for entry in started.values())
        objective = sum(entry.machine.objective for entry in started.values() if entry.machine)
        history = (*state.history, {"objective": objective, "classes left": n_left})
        return _State(started=started, history=history, stop_reason=None if n_left else "converged")

    def _pool_size(self) -> int:
        """A first pool is all the rows if they are few, and otherwise about a sweep task's."""
        n_rows, n_columns = shape = self.rows.shape
        size = max(n_rows // task_count(shape, self.flops_per_class), _SMALLEST_POOL)
        if self.is_filled or 2 * size >= n_rows:
            size = n_rows
        room = self.settings.kernel_bytes // (4 * n_columns)
        return max(2, min(size, room, int(setting("partition-rows", n_rows))))

    def _fills(self, n_rows: int, n_machines: int) -> bool:
        shape = (n_rows, self.rows.shape[1])
        return is_worth_filling(shape, n_machines, self.settings.kernel_bytes)

    def _teams(self, machines: list[int]) -> list[list[int]]:
        return [list(team) for _, team in groupby(machines, lambda index: index // self.team_size)]

    def _problem(self, machines: list[int]) -> Problem:
        metric = self.metrics[machines[0] % len(self.metrics)]
        return Problem(self.bounds[machines], metric, self.settings)

    def _solve_together(self, batch: list[int]) -> dict[int, _Stage]:
        """Solve on all the rows. Filling a kernel is dear, so then each core gets one task."""
        worthwhile = task_count((len(batch),), len(self.rows) * self.flops_per_class)
        count = min(worthwhile, thread_count() * (1 if self.is_filled else _TASKS_PER_THREAD))
        problems = [self._problem(batch[slice(*span)]) for span in even_spans(len(batch), count)]
        rows = self.rows.span(0, len(self.rows))
        solved = _solved([Call(solve_pool, rows, self.codes, p, self.is_filled) for p in problems])
        machines = [machine for group in solved for machine in group]
        return {i: _Stage(_FINISHED, machine) for i, machine in zip(batch, machines, strict=True)}

    def _first(self, index: int) -> _Stage:
        return _Stage(spread_rows(self.bounds[index, self.codes] > 0, self.pool_size))

    def _renew(self, batch: dict[int, _Stage]) -> dict[int, _Stage]:
        """Solve each class on its pool, and sweep for its next one."""
        tasks = [self._solving(self._problem([index]), last) for index, last in batch.items()]
        solved = dict(zip(batch, _solved(tasks), strict=True))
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

    def _solving(self, problem: Problem, last: _Stage) -> Call:
        rows, filled = gather(self.rows, last.pool), self._fills(len(last.pool), 1)
        return Call(_solve_one, rows, self.codes[last.pool], problem, filled, last)

    def _sweep(self, checks: list[Check]) -> tuple[Lowest, ...]:
        return sum_over(
            self.rows,
            lowest_margins,
            checks,
            self.pool_size,
            along=[self.codes],
            flops_per_row=min(len(self.bounds) * self.flops_per_class, MOST_FLOPS_PER_ROW),
            combine=merge_lowest,
        )

    def _after(self, last: _Stage, machine: Machine, lowest: Lowest | None) -> _Stage:
        """A class is finished if no row outside its pool is inside the margin."""
        tol = self.settings.tol
        if lowest is None or np.isin(lowest.indices[lowest.margins < 1 - tol], last.pool).all():
            return _Stage(_FINISHED, machine)
        kept = machine.support if last.n_rounds < _FORGETFUL_ROUNDS else last.pool
        return _Stage(np.union1d(kept, lowest.indices), machine, last.n_rounds + 1)


def _solved(tasks: list[Call]) -> list[Any]:
    """Run tasks whose first argument is rows. A lone one runs here, so that it can use threads."""
    if len(tasks) > 1 or active_client():
        return compute(tasks)
    rows, *rest = tasks[0].arguments
    return [tasks[0].function(*compute([rows]), *rest)]


def _solve_one(
    rows: np.ndarray, codes: np.ndarray, problem: Problem, filled: bool, last: _Stage
) -> tuple[Machine, np.ndarray]:
    """Return the pool's machine, with its support numbered among all rows, and its vectors."""
    start = last.machine
    if start is not None:
        start = start._replace(support=np.searchsorted(last.pool, start.support))
    (machine,) = solve_pool(rows, codes, problem, filled, start)
    return machine._replace(support=last.pool[machine.support]), rows[machine.support]
