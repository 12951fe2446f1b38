"""Train every class's SVM on rows of any size, in rounds that can be resumed.

In a round, one task a class solves the SVM exactly on a pool of rows. Then one sweep over all
the partitions finds each class's lowest margins. They make the next pool, or prove that no row
outside the last one matters. Small data is its own pool, and needs no sweep.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from distml.engine.compute import compute
from distml.engine.gather import gather
from distml.engine.graph import Call, Part
from distml.engine.partitions import partition_count, task_count
from distml.engine.passes import sum_over
from distml.engine.rows import Rows
from distml.engine.settings import setting, thread_count
from distml.optim.rounds import RoundState, run_rounds
from distml.svm.solver import (
    FORGETFUL_ROUNDS,
    Machine,
    Settings,
    dual_objective,
    margins,
    solve,
    spread_rows,
)
from distml.tiles.dense import Metric, central_point, embed, kernel_flops

# Tasks are cut for this many support vectors a class, as cuts may depend on the shape alone.
_TYPICAL_SUPPORT = 1000

_POOL_PER_SUPPORT_VECTOR = 4

# Below this many values, a round trip to the driver costs more than sweeping in one task.
_SMALLEST_POOL_VALUES = 2**19

_FINISHED = np.empty(0, np.intp)


class Problem(NamedTuple):
    """An SVM with the kernel `exp(-|A a - A b|^2)`, and one stake for the rows of each class."""

    stakes: np.ndarray
    metric: Metric
    settings: Settings


class Progress(NamedTuple):
    """A class's latest machine, and the rows to solve on next: none once it is finished."""

    pool: np.ndarray
    machine: Machine | None = None
    objective: float = 0.0
    n_rounds: int = 0


class Solution(NamedTuple):
    """The exact SVM on a pool, its support vectors and its objective."""

    machine: Machine
    vectors: np.ndarray
    objective: float


class Lowest(NamedTuple):
    """At most `room` of some `n_rows` consecutive rows: those with the lowest margins."""

    indices: np.ndarray
    margins: np.ndarray
    n_rows: int
    room: int


@dataclass(frozen=True, kw_only=True)
class _State(RoundState):
    started: dict[int, Any]


def train(rows: Rows, codes: np.ndarray, problems: Sequence[Problem]) -> list[Machine]:
    """Return each problem's exact SVM."""
    trainer = _Trainer(rows, codes, problems)
    identity = (rows, codes, problems)
    state = run_rounds(trainer.advance, _State(started={}), name="SVM", identity=identity)
    return [Machine(*machine) for _, (_, machine, *_) in sorted(state.started.items())]


def classes_per_round() -> int:
    """Many, for an even load; but with checkpoints one a core, so that little work can be lost.

    Classes never affect each other, so the result does not depend on this.
    """
    return thread_count() * (1 if setting("checkpoint-dir") else 32)


