import contextlib
import threading
import time
from concurrent.futures import CancelledError
from itertools import pairwise

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from distml.data.inputs import as_rows
from distml.data.lookup import Lookup
from distml.data.rows import Rows
from distml.data.table import Table
from distml.runtime import costs, placement
from distml.runtime.jobs import on_threads, side_by_side
from distml.runtime.partitions import PARTITION_VALUES, leaf_count, partition_count
from distml.runtime.products import products
from distml.runtime.settings import thread_count


@pytest.fixture
def in_tasks(monkeypatch):
    def run(count, function):
        monkeypatch.setattr(placement, "_task_count", lambda *_: count)
        with dask.config.set(scheduler="sync", num_workers=2):
            return function()

    return run


def bracketed(items):
    """Add in pairs, then those in pairs, and what is left over from first to last."""
    whole = 1 << (len(items).bit_length() - 1)
    if len(items) == 1:
        return items[0]
    if whole == len(items):
        return f"({bracketed(items[: whole // 2])} {bracketed(items[whole // 2 :])})"
    text, start = None, 0
    for size in (1 << bit for bit in range(20, -1, -1) if len(items) >> bit & 1):
        tree, start = bracketed(items[start : start + size]), start + size
        text = tree if text is None else f"({text} {tree})"
    return text


@pytest.mark.parametrize("n_leaves", [1, 2, 7, 13, 64])
@pytest.mark.parametrize("n_tasks", [1, 2, 3, 5, 11, 64])
def test_any_cut_into_tasks_adds_in_the_same_tree(in_tasks, n_leaves, n_tasks):
    table = Table(Rows.arange(n_leaves))
    with dask.config.set({"distml.partition-rows": 1}):
        tree = in_tasks(
            n_tasks, lambda: table.reduce(lambda n: str(n[0]), combine="({} {})".format)
        )
    assert tree == bracketed([str(leaf) for leaf in range(n_leaves)])


@given(st.integers(1, 10**8), st.integers(1, 3000), st.none() | st.integers(1, 10**5))
def test_leaves_are_long_enough_and_small_enough(n_rows, n_columns, leaf_rows):
    count = leaf_count((n_rows, n_columns), leaf_rows)
    assert count & (count - 1) == 0
    assert n_rows / count <= max(PARTITION_VALUES / n_columns, 2 * (leaf_rows or 0))
    assert count == 1 or n_rows // count >= (leaf_rows or 1) - 1
    assert count <= max(512, partition_count((n_rows, n_columns)))


