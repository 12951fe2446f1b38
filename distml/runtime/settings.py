"""Settings of execution, read from Dask's config under `distml`, and where code is running."""

import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import dask.config
from dask.base import get_scheduler
from dask.system import CPU_COUNT
from dask.utils import parse_bytes

from distml.core.errors import ClusterError
from distml.runtime.forks import inherited_clients
from distml.runtime.teams import current_team

# Fits on any machine that can import NumPy, which spares small jobs the import of distributed.
SMALL_BYTES = 2**26

# Asking the scheduler takes as long as a short pass.
_CENSUS_SECONDS = 1.0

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


def configured_client() -> Any:
    """Return the `distributed.Client` that Dask would use here, if there is one."""
    return getattr(get_scheduler(), "__self__", None) if "distributed" in sys.modules else None


def active_client() -> Any:
    """Return the `distributed.Client` that work should go to, or None to stay in this process."""
    if "distributed" not in sys.modules or inside_task():
        return None
    client = configured_client()
    return None if client is None or client in inherited_clients else client


@contextmanager
def scheduler_watched(client: Any) -> Iterator[None]:
    """Blame the cluster for a broken connection, which would pass for a bad file."""
    try:
        yield
    except (OSError, RuntimeError, AttributeError) as error:
        if isinstance(error, OSError) or client.status != "running":
            raise ClusterError(f"lost the connection to the scheduler: {error}") from error
        raise


_census: WeakKeyDictionary[Any, tuple[float, dict[str, Any]]] = WeakKeyDictionary()


def workers_of(client: Any) -> dict[str, Any]:
    """Return the scheduler's recent facts about each worker, by address."""
    taken, workers = _census.get(client, (0.0, {}))
    if not workers or time.monotonic() > taken + _CENSUS_SECONDS:
        with scheduler_watched(client):
            workers = client.scheduler_info(n_workers=-1)["workers"]
        _census[client] = time.monotonic(), workers
    return workers


def local_thread_count() -> int:
    """Count the tasks that can run at once in this process. Results must never depend on it."""
    if team := current_team():
        return team.share()
    return 1 if inside_task() else dask.config.get("num_workers", None) or CPU_COUNT


def thread_count() -> int:
    """The same on the active cluster, if there is one."""
    if client := active_client():
        return max(1, sum(worker["nthreads"] for worker in workers_of(client).values()))
    return local_thread_count()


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
        limits += [info["memory_limit"] for info in workers_of(client).values()]
    return min(limit for limit in limits if limit) // 2


def fits(n_bytes: float, share: float = 1 / 3) -> bool:
    """Tell whether a process may hold this much, within a share of its budget.

    A fit may copy up to three things whole (rows, a search index, a working set).
    """
    if n_bytes <= SMALL_BYTES and not setting("memory-budget"):
        return True
    return n_bytes <= share * memory_budget()