class _Trainer:
    def __init__(self, rows: Rows, codes: np.ndarray, problems: Sequence[Problem]) -> None:
        self.rows, self.codes, self.problems = rows, codes, problems
        self.flops_per_class = kernel_flops(_TYPICAL_SUPPORT, rows.shape[1])
        shared_out = len(rows) // task_count(rows.shape, self.flops_per_class)
        worthwhile = max(shared_out, _SMALLEST_POOL_VALUES // rows.shape[1])
        self.pool_size = max(2, min(worthwhile, len(rows) // partition_count(rows.shape)))

    def advance(self, state: _State) -> _State:
        started = {index: _restored(*entry) for index, entry in state.started.items()}
        batch = {index: started.get(index) or self._first(index) for index in self._next(started)}
        tasks = [self._solving(index, progress) for index, progress in batch.items()]
        solved = dict(zip(batch, compute(tasks), strict=True))
        lowest = self._sweep({i: solved[i] for i in batch if len(batch[i].pool) < len(self.rows)})
        for index, (machine, _, objective) in solved.items():
            last, tol = batch[index], self.problems[index].settings.tol
            pool = _next_pool(last, machine, lowest[index], tol) if index in lowest else _FINISHED
            started[index] = Progress(pool, machine, objective, last.n_rounds + 1)
        n_left = len(self.problems) - sum(not len(entry.pool) for entry in started.values())
        record = {"objective": sum(p.objective for p in started.values()), "classes left": n_left}
        stop_reason = None if n_left else "converged"
        return _State(started=started, history=(*state.history, record), stop_reason=stop_reason)

    def _next(self, started: dict[int, Progress]) -> list[int]:
        waiting = [i for i in range(len(self.problems)) if i not in started or len(started[i].pool)]
        return waiting[: classes_per_round()]

    def _first(self, index: int) -> Progress:
        return Progress(spread_rows(self.problems[index].stakes[self.codes] > 0, self.pool_size))

    def _solving(self, index: int, progress: Progress) -> Part:
        rows, codes = gather(self.rows, progress.pool), self.codes[progress.pool]
        return Call(_solve_pool, rows, codes, self.problems[index], progress)

    def _sweep(self, solved: dict[int, Solution]) -> dict[int, Lowest]:
        if not solved:
            return {}
        checks = [[self.problems[index], solution] for index, solution in solved.items()]
        lowest = sum_over(
            self.rows,
            _lowest_margins,
            checks,
            self.pool_size,
            along=[self.codes],
            flops_per_row=len(self.problems) * self.flops_per_class,
            combine=_merge_lowest,
        )
        return dict(zip(solved, lowest, strict=True))


def _restored(pool: np.ndarray, machine: tuple, objective: float, n_rounds: int) -> Progress:
    """A checkpoint gives back plain tuples."""
    return Progress(pool, Machine(*machine), objective, n_rounds)


def _solve_pool(rows: np.ndarray, codes: np.ndarray, problem: Problem, last: Progress) -> Solution:
    start = last.machine
    if start is not None:
        start = start._replace(support=np.searchsorted(last.pool, start.support))
    points = embed(rows - central_point(rows), problem.metric)
    machine = solve(points, problem.stakes[codes], problem.settings, start)
    return Solution(
        machine._replace(support=last.pool[machine.support]),
        rows[machine.support],
        dual_objective(points[machine.support], machine.weights, problem.settings.tol),
    )


def _lowest_margins(
    block: np.ndarray, codes: np.ndarray, checks: list[list], pool_size: int
) -> tuple[Lowest, ...]:
    found = []
    for (stakes, metric, settings), (machine, vectors, _) in checks:
        scores = margins(block, stakes[codes], vectors, machine, metric, settings.tol)
        room = max(pool_size, _POOL_PER_SUPPORT_VECTOR * len(vectors))
        found.append(_trimmed(Lowest(np.arange(len(block)), scores, len(block), room)))
    return tuple(found)


def _merge_lowest(left: tuple[Lowest, ...], right: tuple[Lowest, ...]) -> tuple[Lowest, ...]:
    merged = []
    for first, second in zip(left, right, strict=True):
        indices = np.concatenate([first.indices, second.indices + first.n_rows])
        scores = np.concatenate([first.margins, second.margins])
        merged.append(_trimmed(Lowest(indices, scores, first.n_rows + second.n_rows, first.room)))
    return tuple(merged)


def _trimmed(lowest: Lowest) -> Lowest:
    kept = np.argsort(lowest.margins, kind="stable")[: lowest.room]
    return lowest._replace(indices=lowest.indices[kept], margins=lowest.margins[kept])


def _next_pool(last: Progress, machine: Machine, lowest: Lowest, tol: float) -> np.ndarray:
    """Return the rows to solve on next: none, if no row outside the pool is inside the margin."""
    if np.isin(lowest.indices[lowest.margins < 1 - tol], last.pool).all():
        return _FINISHED
    kept = machine.support if last.n_rounds < FORGETFUL_ROUNDS else last.pool
    return np.union1d(kept, lowest.indices)
