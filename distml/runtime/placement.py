"""Where a pass runs, and in how many tasks. No result depends on either.

Every pass is timed, and the next one like it is planned from that.
"""

import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from dask.delayed import Delayed
from dask.sizeof import sizeof
from dask.task_spec import TaskRef

from distml.core.options import check_choice
from distml.runtime import costs
from distml.runtime.compute import await_workers, compute_here, fetch
from distml.runtime.deadline import check_deadline
from distml.runtime.partitions import Span
from distml.runtime.parts import Call, Held, Part, Stream, inputs_of
from distml.runtime.roster import roster_of
from distml.runtime.settings import (
    SMALL_BYTES,
    active_client,
    fits,
    local_thread_count,
    setting,
    thread_count,
)

# The cluster is what the user asked for, so it gets a long pass even if it is a little slower.
_CLUSTER_ALLOWANCE, _LONG_PASS_SECONDS = 1.1, 2.0

# The most that the driver takes over from the workers, so that its memory has a bound.
_MOST_FETCHED_BYTES = 4 * SMALL_BYTES

# With this many leaves, timing one beforehand costs little.
_LEAVES_FOR_A_TRIAL = 32

# A long leaf takes as long as scheduling this many tasks.
_LONG_LEAF_TASKS = 20

_UNTIMED_WAVES = 4
_MOST_TIMINGS = 1000


@dataclass(frozen=True)
class Pass:
    """Work that is cut into leaves. `task(first, last)` is the part for a run of them.

    Passes of one `name` and `size` take about as long. `guess` is the CPU seconds of a first one,
    if anything is known. `n_bytes` is about the size of all that is returned or kept. `weights`
    are the leaves' shares of the work, and on a cluster tasks only begin at `shard_edges`.
    If it `is_uneven`, long leaves are not joined, so that a free core can take the next.
    """

    name: str
    size: Hashable
    n_leaves: int
    task: Callable[[int, int], Part]
    guess: float | None = None
    n_bytes: int = 0
    weights: np.ndarray | None = None
    shard_edges: Sequence[int] | None = None
    stays_here: bool = False
    is_uneven: bool = False


class Plan(NamedTuple):
    """The leaves of each task, and the client that runs them, or None for this process."""

    client: Any
    spans: list[Span]


_timings: dict[Hashable, float] = {}


def timed(part: Part) -> Part:
    """Return a part for the CPU seconds that another takes, and its value."""
    return Call(_time, Stream([part]))


def _time(lazy: Iterable[Any]) -> tuple[float, Any]:
    started = time.thread_time()
    (value,) = lazy
    return time.thread_time() - started, value


def note_time(work: Pass, seconds: float) -> None:
    if len(_timings) > _MOST_TIMINGS:
        _timings.clear()
    _timings[work.name, work.size] = seconds


def plan(work: Pass, *, keeps: bool = False) -> Plan:
    """Choose the cheapest way to run a pass, and bring its inputs here if that is where it runs.

    `keeps` says that the results stay where they are made.
    """
    check_deadline()
    seconds = _timings.get((work.name, work.size), work.guess)
    if work.stays_here or (client := active_client()) is None:
        return _plan_here(work, seconds, local_thread_count())
    await_workers(client)
    inputs = _Inputs.of(work.task(0, work.n_leaves), client)
    supply = roster_of(client).supply
    n_threads = max(thread_count(), supply.n_workers if supply else 1)
    if _must_use_workers() or not inputs.may_come_here(work.n_bytes if keeps else 0):
        return _plan_there(work, seconds, client, n_threads, max(len(inputs.there), n_threads))
    if seconds is None and not inputs.there and work.n_leaves >= _LEAVES_FOR_A_TRIAL:
        seconds = compute_here([timed(work.task(0, 1))])[0][0] * work.n_leaves
    # The driver of batch jobs is on a shared machine, and no driver outdoes the workers it started.
    n_own = 1 if supply else min(local_thread_count(), n_threads)
    if _is_cheaper_there(work, seconds, inputs, n_own, n_threads):
        return _plan_there(work, seconds, client, n_threads, len(inputs.there))
    if inputs.there:
        values = fetch(client, [held.future for held in inputs.there])
        for held, value in zip(inputs.there, values, strict=True):
            held.value = value
    return _plan_here(work, seconds, n_own)


def is_kept_here(n_bytes: int) -> bool:
    """Tell whether rows of this size are best held whole by this process."""
    is_small = n_bytes <= SMALL_BYTES and not _must_use_workers()
    return (is_small or active_client() is None) and fits(n_bytes)


