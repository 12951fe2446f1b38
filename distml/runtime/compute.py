"""Run parts: on the active client, else on threads, and inside a task one after another."""

import asyncio
import logging
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import CancelledError, Future, wait
from typing import Any

import dask.config
import dask.local
import dask.threaded
from dask.base import get_scheduler

from distml.core.errors import ClusterError
from distml.runtime.graph import Call, Graph, Part
from distml.runtime.roster import POLL_SECONDS, roster_of
from distml.runtime.settings import active_client, inside_task, scheduler_watched

logger = logging.getLogger("distml.progress")

_LOG_SECONDS = 60


def compute(parts: Sequence[Part]) -> list[Any]:
    """Evaluate each part as one task, and return the values."""
    if parts and (client := active_client()):
        return _gather(client, _submit(client, Graph(parts)))
    return compute_here(parts)


def compute_here(parts: Sequence[Part]) -> list[Any]:
    """As `compute`, but never on a cluster: for work on the driver's values, not worth sending."""
    if not parts:
        return []
    graph = Graph(parts)
    if len(graph.tasks) == len(graph.values) + 1:  # a lone task needs no scheduler
        return [graph.tasks[graph.keys[0]](graph.values)]
    return list(_local_scheduler()(graph.tasks, graph.keys))


def shares_memory() -> bool:
    """Tell whether tasks run in this process, where they can write into the caller's array."""
    return not active_client() and _local_scheduler() in (dask.local.get_sync, dask.threaded.get)


def _local_scheduler() -> Any:
    if inside_task():
        return dask.local.get_sync
    # Without a configured one, Dask would import distributed to look for a client.
    is_configured = dask.config.get("scheduler", None) and not active_client()
    return get_scheduler() if is_configured else dask.threaded.get


def persist(parts: Sequence[Part]) -> list[Part]:
    """Evaluate parts and leave the values where they are. What a worker loses is recomputed."""
    client = active_client()
    if not client or not parts:
        return compute(parts)
    return _submit(client, Graph(parts))


def finish(parts: Sequence[Part]) -> None:
    """Wait until persisted parts are ready, and raise the error of any that failed."""
    if active_client():
        compute([Call(_discard, part) for part in parts])


def _discard(value: Any) -> None:
    """Depend on a value without sending it to the driver."""


def _submit(client: Any, graph: Graph) -> list[Any]:
    with scheduler_watched(client), warnings.catch_warnings():
        if not roster_of(client).has_workers:
            roster_of(client).wait_for_a_worker(client)
        # Dask advises scattering, but scattered data is lost with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.get(graph.tasks, graph.keys, sync=False)


def _gather(client: Any, futures: list[Any]) -> list[Any]:
    """Fetch results, and say so when it is the cluster that fails."""
    from distributed import KilledWorker

    fetch = client.gather(futures, asynchronous=True)
    results = asyncio.run_coroutine_threadsafe(fetch, client.loop.asyncio_loop)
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
    roster.call(client)  # a newcomer may have had a hand in the results


def time_left(seconds: float) -> str:
    """Word an estimate, no more finely than it deserves."""
    if seconds < 100:
        return f"about {max(seconds, 1):.0f} s left"
    minutes = seconds / 60
    return f"about {minutes:.0f} min left" if minutes < 100 else f"about {minutes / 60:.1f} h left"


def _report(n_done: int, n_parts: int, seconds: float) -> None:
    left = f", {time_left(seconds * (n_parts - n_done) / n_done)}" if n_done else ""
    logger.info("this pass: %d of %d parts done after %.0f s%s", n_done, n_parts, seconds, left)
