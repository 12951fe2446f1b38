import logging
import re
import sys
from itertools import count
from types import SimpleNamespace

import pytest

import distml
from distml.app.model_files import load_baseline
from distml.app.workflow import durations
from distml.app.workflow.steps import steps_of
from distml.catalog import ESTIMATORS, resolve
from distml.core import progress
from distml.core.progress import tracked


def test_a_terminal_gets_a_bar_and_a_log_gets_timestamped_lines(run, monkeypatch):
    logged = run("train lmnn train.csv -o m.h5").err
    assert re.search(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d LMNN round 1: objective", logged, re.M)
    assert "\r" not in logged
    assert run("train lmnn train.csv -o m.h5 --quiet --label grape --standardize").err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    drawn = run("train lmnn train.csv -o m.h5").err
    n_rounds = len(distml.load("m.h5").history_)
    assert re.search(rf"\rLMNN: {n_rounds} rounds .*done, objective=", drawn)
    assert "LMNN round 1" not in drawn


def test_bars_end_with_their_block(capsys):
    with distml.show_progress():
        assert list(tracked(["ab", "c"], "count", 3, len)) == ["ab", "c"]
    assert re.search(r"count:.*/3", capsys.readouterr().err)
    list(tracked(["ab"], "count", 2, len))
    assert capsys.readouterr().err == ""
    assert logging.getLogger("distml.progress").propagate


def test_long_work_says_at_its_first_block_how_long_the_rest_will_take(caplog, monkeypatch):
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=count(0, 4).__next__))
    with caplog.at_level(logging.INFO, "distml.progress"):
        list(tracked(["ab"] * 11, "predict", 22, len))
    assert caplog.messages == [
        "predict: 2 rows; about 40 s left",
        "predict: 18 rows; about 8 s left",
    ]


def test_train_announces_a_long_fit_before_it_starts_and_no_short_one(run, monkeypatch):
    assert "should take" not in run("train lmnn train.csv -o m.h5").err
    monkeypatch.setitem(durations._BY_COMMAND, "lmnn", lambda _, size: 20 * size.rows)
    logged = run("train lmnn train.csv -o m.h5 --threads 1").err
    assert 0 < logged.find("should take about 30 min on one core") < logged.find("round 1")


@pytest.mark.parametrize("command", durations._BY_COMMAND)
def test_more_rows_are_expected_to_take_longer(command):
    (name,) = (name for name, entry in ESTIMATORS.items() if entry.command == command)
    sizes = [durations.Size(n_rows, 39, 40) for n_rows in (1000, 50_000)]
    few, many = (durations.cpu_seconds(resolve(name)(), size) for size in sizes)
    assert 0 < few < many


def test_the_baseline_of_landmarks_is_no_exact_svm(run):
    assert run("train gasvm train.csv -o m.h5 --n-landmarks 30 --C 1 --gamma 0.1").code == 0
    assert steps_of(load_baseline("m.h5"))[-1].n_landmarks == 30