@given(st.floats(1e-6, 1e4), st.integers(2, 256))
def test_the_task_count_is_near_the_best(seconds, n_cores):
    def elapsed(count):
        return seconds / count * -(-count // n_cores) + count * costs.THREAD_TASK_SECONDS

    best = min(map(elapsed, range(1, 4 * n_cores)))
    assert elapsed(costs.task_count(seconds, n_cores, costs.THREAD_TASK_SECONDS)) <= 1.25 * best


def test_a_product_by_blas_has_the_same_bits_in_any_tasks_and_spans(in_tasks):
    random = np.random.default_rng(0)
    X, matrix = random.normal(size=(1001, 37)).astype("f4"), random.normal(size=(37, 5))
    mapped = as_rows(X).map(np.matmul, matrix, tail=(5,), dtype=float, leaf_rows=50)
    results = [in_tasks(count, mapped.to_numpy) for count in (1, 3, 16)]
    assert_allclose(results[0], X @ matrix)
    assert len({result.tobytes() for result in results}) == 1
    assert_array_equal(mapped.take(np.array([999, 3, 3, 500])), results[0][[999, 3, 3, 500]])
    assert_array_equal(np.concatenate(list(mapped.blocks())), results[0])


@given(st.lists(st.integers(1, 30), min_size=1, max_size=30), st.integers(1, 40))
def test_no_leaf_cuts_a_sequence(lengths, partition_rows):
    edges = np.cumsum([0, *lengths])

    def sequences(numbers, own_edges):
        return [numbers[start:stop].tolist() for start, stop in pairwise(own_edges)]

    with dask.config.set({"distml.partition-rows": partition_rows}):
        table = Table(Rows.arange(edges[-1]), sequence_edges=edges)
        found = table.reduce(sequences, combine=list.__add__)
    assert found == [list(range(start, stop)) for start, stop in pairwise(edges)]


def odd_rows(block, codes):
    for code in np.unique(codes[codes % 2 == 1]):
        yield block[codes == code]


def squares(pieces, factor):
    return sum((factor * np.square(piece).sum(axis=0) for piece in pieces), np.zeros(3))


@pytest.mark.parametrize("budget", [None, "4kB"])
def test_a_working_set_has_the_same_bits_everywhere(everywhere, budget):
    X, codes = np.random.default_rng(0).normal(size=(4000, 3)) * 1e6, np.arange(4000) // 300

    def passes():
        working_set = Table(as_rows(X), codes).derive(odd_rows, leaf_rows=100)
        return np.array([working_set.reduce(squares, factor) for factor in (1, 2)])

    with dask.config.set({"distml.memory-budget": budget}):
        results = everywhere(passes)
    assert_allclose(results[0], np.outer([1, 2], np.square(X[codes % 2 == 1]).sum(axis=0)))
    assert len({result.tobytes() for result in results}) == 1


def looked_up(indices, take):
    return take(indices)


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_a_task_can_look_up_any_rows(everywhere, wrap):
    random = np.random.default_rng(0)
    X, wanted = random.normal(size=(5000, 4)), random.integers(5000, size=(300, 2))

    def lookup():
        table, rows = Table(Rows.from_array(wanted)), Lookup(as_rows(wrap(X)).cached())
        return table.map(looked_up, rows, tail=(2, 4), dtype=float, leaf_rows=64).to_numpy()

    with dask.config.set({"distml.partition-rows": 700}):
        for result in everywhere(lookup):
            assert_array_equal(result, X[wanted])


def test_jobs_keep_their_order_and_get_rows_as_arrays(everywhere):
    X = np.arange(30_000.0).reshape(-1, 3)
    rows = as_rows(X).map(np.negative, tail=(3,), dtype=float)
    for results in everywhere(lambda: side_by_side(np.take, [(rows, i, 0) for i in range(9)])):
        assert_array_equal(results, -X[:9])


def threads_used(count=1):
    """Return the threads of a pass whose tasks only end if `count` of them run at once."""
    meeting = threading.Barrier(count, timeout=20)

    def task():
        meeting.wait()
        return threading.get_ident()

    return set(on_threads(task, [()] * 2, size=1))


@pytest.fixture
def a_task_a_job(monkeypatch):
    monkeypatch.setattr(placement, "_task_count", lambda work, *_: work.n_leaves)


@pytest.mark.usefixtures("a_task_a_job")
def test_a_job_stays_on_its_thread_while_there_are_jobs_for_all():
    both_busy = threading.Barrier(2, timeout=20)

    def job():
        used = threads_used()
        both_busy.wait()
        return used == {threading.get_ident()}

    with dask.config.set(num_workers=2):
        assert side_by_side(job, [(), ()]) == [True, True]
    with dask.config.set(scheduler="sync", num_workers=16):
        assert side_by_side(threads_used, [(), ()]) == [{threading.get_ident()}] * 2


@pytest.mark.usefixtures("a_task_a_job")
def test_the_last_job_takes_the_threads_of_those_that_have_ended():
    def job(is_long):
        while is_long and thread_count() == 1:
            time.sleep(0.001)
        return is_long and len(threads_used(2))

    with dask.config.set(num_workers=2):
        assert side_by_side(job, [(True,), (False,)]) == [2, False]


@pytest.mark.usefixtures("a_task_a_job")
def test_a_job_stops_at_its_next_pass_once_another_has_failed():
    has_started, has_stopped = threading.Event(), threading.Event()

    def job(fails):
        if fails:
            has_started.wait(20)
            raise ValueError("no good")
        has_started.set()
        with contextlib.suppress(CancelledError):
            for _ in range(20_000):
                threads_used()
                time.sleep(0.001)
            return
        has_stopped.set()

    with dask.config.set(num_workers=2), pytest.raises(ValueError, match="no good"):
        side_by_side(job, [(True,), (False,)])
    assert has_stopped.wait(20)


@pytest.mark.parametrize("shapes", [[(1200, 300), (300, 200)], [(90, 90), (40, 90, 90), (90, 70)]])
def test_products_are_numpys_on_any_threads(shapes):
    factors = [np.random.default_rng(0).normal(size=shape) for shape in shapes]
    results = []
    for count in (1, 2, 5):
        with dask.config.set(num_workers=count):
            results.append(products(*factors))
    expected = factors[0] @ factors[1] if len(shapes) == 2 else factors[0] @ factors[1] @ factors[2]
    assert_allclose(results[0], expected, atol=1e-9)
    assert len({result.tobytes() for result in results}) == 1
