import os
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import cloudpickle
import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

from distml.data.lookup import Lookup
from distml.data.rows import Rows
from distml.data.table import Table
from distml.runtime import placement
from distml.runtime.graph import Graph
from distml.runtime.parts import Call


class Logged(NamedTuple):
    """Rows that hold their own index, and write each read to a file."""

    log: Path

    def span(self, start, stop):
        return Call(read_logged, self.log, start, stop)

    def reads(self):
        """Count how often each row has been read."""
        spans = (map(int, line.split()) for line in self.log.read_text().splitlines())
        return Counter(row for span in spans for row in range(*span))


def read_logged(log, start, stop):
    with log.open("a") as file:
        file.write(f"{start} {stop}\n")
    return np.repeat(np.arange(start, stop, dtype=float)[:, None], 100, axis=1)


@pytest.fixture
def logged(tmp_path):
    """3.2 MB of rows."""
    return Rows(Logged(tmp_path / "log"), (4000, 100), np.dtype(float), in_place=True)


def process_ids(*_):
    return {os.getpid()}


def where(table, seconds, monkeypatch):
    """Return the processes that run a pass which is known to take so long."""
    table.reduce(process_ids, leaf_rows=100, combine=set.union)
    monkeypatch.setattr(placement, "_timings", dict.fromkeys(placement._timings, seconds))
    return table.reduce(process_ids, leaf_rows=100, combine=set.union)


@pytest.mark.parametrize(("seconds", "n_processes"), [(0.002, 0), (60, 3)])
def test_only_long_passes_cross_the_network(three_workers, monkeypatch, seconds, n_processes):
    table = Table(Rows.from_array(np.zeros((4000, 10))))
    with dask.config.set(scheduler=three_workers):
        processes = where(table, seconds, monkeypatch)
    assert (os.getpid() in processes) == (n_processes == 0)
    assert bool(processes - {os.getpid()}) == (n_processes > 0)


def test_a_small_set_on_the_workers_comes_to_the_driver_for_short_passes(
    three_workers, logged, monkeypatch
):
    with dask.config.set(scheduler=three_workers):
        with dask.config.set({"distml.placement": "workers"}):
            table = Table(logged.cached())
        assert where(table, 0.002, monkeypatch) == {os.getpid()}
    assert set(logged.source.reads().values()) == {1}


def test_scattered_rows_are_read_from_their_own_partitions_alone(logged):
    with dask.config.set({"distml.partition-rows": 250}):
        assert logged.take(np.array([3990, 7, 7, 1100]))[:, 0].tolist() == [3990, 7, 7, 1100]
    assert {row // 250 for row in logged.source.reads()} == {0, 4, 15}


def column_sums(block):
    return block.sum(axis=0)


def opposite_rows(block, take):
    return take(3999 - block[:, 0].astype(int))


def held_bytes(client):
    sizes = client.nbytes(summary=False)
    return [sum(sizes.get(key, 0) for key in keys) for keys in client.has_what().values()]


def test_rows_that_only_fit_the_workers_together_are_read_once(client, logged, tmp_path):
    settings = {"memory-budget": "2MB", "partition-rows": 125, "scratch-dir": str(tmp_path / "s")}
    with dask.config.set({f"distml.{name}": value for name, value in settings.items()}):
        rows = logged.cached()
        for _ in range(3):
            assert Table(rows).reduce(column_sums)[0] == 3999 * 4000 / 2
        mirrored = Table(rows).map(opposite_rows, Lookup(rows), tail=(100,), dtype=float)
        assert_array_equal(mirrored.to_numpy()[:, 0], np.arange(4000)[::-1])
        assert 0.8e6 < min(held_bytes(client)) <= max(held_bytes(client)) < logged.nbytes
    assert set(logged.source.reads().values()) == {1}
    assert not list(tmp_path.glob("s/*/[!.]*"))


def test_a_borrowed_block_whose_worker_is_lost_is_made_again(logged):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, processes=False, protocol="tcp://", **options) as cluster,
        Client(cluster, set_as_default=False) as client,
        dask.config.set({"distml.memory-budget": "6MB", "distml.partition-rows": 500}),
        dask.config.set(scheduler=client),
    ):
        rows, (victim, survivor) = logged.cached(), cluster.workers.values()
        assert min(held_bytes(client)) > 1e6

        def after_the_loss(block, take):
            if not victim.status.name.startswith("clos"):
                victim.loop.add_callback(victim.close)
            while len(cluster.scheduler.workers) > 1:
                time.sleep(0.01)
            return take(block)

        LOSS["function"] = after_the_loss
        queries = Table(Rows.from_array(np.arange(0, 4000, 10)))
        with dask.annotate(workers=[survivor.address]):
            found = queries.map(losing, Lookup(rows), tail=(100,), dtype=float).to_numpy()
    assert_array_equal(found[:, 0], np.arange(0, 4000, 10))
    assert Counter(logged.source.reads().values()) == {1: 2000, 2: 2000}


LOSS = {}


def losing(block, take):
    return LOSS["function"](block, take)


def test_a_tables_arrays_are_sent_once(client, monkeypatch):
    sent = []

    def measured(*arguments, **options):
        graph = Graph(*arguments, **options)
        sent.append(len(cloudpickle.dumps(graph.tasks)))
        return graph

    table = Table(Rows.from_array(np.ones((200_000, 2))), np.arange(200_000))
    monkeypatch.setattr("distml.runtime.compute.Graph", measured)
    for _ in range(3):
        assert table.reduce(lambda block, numbers: numbers @ block[:, 0]) == 199_999 * 100_000
    assert sent[0] > 200_000 * 24
    assert max(sent[1:]) < 20_000
