"""Settings of execution, read from Dask's config under `distml`, and where code is running."""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import dask.config
from dask.base import get_scheduler
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from distml.core.errors import ClusterError

# Fits on any machine that can import NumPy, which spares small jobs the import of distributed.
SMALL_BYTES = 2**26

# The driver's settings travel with each task, as workers have a config of their own.
task_settings: ContextVar[dict[str, Any] | None] = ContextVar("task_settings", default=None)


def current_settings() -> dict[str, Any]:
    """Return every `distml.*` setting in force here."""
    inherited = task_settings.get()
    return dict(dask.config.get("distml", {})) if inherited is None else inherited


def setting(name: str, default: Any = None) -> Any:
    """Return the setting `distml.<name>`."""
    value = dask.config.get(name, None, config=current_settings())
    return default if value is None else value


def current_worker() -> Any:
    """Return the Dask worker that is running this thread's task, or None."""
    if "distributed" not in sys.modules:
        return None
    from distributed import get_worker

    try:
        return get_worker()
    except ValueError:
        return None


def inside_task() -> bool:
    """Tell whether this code is itself one of several running side by side."""
    return task_settings.get() is not None or current_worker() is not None


def active_client() -> Any:
    """Return the `distributed.Client` that work should go to, or None to stay in this process."""
    if "distributed" not in sys.modules or inside_task():
        return None
    return getattr(get_scheduler(), "__self__", None)


@contextmanager
def scheduler_watched(client: Any) -> Iterator[None]:
    """Blame the cluster for a broken connection, which would pass for a bad file."""
    try:
        yield
    except (OSError, RuntimeError, AttributeError) as error:
        if isinstance(error, OSError) or client.status != "running":
            raise ClusterError(f"lost the connection to the scheduler: {error}") from error
        raise


def workers_threads(client: Any) -> list[int]:
    """Return each connected worker's count of threads."""
    with scheduler_watched(client):
        return list(client.nthreads().values())


def thread_count() -> int:
    """Count the tasks that can run at once. Results must never depend on it."""
    if client := active_client():
        return max(1, sum(workers_threads(client)))
    return 1 if inside_task() else dask.config.get("num_workers", None) or CPU_COUNT


def whereabouts() -> str:
    """Name this process, for an error message."""
    worker = current_worker()
    host = socket.gethostname()
    return f"worker {worker.address} on {host}" if worker else f"host {host}"


def memory_budget() -> int:
    """Return the bytes that one process may fill: by default half of its memory limit."""
    if configured := setting("memory-budget"):
        return parse_bytes(configured)
    from distributed.system import MEMORY_LIMIT

    limits = [MEMORY_LIMIT, setting("worker-memory")]
    if worker := current_worker():
        limits.append(worker.memory_manager.memory_limit)
    elif client := active_client():
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        limits += [info["memory_limit"] for info in workers]
    return min(limit for limit in limits if limit) // 2


def fits(n_bytes: float) -> bool:
    """Tell whether a process may hold a cache of this size.

    A fit holds up to three at once (rows, a search index, a working set), so each gets a third.
    """
    if n_bytes <= SMALL_BYTES and not setting("memory-budget"):
        return True
    return 3 * n_bytes <= memory_budget()
