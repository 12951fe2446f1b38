import gc
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import Mock

import dask
import dask.array as da
import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import distml
from distml.data.inputs import as_rows
from distml.data.table import Table
from distml.runtime import settings
from distml.runtime.compute import compute
from distml.runtime.parts import Call, Shared


@given(st.integers(1, 60), st.integers(1, 60), st.data())
def test_any_span_or_choice_of_rows_can_be_read(chunk_rows, partition_rows, data):
    X = np.arange(180.0).reshape(60, 3)
    start = data.draw(st.integers(0, 59))
    stop = data.draw(st.integers(start + 1, 60))
    indices = np.array(data.draw(st.lists(st.integers(0, 59), min_size=1)))
    with dask.config.set({"distml.partition-rows": partition_rows}):
        rows = as_rows(da.from_array(X, chunks=(chunk_rows, 2)))
        (span,), picked = compute([rows.span(start, stop)]), rows.take(indices)
        assert_array_equal(rows.select(np.unique(indices)).to_numpy(), X[np.unique(indices)])
    assert_array_equal(span, X[start:stop])
    assert_array_equal(picked, X[indices])


def test_sums_have_the_same_bits_everywhere(everywhere):
    X = np.random.default_rng(0).standard_normal((3000, 3)) * 1e6
    with dask.config.set({"distml.partition-rows": 30}):
        sums = everywhere(lambda: Table(as_rows(X)).reduce(partial(np.sum, axis=0)))
    assert_allclose(sums[0], X.sum(axis=0))
    assert len({result.tobytes() for result in sums}) == 1


def test_a_shared_call_runs_once():
    calls = []
    shared = Shared(lambda: calls.append(1) or 7)
    assert compute([Call(pow, shared, power) for power in range(3)]) == [1, 7, 49]
    assert calls == [1]


def test_rows_beyond_the_budget_are_computed_once_and_their_files_removed(tmp_path):
    X, reads = np.arange(4000.0).reshape(-1, 4), []
    lazy = da.from_array(X, chunks=(250, 4)).map_blocks(lambda b: reads.append(1) or b, meta=X)
    config = {"memory-budget": "3kB", "scratch-dir": str(tmp_path), "partition-rows": 250}
    with dask.config.set(distml=config):
        rows = as_rows(lazy).cached()
        assert_array_equal(rows.to_numpy(), X)
        assert_array_equal(rows.to_numpy(), X)
    assert (len(reads), len(list(tmp_path.glob("*/*")))) == (4, 4)
    del rows
    gc.collect()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e200])
@pytest.mark.parametrize("wrap", [np.asarray, partial(da.from_array, chunks=(16, 2))])
@pytest.mark.parametrize("name", ["PCA", "KNeighborsClassifier", "LMNN"])
def test_a_bad_value_is_named_by_row_and_column(value, wrap, name):
    X, y = oracles.blobs()
    X[118, 3] = value
    with (
        dask.config.set({"distml.partition-rows": 16}),
        pytest.raises(ValueError, match="row 118, column 3"),
    ):
        getattr(distml, name)().fit(wrap(X), y)


@pytest.mark.parametrize("labels", [["a", "b", None], ["a", "b", ""], [0, 1, np.nan]])
def test_a_missing_label_is_named_by_row(labels):
    with pytest.raises(ValueError, match=r"missing label .* row 2"):
        distml.KNeighborsClassifier(1).fit(np.eye(3), labels)


def test_many_fits_on_one_client_agree_and_release_their_memory(client):
    X, y = oracles.blobs(60)

    def fit(_):
        return distml.LMNN(tol=0.5).fit(X, y).components_.tobytes()

    with dask.config.set({"distml.partition-rows": 30}), ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(fit, range(6)))) == 1
    gc.collect()
    deadline = time.monotonic() + 30
    while any(client.has_what().values()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(client.has_what().values())


def test_a_lost_scheduler_is_the_clusters_fault_even_between_passes(monkeypatch):
    client = Mock(**{"scheduler_info.side_effect": ConnectionResetError("reset by peer")})
    monkeypatch.setattr(settings, "active_client", lambda: client)
    with pytest.raises(distml.ClusterError, match="lost the connection"):
        settings.thread_count()
