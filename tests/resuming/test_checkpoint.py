import logging
from contextlib import suppress

import dask
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from distml import GASVM, LMNN, MEGM, GMMClassifier, LargeMarginGMM, LMNNClassifier, OneVsAllSVC
from distml.data.rows import Rows
from distml.optim import rounds
from distml.optim.checkpoint import fingerprint, remembered

RANDOM = np.random.default_rng(0)
Y = np.arange(120) % 4
X = (RANDOM.normal(size=(120, 4)) + 0.7 * RANDOM.normal(size=(4, 4))[Y]) * [0.3, 1, 2, 3]


@pytest.fixture
def saved(tmp_path):
    with dask.config.set({"distml.checkpoint-dir": str(tmp_path / "saved"), "num_workers": 1}):
        yield tmp_path / "saved"


@pytest.fixture
def reported(monkeypatch):
    """The rounds that were run."""
    states = []
    monkeypatch.setattr(rounds, "_report", lambda name, state, *_: states.append(state))
    return states


def outputs(model):
    methods = ("transform", "decision_function")
    return next(getattr(model, name) for name in methods if hasattr(model, name))(X).tobytes()


@pytest.mark.parametrize(
    "model",
    [
        LMNN(),
        LMNN(early_stopping=True),
        LMNN(solver="subgradient", tol=0.05),
        GMMClassifier(2, tol=0.01),
        LargeMarginGMM(),
        LargeMarginGMM(1.0, n_components=2),
        MEGM(n_restarts=1),
        OneVsAllSVC(),
        GASVM(MEGM(), per_class=True),
    ],
    ids=repr,
)
def test_a_fit_that_is_stopped_after_every_round_ends_with_the_same_bits(
    model, saved, reported, monkeypatch
):
    with dask.config.set({"distml.checkpoint-dir": str(saved.with_name("unbroken"))}):
        clone(model).fit(X, Y)
    n_rounds, fitted, n_stops = len(reported), None, 0
    with dask.config.set({"distml.checkpoint-dir": None}):
        expected = outputs(clone(model).fit(X, Y))

    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(rounds, "_report", stop)
    for n_stops in range(n_rounds + 1):  # noqa: B007
        with suppress(KeyboardInterrupt):
            fitted = clone(model).fit(X, Y)
            break
    assert n_stops == n_rounds > 1
    assert outputs(fitted) == expected


def test_other_data_labels_or_options_resume_nothing(saved, reported):
    nudged, relabelled = X.copy(), Y.copy()
    nudged[-1, -1], relabelled[0] = np.nextafter(X[-1, -1], np.inf), 1
    LMNN().fit(X, Y)
    for model, data in [(LMNN(), (nudged, Y)), (LMNN(), (X, relabelled)), (LMNN(C=2), (X, Y))]:
        reported.clear()
        model.fit(*data)
        assert len(reported) == len(model.history_)
    reported.clear()
    LMNN().fit(X.copy(), Y)
    assert not reported


def test_the_fits_of_a_grid_search_do_not_collide(saved):
    search = GridSearchCV(LMNNClassifier(), {"C": [0.01, 10]}, cv=2, refit=False)
    with dask.config.set({"distml.checkpoint-dir": None}):
        expected = search.fit(X, Y).cv_results_["mean_test_score"]
    for _ in range(2):
        np.testing.assert_array_equal(search.fit(X, Y).cv_results_["mean_test_score"], expected)
    assert len(list(saved.glob("LMNN-*"))) == 4


@pytest.mark.parametrize("damage", [lambda old: old[:700], lambda old: old[:-900] + bytes(900)])
def test_a_damaged_checkpoint_costs_only_time(saved, caplog, damage):
    expected = outputs(LMNN().fit(X, Y))
    (path,) = saved.glob("LMNN-*")
    path.write_bytes(damage(path.read_bytes()))
    with caplog.at_level(logging.WARNING):
        assert outputs(LMNN().fit(X, Y)) == expected
    assert f"{path} is damaged" in caplog.text


def test_a_remembered_step_runs_once_for_each_identity(saved):
    steps = iter([np.arange(3), np.arange(4)])
    sizes = [len(remembered("step", key, lambda: next(steps))) for key in "abab"]
    assert sizes == [3, 4, 3, 4]


@given(arrays(np.int16, (9, 2)), st.integers(0, 8), st.integers(1, 9))
def test_a_fingerprint_notices_any_one_value(array, row, partition_rows):
    changed = array.copy()
    changed[row, 1] ^= 1
    with dask.config.set({"distml.partition-rows": partition_rows}):
        first, again, other = map(fingerprint, map(Rows.from_array, [array, array + 0, changed]))
    assert first == again != other
