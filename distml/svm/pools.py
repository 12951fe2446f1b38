"""What a task does for one class's pool of rows: solve it, and find the rows that it lacks."""

from typing import NamedTuple

import numpy as np

from distml.svm.gram import Gram
from distml.svm.outputs import Expansion
from distml.svm.solver import Machine, solve
from distml.tiles.dense import Frame, Metric, central_point

_POOL_PER_SUPPORT_VECTOR = 4


class Settings(NamedTuple):
    """The gap at which a machine is solved, and the room for one task's kernel."""

    tol: float
    kernel_bytes: int


class Problem(NamedTuple):
    """SVMs with the kernel `exp(-|A a - A b|^2)`, and stakes of shape (n_machines, n_classes)."""

    stakes: np.ndarray
    metric: Metric
    settings: Settings


class Lowest(NamedTuple):
    """At most `room` of some `n_rows` consecutive rows: those with the lowest margins."""

    indices: np.ndarray
    margins: np.ndarray
    n_rows: int
    room: int


def gram_of(rows: np.ndarray, frame: Frame, settings: Settings, filled: bool) -> Gram:
    """Return the rows' kernel, in float32 unless its values would err by a tenth of `tol`."""
    points = frame.place(rows, np.float32)
    if 10 * points.float32_error() > settings.tol:
        points = frame.place(rows)
    return Gram(points, settings.kernel_bytes, filled)


def solve_pool(
    rows: np.ndarray,
    codes: np.ndarray,
    problem: Problem,
    filled: bool,
    start: Machine | None = None,
) -> list[Machine]:
    """Solve each of the problem's SVMs on these rows."""
    (all_stakes, metric, settings), machines = problem, []
    frame = Frame(central_point(rows), metric)
    shared = gram_of(rows, frame, settings, filled)
    for stakes in all_stakes:
        # What a class has left in a kernel that is not filled would change the next one's bits.
        gram = shared if shared.is_filled else Gram(shared.points, settings.kernel_bytes)
        machine = solve(gram, stakes[codes], settings.tol, start)
        error = gram.points.float32_error() * np.linalg.norm(machine.weights)
        if gram.points.dtype == np.float32 and error > settings.tol:  # large weights magnify it
            gram = Gram(frame.place(rows), settings.kernel_bytes // 8)
            machine = solve(gram, stakes[codes], settings.tol, machine)
        machines.append(machine)
    return machines


def lowest_margins(
    block: np.ndarray, codes: np.ndarray, checks: list[list], pool_size: int
) -> tuple[Lowest, ...]:
    """Sweep a block. Each check is a problem, its machine and the machine's support vectors."""
    found = []
    for (stakes, metric, settings), (_, weights, intercept, _), vectors in checks:
        expansion = Expansion.of(vectors, weights[None], np.array([intercept]), metric)
        outputs = expansion.rounded(settings.tol / np.linalg.norm(weights)).outputs(block)[0]
        margins = outputs * np.sign(stakes[0])[codes]
        room = max(pool_size, _POOL_PER_SUPPORT_VECTOR * len(vectors))
        found.append(_trimmed(Lowest(np.arange(len(block)), margins, len(block), room)))
    return tuple(found)


def merge_lowest(left: tuple[Lowest, ...], right: tuple[Lowest, ...]) -> tuple[Lowest, ...]:
    """Join the sweeps of two runs of rows, of which the left comes first."""
    merged = []
    for first, second in zip(left, right, strict=True):
        indices = np.concatenate([first.indices, second.indices + first.n_rows])
        margins = np.concatenate([first.margins, second.margins])
        merged.append(_trimmed(Lowest(indices, margins, first.n_rows + second.n_rows, first.room)))
    return tuple(merged)


def _trimmed(lowest: Lowest) -> Lowest:
    if len(lowest.margins) <= lowest.room:
        return lowest
    kept = np.argpartition(lowest.margins, lowest.room)[: lowest.room]
    return lowest._replace(indices=lowest.indices[kept], margins=lowest.margins[kept])
