import gc
import os
from pathlib import Path

import dask
import pytest
from distributed import Client, LocalCluster
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

# Workers that live for the whole run need not keep watching themselves while idle.
QUIET = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.worker.memory.monitor-interval": "1s",
    "distributed.worker.profile.enabled": False,
}


def pytest_collection_finish():
    """Spare every later collection of garbage the imported modules and the tests."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets."""
    folder = os.environ.get("DISTML_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set DISTML_TEST_DATA to its folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def three_workers():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with dask.config.set(QUIET):
        cluster = LocalCluster(n_workers=3, memory_limit="2GB", **options)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(three_workers):
    """Three worker processes, which get every pass of one test."""
    with dask.config.set({"distml.placement": "workers"}, scheduler=three_workers):
        yield three_workers


@pytest.fixture
def everywhere(three_workers):
    """Return a function's results on threads, then on 1, 2 and 3 worker processes."""

    def run(function):
        results = [function()]
        addresses = sorted(three_workers.nthreads())
        for count in (1, 2, 3):
            with (
                dask.config.set({"distml.placement": "workers"}, scheduler=three_workers),
                dask.annotate(workers=addresses[:count]),
            ):
                results.append(function())
        return results

    return run
