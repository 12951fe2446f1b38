"""Who is working for a client. This ends the waits in which Dask would stay for ever."""

import logging
import time
from pkgutil import resolve_name
from typing import Any, NamedTuple, Protocol
from weakref import WeakKeyDictionary

from dask.utils import parse_timedelta

from distml import __version__
from distml.core.errors import ClusterError
from distml.runtime.settings import setting

logger = logging.getLogger("distml.progress")

POLL_SECONDS = 0.5

_FIRST_INQUIRY_SECONDS, _LONGEST_SILENCE_SECONDS = 2, 60


class Shortage(NamedTuple):
    """Why there are no workers, and whether waiting for them is of no use."""

    reason: str
    is_final: bool = False


class Supply(Protocol):
    """Batch jobs that are to bring some workers."""

    n_workers: int

    def shortage(self) -> Shortage: ...


class Roster:
    """The workers of one client that are known to run this version of distml."""

    def __init__(self) -> None:
        self.supply: Supply | None = None
        self._known: set[str] = set()
        self._most_workers = 1

    @property
    def has_workers(self) -> bool:
        return bool(self._known)

    def refresh(self, client: Any) -> set[str]:
        """Return the addresses of the connected workers, after checking any newcomers."""
        present = set(client.nthreads())
        if lost := self._known - present:
            logger.info("lost %s; %d connected", ", ".join(sorted(lost)), len(present))
        self._known &= present
        if newcomers := present - self._known:
            from distml.runtime.orphans import ReleaseOrphans

            self._known |= _same_version(client, newcomers)
            client.register_plugin(ReleaseOrphans())
            logger.info("workers connected: %d", len(present))
        self._most_workers = max(self._most_workers, len(present))
        return present

    def wait_for_a_worker(self, client: Any) -> None:
        """Return as soon as a worker can take tasks, or raise with the reason why none can."""
        if self._is_ready(client):
            return
        is_queued = self.supply or getattr(client.cluster, "job_cls", None)  # as in dask-jobqueue
        patience = parse_timedelta(
            setting("worker-timeout", "1 hour" if is_queued else "5 minutes")
        )
        started, next_inquiry = time.monotonic(), _FIRST_INQUIRY_SECONDS
        request = client.submit(int, pure=False)  # an adaptive cluster starts none without a task
        try:
            while not self._is_ready(client):
                waited = time.monotonic() - started
                if waited > min(next_inquiry, patience):
                    self._inquire(client, waited, patience)
                    next_inquiry += min(next_inquiry, _LONGEST_SILENCE_SECONDS)
                time.sleep(POLL_SECONDS / 5)
        finally:
            request.release()

    def _is_ready(self, client: Any) -> bool:
        return bool(self.refresh(client)) and _is_any_awake(client)

    def _inquire(self, client: Any, waited: float, patience: float) -> None:
        planned = self.supply.n_workers if self.supply else len(getattr(client.cluster, "plan", ()))
        summary = f"0 of {planned or self._most_workers} workers are ready after {waited:.0f} s"
        if self._known:
            shortage = Shortage("all have paused for lack of memory")
        else:
            shortage = self.supply.shortage() if self.supply else Shortage("none is connected")
        if shortage.is_final:
            raise ClusterError(f"{summary}: {shortage.reason}")
        if waited > patience:
            advice = "to wait longer, raise --worker-timeout (distml.worker-timeout)"
            raise ClusterError(f"{summary}: {shortage.reason}; {advice}")
        logger.info("%s: %s; waiting up to %.0f s", summary, shortage.reason, patience)


_rosters: WeakKeyDictionary[Any, Roster] = WeakKeyDictionary()


def roster_of(client: Any) -> Roster:
    return _rosters.setdefault(client, Roster())


def _same_version(client: Any, workers: set[str]) -> set[str]:
    """Return the workers that answer, and raise if one has another distml or none."""
    # A function of the standard library can be sent to a worker that lacks ours.
    answers = client.run(resolve_name, "distml:__version__", workers=[*workers], on_error="return")
    for worker, answer in sorted(answers.items()):
        if isinstance(answer, ImportError | str) and answer != __version__:
            has = f"distml {answer}" if isinstance(answer, str) else f"no distml ({answer})"
            raise ClusterError(f"worker {worker} has {has}, but the driver has {__version__}")
    return {worker for worker, answer in answers.items() if answer == __version__}


def _is_any_awake(client: Any) -> bool:
    """A paused worker ends the task that it is on, and starts no other."""
    return any(
        info["status"] != "paused" or info["metrics"]["task_counts"].get("executing")
        for info in client.scheduler_info(n_workers=-1)["workers"].values()
    )