def _must_use_workers() -> bool:
    placement = setting("placement", "workers" if setting("partition-rows") else "auto")
    check_choice("distml.placement", placement, ("auto", "workers"))
    return placement == "workers"


class _Inputs(NamedTuple):
    """What a pass reads: held values that are only `there`, and the bytes of those that are here.

    A `foreign` input is part of a user's dask collection, which may be anywhere.
    """

    there: list[Held]
    bytes_here: int
    bytes_to_send: float
    is_foreign: bool

    @classmethod
    def of(cls, part: Part, client: Any) -> "_Inputs":
        there, bytes_here, bytes_to_send, is_foreign = [], 0, 0.0, False
        for item in inputs_of(part):
            if isinstance(item, Delayed | TaskRef):
                is_foreign = True
            elif not isinstance(item, Held):
                bytes_here += (size := sizeof(item))
                bytes_to_send += size
            elif item.is_here:
                bytes_here += item.n_bytes
                bytes_to_send += 0 if item.is_on(client) else item.n_bytes / costs.PASSES_PER_MOVE
            else:
                there.append(item)
        return cls(there, bytes_here, bytes_to_send, is_foreign)

    @property
    def bytes_there(self) -> int:
        return sum(held.n_bytes for held in self.there)

    def may_come_here(self, n_bytes_kept: int) -> bool:
        """The driver takes on little, or a few times what the user has already put in it."""
        is_small = n_bytes_kept <= max(SMALL_BYTES, 4 * self.bytes_here)
        has_room = self.bytes_there <= _MOST_FETCHED_BYTES and fits(self.bytes_there + n_bytes_kept)
        return is_small and has_room and not self.is_foreign


def _is_cheaper_there(
    work: Pass, seconds: float | None, inputs: _Inputs, n_own: int, n_threads: int
) -> bool:
    if seconds is None:
        return bool(inputs.there)
    fetching = inputs.bytes_there / costs.PASSES_PER_MOVE / costs.BYTES_PER_SECOND
    here = fetching + costs.pass_seconds(seconds, n_own, costs.THREAD_TASK_SECONDS)
    sending = (
        inputs.bytes_to_send + (0 if inputs.there else work.n_bytes)
    ) / costs.BYTES_PER_SECOND
    there = sending + costs.pass_seconds(seconds, n_threads, costs.CLUSTER_TASK_SECONDS)
    allowance = _CLUSTER_ALLOWANCE if here > _LONG_PASS_SECONDS else 1
    return there + costs.CLUSTER_PASS_SECONDS < allowance * here


def _plan_here(work: Pass, seconds: float | None, n_threads: int) -> Plan:
    if n_threads == 1:
        return Plan(None, [(0, work.n_leaves)])
    count = _task_count(work, seconds, n_threads, costs.THREAD_TASK_SECONDS)
    return Plan(None, _runs(range(work.n_leaves + 1), work.weights, count))


def _plan_there(
    work: Pass, seconds: float | None, client: Any, n_threads: int, n_holders: int
) -> Plan:
    """Each worker that holds a share gets a task, or that share would have to move."""
    count = max(
        _task_count(work, seconds, n_threads, costs.CLUSTER_TASK_SECONDS), min(n_holders, n_threads)
    )
    if work.shard_edges is None:
        return Plan(client, _runs(range(work.n_leaves + 1), None, count))
    return Plan(client, _runs(work.shard_edges, None, count))


def _task_count(work: Pass, seconds: float | None, n_threads: int, task_seconds: float) -> int:
    if seconds is None:
        return n_threads * (_UNTIMED_WAVES if task_seconds < costs.CLUSTER_TASK_SECONDS else 1)
    if work.is_uneven and seconds > _LONG_LEAF_TASKS * task_seconds * work.n_leaves:
        return work.n_leaves
    return costs.task_count(seconds, n_threads, task_seconds)


def _runs(edges: Sequence[int], weights: np.ndarray | None, count: int) -> list[Span]:
    """Join the spans between edges into at most `count` runs of about equal weight."""
    n_spans = len(edges) - 1
    if count >= n_spans:
        return list(pairwise(edges))
    if weights is None:
        places = [index * n_spans // count for index in range(count + 1)]
    else:
        middles = (np.cumsum(weights) - weights / 2) / (weights.sum() or 1)
        places = sorted({0, *middles.searchsorted(np.arange(1, count) / count).tolist(), n_spans})
    return list(pairwise(edges[place] for place in places))
