"""Independent jobs, such as the folds of a cross-validation or the classes of an SVM."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from dask.sizeof import sizeof

from distml.runtime import costs
from distml.runtime.compute import compute_here, has_threads, shares_memory
from distml.runtime.partitions import even_spans
from distml.runtime.parts import Call, Deferred, Stream, as_part
from distml.runtime.passes import collect
from distml.runtime.placement import Pass
from distml.runtime.settings import active_client, fits, setting, thread_count
from distml.runtime.teams import Team

Item = TypeVar("Item")


def side_by_side(function: Callable[..., Any], jobs: Iterable[Sequence[Any]]) -> list[Any]:
    """Return `function(*job)` for each job. `Rows` among the arguments arrive as arrays.

    On a worker a job has one thread. Here it may also use those that no other job needs.
    """
    if not (jobs := list(jobs)):
        return []
    name, size = name_of(function), size_of(jobs[0])
    if not _can_form_teams():
        return _values(_as_pass(name, function, jobs, size))
    with closing(Team(thread_count(), len(jobs))) as team:
        return _values(_as_pass(name, partial(team.run, function), jobs, size))


def on_threads(function: Callable[..., Any], jobs: Iterable[Sequence[Any]], size: int) -> list[Any]:
    """The same for short jobs on this process's arrays, which are never worth sending anywhere.

    `size` is any number that grows with the work, by which the times of past calls are found.
    """
    work = _as_pass(name_of(function), function, list(jobs), size)
    return _values(replace(work, guess=None, stays_here=True))


def in_place(function: Callable[..., Any], jobs: Iterable[Sequence[Any]], size: int) -> list[Any]:
    """The same as `on_threads`, for jobs that write into or share this process's large arrays."""
    return on_threads(function, jobs, size) if shares_memory() else [function(*job) for job in jobs]


def in_order(
    function: Callable[..., Any], jobs: Sequence[Sequence[Any]], shape: tuple[int, ...]
) -> list[Any]:
    """As `side_by_side`, for fits on rows of some shape that should start in the order given."""
    if is_too_small_for_threads(shape):
        work = _as_pass(name_of(function), function, list(jobs), 0)
        return compute_here([work.task(0, len(jobs))], work.name)[0]
    # Dask starts independent tasks by their keys as text, from the last.
    places = sorted(range(len(jobs)), key=str, reverse=True)
    values = side_by_side(function, (jobs[turn] for turn in np.argsort(places)))
    return [values[place] for place in places]


def is_too_small_for_threads(shape: tuple[int, ...]) -> bool:
    """Tell whether fits on such rows would lose more in passing the GIL round than they gain."""
    n_values = shape[0] * (shape[1] + costs.COLUMNS_PER_ROW)
    return n_values < costs.INTERPRETED_VALUES and _can_form_teams()


def count_in_turn(shape: tuple[int, int], shares: Sequence[float]) -> int:
    """Count the longest of some fits that should each have all the cores, one after another.

    The others end sooner side by side, and would each copy rows of this shape. `shares` are the
    fits' rough times from the longest down, as the rows that the slowest learner takes in as long.
    """
    n_threads, n_fits = thread_count(), len(shares)
    if n_threads == 1 or n_fits == 1 or not fits(8 * shape[0] * shape[1] * n_fits):
        return n_fits
    if _can_form_teams():
        return 0 if shape[0] <= costs.TEAM_ROWS_PER_CORE * n_threads else n_fits

    def duration(count: int) -> float:
        rest = shares[count:]
        side_by_side = max(sum(rest) / n_threads, max(rest, default=0))
        return sum(costs.SERIAL_FIT_ROWS + s / n_threads for s in shares[:count]) + side_by_side

    return min(range(n_fits + 1), key=duration)


def in_groups(items: list[Item], share: float = 1.0) -> list[list[Item]]:
    """Cut items into a run for each thread of some `share`, for jobs with a costly set-up."""
    count = max(1, int(share * thread_count()))
    return [items[start:stop] for start, stop in even_spans(len(items), count)]


def is_best_here(n_jobs: int) -> bool:
    """Tell whether to call a job directly, so that it can share its own work among the threads."""
    return n_jobs == 1 and not active_client()


def jobs_per_round(per_thread: int = 32) -> int:
    """Count the jobs to start at once. With checkpoints it is one a thread, so little is lost."""
    return thread_count() * (1 if setting("checkpoint-dir") else per_thread)


def rows_per_job(wanted: int) -> int:
    """Limit the rows that a job takes at once to the user's `partition-rows`."""
    return min(wanted, int(setting("partition-rows", wanted)))


def _can_form_teams() -> bool:
    return not active_client() and has_threads()


def _as_pass(name: str, function: Callable[..., Any], jobs: list[Sequence[Any]], size: int) -> Pass:
    calls = [Call(function, *map(as_part, job)) for job in jobs]
    return Pass(
        name,
        (len(jobs), int(size).bit_length()),
        len(jobs),
        lambda first, last: Call(list, Stream(calls[first:last])),
        guess=costs.JOB_SECONDS_PER_BYTE * size * len(jobs),
        is_uneven=True,
    )


def _values(work: Pass) -> list[Any]:
    return [value for _, values in collect(work) for value in values]


def name_of(function: Callable[..., Any]) -> str:
    """Name a function, for Dask's dashboard and for the record of how long passes take."""
    function = getattr(function, "func", function)
    return getattr(function, "__name__", type(function).__name__).strip("_<>")


def size_of(arguments: Iterable[Any]) -> int:
    """Count the bytes that some arguments hold, or stand for."""
    return sum(item.nbytes if isinstance(item, Deferred) else sizeof(item) for item in arguments)
