"""Worker jobs in a batch queue: submitted through dask-jobqueue, and replaced when they end."""

import logging
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import dask.config
from dask.utils import parse_bytes, parse_timedelta

from distml.core.errors import ClusterError
from distml.core.extras import import_extra
from distml.runtime.clusters import slurm
from distml.runtime.clusters.head import Head, last_words, worker_environment
from distml.runtime.clusters.job_spec import JobSpec
from distml.runtime.roster import Shortage

logger = logging.getLogger("distml.progress")

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 60


@dataclass
class _Submitted:
    """`last_seen` is when one of the job's workers was last connected."""

    name: str
    job_id: str
    cancel_command: list[str]
    log: Path
    last_seen: float | None = None


class WorkerJobs:
    """A fixed number of jobs. One that never had a worker is not replaced: it would fail again."""

    def __init__(self, spec: JobSpec) -> None:
        self._spec, options = spec, spec.options
        self.interface = spec.interface
        self.n_workers = spec.n_jobs * options["processes"]
        self.worker_memory = parse_bytes(options["memory"]) // options["processes"]
        self._job_class = _job_class(spec.system)
        self._jobs: list[_Submitted] = []
        self._numbers = count()

    @contextmanager
    def started(self, head: Head) -> Iterator[None]:
        """Keep the jobs going. The head's janitor cancels them, however this process ends."""
        self._head = head
        self._logs = Path(self._spec.log_directory or head.folder).expanduser().absolute()
        self._logs.mkdir(parents=True, exist_ok=True)
        self._jobs = [self._submit() for _ in range(self._spec.n_jobs)]
        keeper = threading.Thread(target=self._keep, args=[done := threading.Event()], daemon=True)
        keeper.start()
        try:
            yield
        finally:
            done.set()
            keeper.join()

    def shortage(self) -> Shortage:
        jobs = list(self._jobs)
        if any(entry.last_seen is not None for entry in jobs):
            return Shortage("their jobs are being replaced")
        if self._spec.system != "slurm":
            return Shortage(f"job {jobs[0].job_id} has not connected to {self._head.address}")
        return slurm.explain(
            [slurm.JobId.of(entry.job_id) for entry in jobs], last_words(jobs[0].log)
        )

    def _submit(self) -> _Submitted:
        name = f"{self._head.folder.name}-{next(self._numbers)}"
        job = self._describe(name, log := self._logs / f"{name}.log")
        program = job.submit_command
        if is_slurm := self._spec.system == "slurm":
            job.submit_command, job.job_id_regexp = slurm.SUBMIT_COMMAND, slurm.SUBMITTED
        try:
            self._head.cluster.sync(job.start)
        except (RuntimeError, OSError) as error:
            cause = str(error).rpartition("stderr:")[2].strip()
            raise ClusterError(f"{program} did not take a worker job: {cause}") from error
        cancel = (
            slurm.JobId.of(job.job_id).cancel_command()
            if is_slurm
            else [*shlex.split(job.cancel_command), job.job_id]
        )
        self._head.janitor.run_at_end(cancel)
        logger.info("submitted worker job %s", job.job_id)
        return _Submitted(name, job.job_id, cancel, log)

    def _describe(self, name: str, log: Path) -> Any:
        """Make a job. Our paths go where they can be quoted, which a script's header is not."""
        options: dict[str, Any] = {
            "job_name": "distml-worker",
            "python": shlex.quote(sys.executable),
        }
        options |= self._spec.options
        exports = [f"export {key}={shlex.quote(v)}" for key, v in worker_environment().items()]
        setup = [f"exec >>{shlex.quote(str(log))} 2>&1 || exit", *exports]
        ours = {
            "job_extra_directives": ["-o /dev/null", "-e /dev/null"],
            "job_script_prologue": setup,
            "worker_extra_args": list(map(shlex.quote, self._head.worker_flags())),
        }
        for key, lines in ours.items():
            site_wide = dask.config.get(f"jobqueue.{self._spec.system}.{key}", None)
            theirs = options.get(key, site_wide) or []
            options[key] = lines + (theirs.splitlines() if isinstance(theirs, str) else theirs)
        try:
            with dask.config.set(_queue_walltime(self._spec.system)):
                return self._job_class(self._head.address, name=name, **options)
        except TypeError as error:
            raise ValueError(f"cannot describe the worker jobs: {error}") from error

    def _keep(self, done: threading.Event) -> None:
        while not done.wait(_POLL_SECONDS):
            try:
                self._replace_lost_jobs()
            except ClusterError as error:
                logger.warning("%s; trying again in %d s", error, _RETRY_SECONDS)
                done.wait(_RETRY_SECONDS)

    def _replace_lost_jobs(self) -> None:
        """A worker that dies is restarted inside its job, so a job is given some time."""
        patience = parse_timedelta(dask.config.get("distributed.deploy.lost-worker-timeout"))
        names = self._head.worker_names()
        connected = {*names, *(name.rpartition("-")[0] for name in names)}
        for index, entry in enumerate(self._jobs):
            if entry.name in connected:
                entry.last_seen = time.monotonic()
            elif entry.last_seen is not None and time.monotonic() - entry.last_seen > patience:
                logger.info("replacing worker job %s, which has no workers left", entry.job_id)
                subprocess.run(entry.cancel_command, capture_output=True, check=False)
                self._jobs[index] = self._submit()


def _queue_walltime(system: str) -> dict[str, None]:
    """Unset dask-jobqueue's own half hour, which would take the place of the queue's default."""
    key = f"jobqueue.{system}.walltime"
    built_in = dask.config.get(key, None, config=dask.config.merge(*dask.config.defaults))
    is_chosen = dask.config.get(key, None, config=dask.config.collect()) is not None
    return {} if is_chosen or dask.config.get(key) != built_in else {key: None}


def _job_class(system: str) -> Any:
    handler = signal.getsignal(signal.SIGINT)
    dask_jobqueue = import_extra("dask_jobqueue", "cluster", "submitting worker jobs")
    if signal.getsignal(signal.SIGINT) is not handler:  # the import makes Ctrl-C exit with 0
        signal.signal(signal.SIGINT, handler)
    return getattr(dask_jobqueue, f"{system.upper()}Cluster").job_cls
