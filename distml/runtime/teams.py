"""Jobs that run side by side on threads, and share those that have no job of their own."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

import dask.local

# Jobs are often between passes, so each idle thread is offered to this many of them.
_OFFERS = 2

_this_thread = threading.local()


class Team:
    """A job has one thread while there are enough jobs for all, and more as the others end."""

    def __init__(self, n_threads: int, n_jobs: int) -> None:
        self._n_threads, self._n_unfinished = n_threads, n_jobs
        self._helpers = ThreadPoolExecutor(_OFFERS * n_threads)
        self._lock, self._is_closed = threading.Lock(), False

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run one of the jobs on this thread."""
        outer, _this_thread.team = current_team(), self
        try:
            return function(*arguments)
        finally:
            _this_thread.team = outer
            with self._lock:
                self._n_unfinished -= 1

    def share(self) -> int:
        """Count the threads for a job's next pass."""
        if self._is_closed:  # by Ctrl-C or another job's error, so nobody waits for this one
            raise CancelledError
        return threads_per_job(self._n_threads, self._n_unfinished)

    def get(self, tasks: dict[Any, Any], keys: list[Any]) -> Any:
        """Dask's scheduler, on a job's share of the threads."""
        if (n_threads := self.share()) == 1:
            return dask.local.get_sync(tasks, keys)
        return dask.local.get_async(self._submit, n_threads, tasks, keys)

    def close(self) -> None:
        self._is_closed = True
        self._helpers.shutdown(wait=False)

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        return self._helpers.submit(copy_context().run, function, *arguments)


def threads_per_job(n_threads: int, n_jobs: int) -> int:
    """Count a job's own thread and those of the idle ones that it is offered."""
    return max(1, min(n_threads - n_jobs + 1, _OFFERS * n_threads // n_jobs))


def current_team() -> Team | None:
    """Return the team whose job this thread is running, if any."""
    return getattr(_this_thread, "team", None)
