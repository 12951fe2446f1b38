"""Run parts: on the active client, else on threads, and inside a task on what is left for it."""

import asyncio
import logging
import time
import warnings
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, wait
from typing import Any

import dask.config
import dask.local
import dask.threaded
from dask.base import get_scheduler

from distml.core.errors import ClusterError
from distml.core.progress import time_left
from distml.runtime.blas import single_blas_thread
from distml.runtime.graph import Graph
from distml.runtime.parts import Part
from distml.runtime.roster import POLL_SECONDS, roster_of
from distml.runtime.settings import active_client, configured_client, inside_task, scheduler_watched
from distml.runtime.teams import current_team

logger = logging.getLogger("distml.progress")

_LOG_SECONDS = 60


def compute(parts: Sequence[Part], name: str = "") -> list[Any]:
    """Evaluate each part as one task, and return the values."""
    if parts and (client := active_client()):
        return fetch(client, submit(client, parts, name))
    return compute_here(parts, name)


def compute_here(parts: Sequence[Part], name: str = "") -> list[Any]:
    """As `compute`, but never on a cluster: for work on the driver's values, not worth sending."""
    if not parts:
        return []
    graph = Graph(parts, stays_here=True, name=name)
    if len(graph.tasks) == 1:  # a lone task needs no scheduler
        return [graph.tasks[graph.keys[0]]({})]
    with single_blas_thread():  # once, and not as each task comes and goes
        return list(_local_scheduler()(graph.tasks, graph.keys))


def shares_memory() -> bool:
    """Tell whether tasks that run here can write into the caller's arrays."""
    return has_threads() or _local_scheduler() is dask.local.get_sync


def has_threads() -> bool:
    """Tell whether tasks that run here go to threads."""
    return current_team() is not None or _local_scheduler() is dask.threaded.get


def _local_scheduler() -> Any:
    if team := current_team():
        return team.get
    if inside_task():
        return dask.local.get_sync
    # Without a configured one, Dask would import distributed to look for a client.
    is_configured = dask.config.get("scheduler", None) and not configured_client()
    return get_scheduler() if is_configured else dask.threaded.get


def await_workers(client: Any) -> None:
    """Return once the cluster has had a worker that runs this version of distml."""
    if not roster_of(client).has_workers:
        with scheduler_watched(client):
            roster_of(client).wait_for_a_worker(client)


def submit(
    client: Any, parts: Sequence[Part], name: str = "", homes: Sequence[str] = ()
) -> list[Any]:
    """Start parts on a cluster, and return their futures. What a worker loses is recomputed.

    `homes` are the workers that the parts would best run on.
    """
    await_workers(client)
    graph, wishes = Graph(parts, client=client, name=name), {}
    if homes and "workers" not in dask.get_annotations():
        by_key = defaultdict(list, zip(graph.keys, ([home] for home in homes), strict=True))
        wishes = {"workers": by_key.__getitem__, "allow_other_workers": True}
    with scheduler_watched(client), warnings.catch_warnings(), dask.annotate(**wishes):
        # Dask advises scattering, but scattered data is lost with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        futures = client.get(graph.tasks, [*graph.keys, *graph.arrivals], sync=False)
    for held, future in zip(graph.arrivals.values(), futures[len(parts) :], strict=True):
        held.future = future
    return futures[: len(parts)]


def fetch(client: Any, futures: list[Any]) -> list[Any]:
    """Fetch results, and say so when it is the cluster that fails."""
    from distributed import KilledWorker

    gathering = client.gather(futures, asynchronous=True)
    results = asyncio.run_coroutine_threadsafe(gathering, client.loop.asyncio_loop)
    try:
        with scheduler_watched(client):
            _wait(client, results, futures)
        return results.result()
    except KilledWorker as error:
        raise ClusterError(
            f"{error.allowed_failures + 1} workers died on one task, the last of them "
            f"{error.last_worker.address}; if they ran out of memory, give each more, "
            "or lower --memory-budget or --partition-rows"
        ) from error
    except (CancelledError, asyncio.CancelledError) as error:
        raise ClusterError(f"the scheduler dropped the work: {error}") from error
    finally:
        results.cancel()


def _wait(client: Any, results: Future, futures: list[Any]) -> None:
    roster, started, n_lines = roster_of(client), time.monotonic(), 0
    while not wait([results], POLL_SECONDS).done:
        roster.wait_for_a_worker(client)
        if (seconds := time.monotonic() - started) > (n_lines + 1) * _LOG_SECONDS:
            n_lines += 1
            _report(sum(future.done() for future in futures), len(futures), seconds)
    roster.refresh(client)  # a newcomer may have had a hand in the results


def _report(n_done: int, n_parts: int, seconds: float) -> None:
    left = f", {time_left(seconds * (n_parts - n_done) / n_done)}" if n_done else ""
    logger.info("this pass: %d of %d parts done after %.0f s%s", n_done, n_parts, seconds, left)
