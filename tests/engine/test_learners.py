"""What each real learner asks of the engine: enough tasks, few reads, and little traffic."""

from pathlib import Path
from typing import NamedTuple

import cloudpickle
import dask
import numpy as np
import pytest
from dask.callbacks import Callback

import distml
from distml.data.rows import Rows
from distml.runtime import costs
from distml.runtime.graph import Graph
from distml.runtime.parts import Call

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

BRIEF_FITS = {
    "PCA": {},
    "KNeighborsClassifier": {"n_neighbors": "auto"},
    "LMNN": {"max_iter": 2},
    "LMNN alpha=0": {"max_iter": 2, "alpha": 0},
    "MultiMetricLMNN": {"max_iter": 1},
    "KernelLMNN": {"max_iter": 1, "n_landmarks": 8},
    "OASIS": {"n_triplets": 1000},
    "GMMClassifier": {"n_components": 2, "max_iter": 2},
    "LargeMarginGMM": {"C": 1.0, "max_iter": 2},
    "LargeMarginHMM": {"C": 1.0, "max_iter": 2},
    "MEGM": {"max_iter": 1, "max_voters": 200},
    "OneVsAllSVC": {},
    "GASVM": {"C": 1.0, "gamma": 0.05, "scaling": "none"},
}

# Cheap passes have long leaves.
SIZES = {"PCA": 300_000, "GMMClassifier": 70_000, "OASIS": 70_000, "OneVsAllSVC": 70_000}


def classes_apart(n_rows, n_columns=16):
    random = np.random.default_rng(0)
    y = np.arange(n_rows) // 50 % 4
    return random.normal(size=(n_rows, n_columns)) + 5 * np.eye(4, n_columns)[y], y


def fit(name, X, y):
    model = getattr(distml, name.split()[0])(**BRIEF_FITS[name])
    if name == "GASVM":
        model.set_params(metric_learner=distml.MEGM(max_iter=1, max_voters=200))
    more = {"lengths": np.full(len(y) // 100, 100)} if name == "LargeMarginHMM" else {}
    return model.fit(X, y, **more)


@pytest.mark.parametrize("name", BRIEF_FITS)
def test_the_tasks_follow_the_cores_and_the_bits_do_not(name, monkeypatch):
    monkeypatch.setattr(costs, "THREAD_TASK_SECONDS", 1e-12)  # so that no clock decides
    X, y = classes_apart(SIZES.get(name, 20_000))
    widest, answers = {}, set()
    for n_cores in (1, 16):
        counts = [1]
        counting = Callback(start=lambda tasks, counts=counts: counts.append(len(tasks)))
        with dask.config.set(scheduler="sync", num_workers=n_cores), counting:
            model = fit(name, X, y)
        method = next(m for m in ("transform", "decision_function", "predict") if hasattr(model, m))
        answers.add(getattr(model, method)(X[:100]).tobytes())
        widest[n_cores] = max(counts)
    assert widest[1] < 8 <= widest[16]
    assert len(answers) == 1


class LoggedFile(NamedTuple):
    path: Path

    def span(self, start, stop):
        return Call(read_logged, self.path, start, stop)


def read_logged(path, start, stop):
    with path.with_suffix(".log").open("a") as log:
        log.write(f"{stop - start}\n")
    return np.load(path, mmap_mode="r")[start:stop].copy()


@pytest.mark.parametrize("name", BRIEF_FITS)
def test_a_file_that_only_the_pool_can_hold_is_read_at_most_twice(name, client, tmp_path):
    X, y = classes_apart(1200)
    np.save(path := tmp_path / "X.npy", X)
    rows = Rows(LoggedFile(path), X.shape, X.dtype, in_place=True)
    with dask.config.set({"distml.memory-budget": X.nbytes, "distml.partition-rows": 300}):
        fit(name, rows, y)
    assert len(X) <= np.loadtxt(path.with_suffix(".log")).sum() <= 2 * len(X)


@pytest.mark.parametrize("name", ["LMNN alpha=0", "LargeMarginGMM", "LargeMarginHMM", "MEGM"])
def test_a_solvers_pass_sends_nothing_that_grows_with_the_rows(name, client, monkeypatch):
    sizes = []

    def measured(*arguments, **options):
        graph = Graph(*arguments, **options)
        sizes.append(len(cloudpickle.dumps(graph.tasks)))
        return graph

    monkeypatch.setattr("distml.runtime.compute.Graph", measured)
    fit(name, *classes_apart(30_000, 4))
    assert np.median(sizes[len(sizes) // 2 :]) < 30_000  # the first ones carry the table
