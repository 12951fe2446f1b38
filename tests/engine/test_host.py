"""The program that calls us keeps its BLAS settings, and may fork."""

import json
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import dask
import dask.array as da
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import distml
from distml.data.rows import Rows
from distml.data.table import Table
from distml.runtime.blas import single_blas_thread


@cache
def own_blas_files():
    """NumPy's and SciPy's. Other tests may load libraries that bring their own."""
    command = [sys.executable, "-m", "threadpoolctl", "--import", "scipy.linalg"]
    return {pool["filepath"] for pool in json.loads(subprocess.check_output(command))}


def blas_threads():
    pools = [pool for pool in threadpool_info() if pool["filepath"] in own_blas_files()]
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def test_overlapping_blas_limits_hold_until_the_last_ends_on_any_thread():
    with threadpool_limits(2), ThreadPoolExecutor(1) as other:
        before, first, second = blas_threads(), single_blas_thread(), single_blas_thread()
        other.submit(first.__enter__).result()
        assert other.submit(blas_threads).result() == {1}
        second.__enter__()
        other.submit(first.__exit__, None, None, None).result()
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before == {2}


def test_tasks_have_one_blas_thread_under_the_hosts_limit():
    with threadpool_limits(2), dask.config.set({"distml.partition-rows": 1}, num_workers=2):
        seen = Table(Rows.arange(8)).reduce(lambda _: blas_threads(), combine=set.union)
        assert (seen, blas_threads()) == ({1}, {2})


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_the_hosts_limits_neither_change_our_bits_nor_are_changed(wrap):
    X = np.random.default_rng(0).normal(size=(3000, 300))

    def answer():
        return np.asarray(distml.PCA(100).fit(X).transform(wrap(X))).tobytes()

    before, expected = blas_threads(), answer()
    assert blas_threads() == before
    for limit in (1, 2):
        with threadpool_limits(limit):
            assert answer() == expected
            assert blas_threads() == {limit}
    with threadpool_limits(1):  # the host can still set its own
        assert blas_threads() == {1}
    assert blas_threads() == before


FORKING = """
import multiprocessing
import dask, dask.array as da, numpy as np, distml
from distributed import Client

def answers(_=None):
    return [np.asarray(model.predict(wrap(X))).tolist() for wrap in (np.asarray, da.from_array)]

def eager(_=None):
    return model.predict(X).tolist()

X, y = np.random.default_rng(0).normal(size=(400, 8)), np.arange(400) % 3
dask.config.set({"distml.partition-rows": 50})
model = distml.KNeighborsClassifier(1).fit(X, y)
assert answers() == [y.tolist()] * 2
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(answers, range(2)).get(60) == [[y.tolist()] * 2] * 2
loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
with Client(processes=False, protocol="tcp://", n_workers=1, **loopback):
    assert eager() == y.tolist()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(eager).get(60) == y.tolist()
"""


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_predicts_after_its_parent_has():
    subprocess.run([sys.executable, "-c", FORKING], check=True, timeout=300)
