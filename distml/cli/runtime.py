"""Where a command's work runs, and how the command ends."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from distml.cli.messages import complain
from distml.errors import ClusterError
from distml.options import check_count

BAD_INPUT, CLUSTER_FAILURE, INTERRUPTED, BROKEN_PIPE = 2, 3, 130, 141

_SETTINGS = ("memory_budget", "partition_rows", "scratch_dir")


def add_flags(parser: ArgumentParser) -> None:
    """Add the flags that say where work runs."""
    group = parser.add_argument_group("where the work runs")
    place = group.add_mutually_exclusive_group().add_argument
    place("--threads", type=int, metavar="N", help="threads of this process (default: all cores)")
    place("--workers", type=int, metavar="N", help="start N single-threaded local processes")
    place("--scheduler", metavar="ADDRESS", help="use a running Dask cluster")
    add = group.add_argument
    add("--memory-limit", metavar="SIZE", help="memory of each of the --workers, such as 2GB")
    add("--memory-budget", metavar="SIZE", help="memory that one process may fill with caches")
    add("--partition-rows", type=int, metavar="N", help="rows in one block of work")
    add("--scratch-dir", metavar="FOLDER", help="folder for temporary data that all workers see")


@contextmanager
def running(arguments: Namespace) -> Iterator[None]:
    """Apply the flags of `add_flags` to the work done inside."""
    import dask.config

    for name in ("threads", "workers", "partition_rows"):
        if (count := getattr(arguments, name)) is not None:
            check_count(f"--{name.replace('_', '-')}", count)
    if arguments.memory_limit and not arguments.workers:
        raise ValueError("--memory-limit applies to --workers; otherwise use --memory-budget")
    config = {f"distml.{name.replace('_', '-')}": getattr(arguments, name) for name in _SETTINGS}
    config["num_workers"] = arguments.threads
    with ExitStack() as stack:
        stack.enter_context(dask.config.set({k: v for k, v in config.items() if v is not None}))
        if arguments.workers or arguments.scheduler:
            from distml.engine.clusters import open_cluster

            names = ("workers", "memory_limit", "scheduler")
            stack.enter_context(open_cluster(**{name: getattr(arguments, name) for name in names}))
        yield


def exit_code(command: Callable[[], None]) -> int:
    """Run a command, and turn the failures that users can mend into one line and a code."""
    try:
        command()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    except ClusterError as error:
        complain(error)
        return CLUSTER_FAILURE
    except (ValueError, OSError, MemoryError, ImportError) as error:
        complain(error)
        return BAD_INPUT
    except KeyboardInterrupt:
        complain("interrupted")
        return INTERRUPTED
    return 0
