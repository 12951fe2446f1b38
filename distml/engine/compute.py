"""Run parts: on the active client, else on threads, and inside a task one after another."""

import asyncio
import time
import warnings
from collections.abc import Sequence
from concurrent.futures import wait
from typing import Any

import dask.local
import dask.threaded
from dask.base import get_scheduler
from dask.utils import parse_timedelta

from distml.engine.graph import Call, Graph, Part
from distml.engine.settings import active_client, inside_task, setting
from distml.errors import ClusterError

_POLL_SECONDS = 0.5


def compute(parts: Sequence[Part]) -> list[Any]:
    """Evaluate each part as one task, and return the values."""
    if not parts:
        return []
    graph = Graph(parts)
    if client := active_client():
        return _gather(client, _submit(client, graph))
    if len(graph.tasks) == len(graph.values) + 1:  # a lone task needs no scheduler
        return [graph.tasks[graph.keys[0]](graph.values)]
    get = dask.local.get_sync if inside_task() else get_scheduler() or dask.threaded.get
    return list(get(graph.tasks, graph.keys))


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
    with warnings.catch_warnings():
        # Dask advises scattering, but scattered data is lost with its worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.get(graph.tasks, graph.keys, sync=False)


def _gather(client: Any, futures: list[Any]) -> list[Any]:
    """Fetch results, giving up where Dask would wait for ever: when no worker is left."""
    patience = parse_timedelta(setting("worker-timeout", "5 minutes"))
    fetch = client.gather(futures, asynchronous=True)
    results = asyncio.run_coroutine_threadsafe(fetch, client.loop.asyncio_loop)
    last_seen, most_workers = time.monotonic(), 1
    try:
        while not wait([results], _POLL_SECONDS).done:
            if n_workers := len(client.nthreads()):
                last_seen, most_workers = time.monotonic(), max(most_workers, n_workers)
            elif time.monotonic() - last_seen > patience:
                expected = max(most_workers, len(getattr(client.cluster, "plan", ())))
                raise ClusterError(
                    f"0 of {expected} workers are connected after {patience:g} s; "
                    "start some, or raise distml.worker-timeout"
                )
        return results.result()
    finally:
        results.cancel()
