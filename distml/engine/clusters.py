"""Start or join a Dask cluster."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from distributed import Client, LocalCluster

from distml.errors import ClusterError


@contextmanager
def open_cluster(
    *, workers: int | None = None, memory_limit: str | None = None, scheduler: str | None = None
) -> Iterator[Client]:
    """Send the work done inside to a cluster.

    Parameters
    ----------
    workers : int, optional
        Start this many single-threaded local processes, which listen on loopback only.
    memory_limit : str, optional
        The memory of each, such as "2GB".
    scheduler : str, optional
        The address of a running cluster to use instead.
    """
    with ExitStack() as stack:
        target = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=memory_limit or "auto",
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = stack.enter_context(Client(target))
        except OSError as error:
            raise ClusterError(f"cannot reach the scheduler: {error}") from error
        yield client
