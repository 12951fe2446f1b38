"""What the benchmarks share: interleaved timing, warm clusters and a line about the machine."""

import resource
import statistics
import time
from contextlib import contextmanager
from pathlib import Path

from threadpoolctl import threadpool_info


def race(contenders, repeats=5, warm_up=True, clock=time.perf_counter):
    """Run each named function in turn, several times over, and return the median seconds."""
    seconds = {name: [] for name in contenders}
    for _ in range(repeats + warm_up):
        for name, function in contenders.items():
            started = clock()
            function()
            seconds[name].append(clock() - started)
    return {name: statistics.median(times[warm_up:]) for name, times in seconds.items()}


@contextmanager
def workers(count):
    """Send work to this many single-threaded local worker processes."""
    import dask
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, **loopback) as cluster,
        Client(cluster, set_as_default=False) as client,
        dask.config.set(scheduler=client),
    ):
        yield client


def peak_megabytes():
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def blas_kernels():
    """Each loaded BLAS and its kernel, as the environment may have forced a slow one."""
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return ", ".join(f"{Path(p['filepath']).parent.name} {p.get('architecture')}" for p in pools)
