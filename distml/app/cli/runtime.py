"""Where a command's work runs, and how the command ends."""

import errno
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from distml.app.cli.messages import complain
from distml.app.cli.stopping import INTERRUPTED, RESUMABLE, Stopped, stopping_at_signals
from distml.core.errors import ClusterError
from distml.core.options import check_count

BAD_INPUT, CLUSTER_FAILURE, BROKEN_PIPE = 2, 3, 141

_SETTINGS = (
    "memory_budget",
    "partition_rows",
    "scratch_dir",
    "checkpoint_dir",
    "worker_timeout",
    "placement",
)
_CLUSTERS = ("workers", "jobs", "allocation", "scheduler")


def add_flags(parser: ArgumentParser) -> None:
    """Add the flags that say where work runs."""
    group = parser.add_argument_group("where the work runs")
    place = group.add_mutually_exclusive_group().add_argument
    place("--threads", type=int, metavar="N", help="threads of this process (default: all cores)")
    place("--workers", type=int, metavar="N", help="start N single-threaded local processes")
    place(
        "--cluster", dest="jobs", metavar="YAML", help="submit worker jobs, as this file describes"
    )
    place("--allocation", action="store_true", help="start workers on this SLURM job's tasks")
    place(
        "--scheduler", metavar="ADDRESS", help="use a running Dask cluster, or its scheduler file"
    )
    add = group.add_argument
    add("--interface", metavar="NAME", help="the network of batch workers, such as ib0")
    add("--worker-timeout", metavar="TIME", help="give up after so long without workers, as in 2h")
    add("--memory-limit", metavar="SIZE", help="memory of each of the --workers, such as 2GB")
    add("--memory-budget", metavar="SIZE", help="memory that one process may fill with caches")
    add("--partition-rows", type=int, metavar="N", help="rows in one block of work")
    add(
        "--placement",
        choices=["auto", "workers"],
        help="auto runs short passes in this process, and workers sends all to the workers",
    )
    add("--scratch-dir", metavar="FOLDER", help="folder for temporary data that all workers see")
    add(
        "--checkpoint",
        dest="checkpoint_dir",
        metavar="FOLDER",
        help="save each round of training there, so that the same command resumes",
    )


@contextmanager
def running(arguments: Namespace) -> Iterator[None]:
    """Apply the flags of `add_flags` to the work done inside."""
    import dask.config

    from distml.runtime.scratch import watched_folder
    from distml.runtime.settings import setting

    _check_flags(arguments)
    config = {f"distml.{name.replace('_', '-')}": getattr(arguments, name) for name in _SETTINGS}
    config["num_workers"] = arguments.threads
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({k: v for k, v in config.items() if v is not None}))
        has_checkpoints = bool(setting("checkpoint-dir"))
        stack.enter_context(stopping_at_signals(has_checkpoints=has_checkpoints))
        if has_checkpoints:
            stack.enter_context(_resumable())
        if not (arguments.jobs or arguments.allocation):  # those bring a folder of their own
            folder, _ = stack.enter_context(watched_folder())
            stack.enter_context(dask.config.set({"distml.scratch-dir": str(folder)}))
        if any(getattr(arguments, name) for name in _CLUSTERS):
            from distml.runtime.clusters import open_cluster

            names = (*_CLUSTERS, "memory_limit", "interface")
            stack.enter_context(open_cluster(**{name: getattr(arguments, name) for name in names}))
        yield


def _check_flags(arguments: Namespace) -> None:
    from dask.utils import parse_bytes, parse_timedelta

    for name in ("threads", "workers", "partition_rows"):
        if (count := getattr(arguments, name)) is not None:
            check_count(f"--{name.replace('_', '-')}", count)
    _check_quantity("--memory-limit", arguments.memory_limit, parse_bytes, "2GB")
    _check_quantity("--memory-budget", arguments.memory_budget, parse_bytes, "2GB")
    _check_quantity("--worker-timeout", arguments.worker_timeout, parse_timedelta, "30s or 2h")
    if arguments.memory_limit and not arguments.workers:
        raise ValueError("--memory-limit applies to --workers; otherwise use --memory-budget")
    if arguments.interface and not (arguments.jobs or arguments.allocation):
        raise ValueError("--interface applies to --cluster and --allocation")


def _check_quantity(flag: str, text: str | None, parse: Callable[[str], Any], example: str) -> None:
    try:
        is_valid = text is None or parse(text) > 0
    except (ValueError, LookupError):
        is_valid = False
    if not is_valid:
        raise ValueError(f"{flag} must be an amount such as {example}, not {text!r}")


@contextmanager
def _resumable() -> Iterator[None]:
    """Leave a full disk to the next attempt."""
    try:
        yield
    except OSError as error:
        if not any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
            raise
        raise Stopped(f"{error}; make room, and the same command resumes", RESUMABLE) from error


def exit_code(command: Callable[[], None]) -> int:
    """Run a command, and turn the failures that users can mend into one line and a code."""
    try:
        command()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return BROKEN_PIPE
    except ClusterError as error:
        complain(error)
        return CLUSTER_FAILURE
    except (ValueError, OSError, MemoryError, ImportError) as error:
        complain(error)
        return BAD_INPUT
    except Stopped as stopped:
        complain(stopped)
        return stopped.code
    except KeyboardInterrupt:
        complain("interrupted")
        return INTERRUPTED
    return 0
