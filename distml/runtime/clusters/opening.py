"""The one context manager behind every kind of cluster."""

import logging
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask.config
from dask.utils import parse_bytes, parse_timedelta
from distributed import Client, LocalCluster, Security
from distributed.client import AllExit
from distributed.utils import silence_logging_cmgr

from distml.core.errors import ClusterError
from distml.core.options import check_count
from distml.runtime.clusters.allocation import Allocation
from distml.runtime.clusters.head import DASK_SETTINGS, LOOPBACK_HTTP, open_head
from distml.runtime.clusters.job_spec import read_job_spec
from distml.runtime.clusters.jobs import WorkerJobs
from distml.runtime.roster import roster_of
from distml.runtime.scratch import scratch_dir, watched_folder

PathLike = str | os.PathLike[str]


@contextmanager
def open_cluster(
    *,
    workers: int | None = None,
    memory_limit: str | None = None,
    jobs: PathLike | Mapping[str, Any] | None = None,
    allocation: bool = False,
    interface: str | None = None,
    scheduler: PathLike | None = None,
) -> Iterator[Client]:
    """Send the work done inside to a cluster. One that is started here requires mutual TLS.

    Parameters
    ----------
    workers : int, optional
        Start this many single-threaded local processes. The default is one a core.
    memory_limit : str, optional
        The memory of each, such as "2GB".
    jobs : path or dict, optional
        Submit worker jobs to SLURM, PBS, SGE or LSF, as a file like cluster/cluster.yaml says.
    allocation : bool
        Start workers on the tasks of the SLURM job that this process is part of.
    interface : str, optional
        With `jobs` or `allocation`, the network to use, such as "ib0". By default the scheduler
        listens on the address of this host's name.
    scheduler : str or path, optional
        The address or scheduler file of a running cluster, with Dask's own TLS settings.
    """
    is_batch = jobs is not None or allocation
    if (workers is not None) + (jobs is not None) + allocation + (scheduler is not None) > 1:
        raise ValueError("give only one of workers, jobs, allocation and scheduler")
    if memory_limit and (is_batch or scheduler is not None):
        raise ValueError("memory_limit is for local workers only")
    if interface and not is_batch:
        raise ValueError("interface is for batch jobs and allocations only")
    # Failures are raised instead. A cluster's own silence ends before its connections have closed.
    with silence_logging_cmgr(logging.CRITICAL), ExitStack() as stack:
        logging.getLogger("asyncio").addFilter(_is_not_about_a_dropped_fetch)
        if scheduler is not None:
            yield _join(stack, os.fspath(scheduler))
        else:
            stack.enter_context(dask.config.set(DASK_SETTINGS))
            yield (
                _batch(stack, jobs, interface) if is_batch else _local(stack, workers, memory_limit)
            )


def _is_not_about_a_dropped_fetch(record: logging.LogRecord) -> bool:
    """When we stop waiting for results, Dask leaves errors that asyncio prints as tracebacks."""
    return not (record.exc_info and isinstance(record.exc_info[1], AllExit))


def _local(stack: ExitStack, workers: int | None, memory_limit: str | None) -> Client:
    if workers is not None:
        check_count("workers", workers)
    if memory_limit and parse_bytes(memory_limit) < 1:
        raise ValueError(f"memory_limit must be a size such as 2GB, not {memory_limit!r}")
    folder, _ = stack.enter_context(watched_folder())
    try:
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            memory_limit=memory_limit or "auto",
            host="127.0.0.1",
            security=Security.temporary(),  # loopback is open to this machine's other users
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": LOOPBACK_HTTP},
            worker_dashboard_address=LOOPBACK_HTTP,
            local_directory=str(folder),
            silence_logs=logging.CRITICAL,
        )
    except RuntimeError as error:
        raise ClusterError(f"the local workers did not start: {error}") from error
    stack.enter_context(cluster)
    limit = min(nanny.memory_manager.memory_limit for nanny in cluster.workers.values())
    stack.enter_context(dask.config.set({"distml.worker-memory": limit}))
    return stack.enter_context(Client(cluster))


def _batch(stack: ExitStack, jobs: Any, interface: str | None) -> Client:
    """Return at once, so that bad input is found while the workers are still in the queue."""
    supply = Allocation() if jobs is None else WorkerJobs(read_job_spec(jobs))
    # The usual temporary folder is private to each node.
    parent = scratch_dir(Path.cwd())
    head = stack.enter_context(open_head(parent, interface or supply.interface))
    client = stack.enter_context(Client(head.cluster))
    stack.enter_context(supply.started(head))
    roster_of(client).supply = supply
    config = {"distml.scratch-dir": str(head.folder), "distml.worker-memory": supply.worker_memory}
    stack.enter_context(dask.config.set(config))
    return client


def _join(stack: ExitStack, scheduler: str) -> Client:
    is_address = re.search(r"://|:\d+$", scheduler) and not Path(scheduler).exists()
    try:
        client = Client(scheduler) if is_address else Client(scheduler_file=_awaited(scheduler))
    except (OSError, RuntimeError, TypeError) as error:  # the last two are for missing TLS keys
        raise ClusterError(f"cannot reach the scheduler {scheduler}: {error}") from error
    stack.enter_context(client)
    roster_of(client).wait_for_a_worker(client)  # their memory decides what is cached
    return client


def _awaited(path: str) -> str:
    """Give a scheduler that is starting some time to write its file. Dask would wait for ever."""
    patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    deadline = time.monotonic() + patience
    while not Path(path).exists():
        if time.monotonic() > deadline:
            raise FileNotFoundError("there is no such file")
        time.sleep(0.1)
    return path
