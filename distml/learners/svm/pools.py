"""What tasks do for a pool of rows: solve SVMs on it, and find the rows that it lacks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distml.kernels.dense import KernelMap, Metric, central_point
from distml.learners.svm.gram import Gram
from distml.learners.svm.outputs import Expansion
from distml.learners.svm.solver import Machine, solve
from distml.runtime.jobs import in_place

_POOL_PER_SUPPORT_VECTOR = 2

# A machine on fewer rows is solved before another thread would have woken.
_FEWEST_ROWS_A_JOB = 500

# Sweeps are joined many times, so they are only trimmed once they have this many rows to a place.
_SLACK = 4


class Settings(NamedTuple):
    """The gap at which a machine is solved, and the room for one task's kernel."""

    tol: float
    kernel_bytes: int


class Problem(NamedTuple):
    """SVMs with the kernel `exp(-|A a - A b|^2)`, and bounds of shape (n_machines, n_classes)."""

    bounds: np.ndarray
    metric: Metric
    settings: Settings


class Check(NamedTuple):
    """Machines that share kernel values in a sweep, with their bounds' signs and support sizes."""

    expansion: Expansion
    signs: np.ndarray
    n_support: list[int]

    @classmethod
    def of(cls, problem: Problem, solved: list[tuple[Machine, np.ndarray]]) -> "Check":
        """Each machine comes with its support vectors."""
        machines, vectors = zip(*solved, strict=True)
        _, places, weights, intercepts = joined(machines)
        expansion = Expansion.of(np.vstack(vectors)[places], weights, intercepts, problem.metric)
        rounded = expansion.rounded(problem.settings.tol / expansion.largest_norm)
        return cls(rounded, np.sign(problem.bounds), [len(own) for own in vectors])


class Lowest(NamedTuple):
    """Some of `n_rows` consecutive rows, among them the `room` with the lowest margins."""

    indices: np.ndarray
    margins: np.ndarray
    n_rows: int
    room: int

    def trimmed(self, slack: int = 1) -> "Lowest":
        """Keep only `room` rows, if there are over `slack` times as many."""
        if len(self.margins) <= slack * self.room:
            return self
        kept = np.argpartition(self.margins, self.room)[: self.room]
        return self._replace(indices=self.indices[kept], margins=self.margins[kept])


def joined(machines: Sequence[Machine]) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Put machines on one list of support vectors.

    Returns that list, where each of its rows first comes among the machines' own lists, weights of
    shape (n_machines, n_support) and the intercepts.
    """
    support, places = np.unique(np.concatenate([m.support for m in machines]), return_index=True)
    weights = np.zeros((len(machines), len(support)))
    for own, machine in zip(weights, machines, strict=True):
        own[np.searchsorted(support, machine.support)] = machine.weights
    return support, places, weights, np.array([machine.intercept for machine in machines])


def _gram_of(rows: np.ndarray, kernel_map: KernelMap, settings: Settings, filled: bool) -> Gram:
    """Return the rows' kernel, in float32 unless its values would err by a tenth of `tol`."""
    points = kernel_map.place(rows, np.float32)
    if 10 * points.float32_error() > settings.tol:
        points = kernel_map.place(rows)
    gram = Gram(points, settings.kernel_bytes)
    if filled:
        gram.fill()
    return gram


def solve_pool(
    rows: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    problem: Problem,
    filled: bool,
    start: Machine | None = None,
) -> list[Machine]:
    """Solve each of the problem's SVMs on these rows, whose `weights` multiply their bounds."""
    all_bounds, metric, settings = problem
    kernel_map = KernelMap(central_point(rows), metric)
    shared = _gram_of(rows, kernel_map, settings, filled)

    def solve_machine(bounds: np.ndarray) -> Machine:
        gram = shared.for_another_machine()
        machine = solve(gram, bounds[codes] * weights, settings.tol, start)
        error = gram.points.float32_error() * np.linalg.norm(machine.weights)
        if gram.points.dtype == np.float32 and error > settings.tol:  # large weights magnify it
            gram = Gram(kernel_map.place(rows), settings.kernel_bytes // 8)
            machine = solve(gram, bounds[codes] * weights, settings.tol, machine)
        return machine

    if len(all_bounds) == 1 or len(rows) < _FEWEST_ROWS_A_JOB:
        return [solve_machine(bounds) for bounds in all_bounds]
    return in_place(solve_machine, [(bounds,) for bounds in all_bounds], len(rows))


def lowest_margins(
    block: np.ndarray, codes: np.ndarray, checks: list[Check], pool_size: int
) -> tuple[Lowest, ...]:
    """Sweep a block, for every machine of every check."""
    found = []
    for expansion, signs, n_support in checks:
        for outputs, own, count in zip(expansion.outputs(block), signs, n_support, strict=True):
            room = max(pool_size, _POOL_PER_SUPPORT_VECTOR * count)
            everyone = Lowest(np.arange(len(block)), outputs * own[codes], len(block), room)
            found.append(everyone.trimmed(_SLACK))
    return tuple(found)


def merge_lowest(left: tuple[Lowest, ...], right: tuple[Lowest, ...]) -> tuple[Lowest, ...]:
    """Join the sweeps of two runs of rows, of which the left comes first."""
    merged = []
    for first, second in zip(left, right, strict=True):
        indices = np.concatenate([first.indices, second.indices + first.n_rows])
        margins = np.concatenate([first.margins, second.margins])
        both = Lowest(indices, margins, first.n_rows + second.n_rows, first.room)
        merged.append(both.trimmed(_SLACK))
    return tuple(merged)
