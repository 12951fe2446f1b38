"""The benchmark suite runs, covers everything public, and judges rightly. Nothing here is timed."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import partial

import numpy as np
import psutil
import pytest
from scipy.spatial.distance import cdist

from benchmarks.suite import ROOT, baselines, checks, jobs, peers, plan, tables
from benchmarks.suite.__main__ import main, parse
from benchmarks.suite.inputs import SHAPES
from benchmarks.suite.judging import LEVEL, LOSS, REPORTED, SLIGHT, WIN, cells_of
from benchmarks.suite.measuring import Heat, Track
from benchmarks.suite.processes import Child, Failure
from benchmarks.suite.races import FULL, QUICK, Contender, Race
from distml.catalog import ESTIMATORS


def result_of(table="arrays", ratios=None, **records):
    records = {k: v if isinstance(v, dict) else {"seconds": v} for k, v in records.items()}
    place = {"table": table, "subject": "PCA", "input": "noise", "ratios": ratios}
    return place | {"steps": {"fit": records}, "kernels": {}, "wall": 1.0}


@pytest.mark.parametrize(
    ("records", "verdict"),
    [
        ({"distml": 1.0, "slow": 9.0, "fast": 2.0}, WIN),
        ({"distml": 1.0, "slow": 9.0, "fast": 1.9}, LEVEL),
        ({"distml": 0.12, "peer": 0.11}, LOSS),
        ({"distml": 0.109, "peer": 0.09}, LEVEL),
        ({"distml": 0.022, "peer": 0.001}, LOSS),
        ({"distml": 1.0, "peer": {"over": 2.5}}, WIN),
        ({"distml": 1.0, "capped": {"over": 2.5}, "fast": 0.9}, LOSS),
        ({"distml": {"over": 40}, "peer": 30.0}, LOSS),
        ({"distml": {"over": 40}, "peer": {"over": 40}}, REPORTED),
        ({"distml": {"failure": "ValueError"}}, LOSS),
        ({"distml": 1.0, "peer": {"failure": "ValueError"}}, REPORTED),
        ({"distml": {}, "peer": 1.0}, REPORTED),
        ({"table": "headline", "ratios": (2, 5), "distml": 0.01, "faiss": 0.019}, LOSS),
        ({"table": "headline", "ratios": (2, 5), "distml": 1.0, "faiss": 4.9}, LEVEL),
        ({"table": "headline", "ratios": (2, 5), "distml": 1.0, "faiss": 5.0}, WIN),
        ({"table": "processes", "ratios": (0.8, 0.9), "HDF5": 1.0, "npy": 1.2}, LEVEL),
        ({"table": "interfaces", "arrays": 1.0, "HDF5": 1.14}, LEVEL),
        ({"table": "interfaces", "arrays": 1.0, "gzip": 1.16}, LOSS),
        ({"table": "interfaces", "arrays": 0.01, "command": 0.02}, SLIGHT),
        ({"table": "interfaces", "arrays": 1.0, "workers": 3.0}, REPORTED),
    ],
)
def test_a_cell_is_judged_against_its_floor(records, verdict):
    result = result_of(**records)
    assert [cell.verdict for cell in cells_of(result)] == [verdict]
    losses = tables.page([result], FULL).split("### ")[1]
    assert ("PCA fit" in losses) == (verdict == LOSS)


def test_a_capped_peer_gives_a_lower_bound():
    (cell,) = cells_of(result_of(distml=0.5, peer={"over": 2.0}))
    assert "peer > 2.0 s, > 4.0x" in tables.line(cell)


def test_a_headline_has_its_range_over_data_sets_and_widths():
    seconds = {"mnist": 3.0, "mnist, 256-bit": 1.5, "usps": 2.0}
    results = [result_of("headline", distml=1.0, peer=s) | {"input": n} for n, s in seconds.items()]
    assert "| PCA | 3 | 1.5x (mnist, 256-bit) | 3.0x (mnist) |" in tables.page(results, FULL)


def test_recall_counts_the_true_neighbours():
    X = np.arange(4.0)[:, None] ** 2
    assert checks.recall(X, None, np.array([[0, 1], [1, 0], [2, 1], [3, 0]])) == {"recall": 7 / 8}


def test_results_go_outside_the_repository():
    assert not parse([]).results.is_relative_to(ROOT)


@pytest.mark.parametrize("subject", ["KNeighborsTransformer", "NCA, scikit-learn's loss"])
def test_a_race_gives_both_sides_the_same_job(subject, tmp_path):
    race = next(r for r in plan.races(FULL) if (r.subject, r.input) == (subject, "150-rows"))
    np.savez(path := tmp_path / "rows.npz", *race.read())
    answers = []
    for contender in race.contenders:
        fit, apply, *_ = contender.job(path).values()
        fit.run()
        apply.prepare()
        answers.append(apply.check(apply.run()))
    ours, theirs = answers
    assert ours == pytest.approx(theirs, abs=0.05 * ("error" in ours))


def test_every_estimator_and_command_has_a_race():
    races = list(plan.races(FULL))
    for table in ("arrays", "files"):
        assert {race.subject for race in races if race.table == table} >= set(ESTIMATORS)
    learners = {name for name, entry in ESTIMATORS.items() if entry.command}
    assert {race.subject for race in races if race.table == "interfaces"} >= learners
    commands = {race.subject.split()[0] for race in races if race.table == "commands"}
    assert commands >= {"import", "info", "predict", "transform", "neighbors", "evaluate", "report"}
    assert "compare" in commands
    assert {race.subject for race in races} >= peers.PEERS.keys() | peers.SAME_JOB.keys()
    assert len({race.key for race in races}) == len(races)


def test_the_baselines_find_the_true_targets_and_impostors():
    X, y, *_ = SHAPES["150-rows"].read()
    squared, is_classmate = cdist(X, X, "sqeuclidean"), y[:, None] == y
    nearest = np.argsort(np.where(is_classmate, squared, np.inf))[:, 1 : peers.K + 1]
    np.testing.assert_array_equal(baselines.targets_by(baselines.SciPyTree, X, y), nearest)
    reach = np.take_along_axis(squared, nearest[:, -1:], axis=1) + 1
    pairs = np.argwhere((squared < reach) & ~is_classmate)
    assert len(pairs) > 0
    np.testing.assert_array_equal(baselines.impostors_by_products(X, y, nearest), pairs)
    wrong = np.c_[nearest[:, :-1], np.argmax(squared, axis=1)]
    distances = [checks.neighbour_distance(X, X, found)["distance"] for found in (nearest, wrong)]
    assert distances[0] < distances[1]


def test_a_child_is_capped_watched_and_its_crash_reported(tmp_path):
    (folder := tmp_path / "scratch").mkdir()
    with closing(Child("any", None, folder)) as child:
        child.ask(abs, 0)
        with child.watching_memory(facts := {}):
            child.ask(exec, "b'x' * (200 << 20)")
        assert facts["megabytes"] == pytest.approx(200, abs=10)
        with pytest.raises(TimeoutError):
            child.ask(time.sleep, 60, cap=0.01)
        assert not child.is_alive
    with closing(Child("any", None, folder)) as child, pytest.raises(Failure, match="code 7"):
        child.ask(os._exit, 7)


def test_a_refusal_is_recorded_and_the_race_goes_on(tmp_path):
    (folder := tmp_path / "scratch").mkdir()
    contenders = [
        Contender(
            label, partial(jobs.fit_and, "kneighbors", partial(baselines.SciPyTree, k)), "SciPy"
        )
        for label, k in (("refuses", 0), ("answers", 3))
    ]
    race = Race("features", "trees", "small", SHAPES["150-rows"].read, contenders)
    with closing(Track(None, folder)) as track:
        records = Heat(race, QUICK, track).run()["run"]
    assert "failure" in records["refuses"]
    assert records["answers"]["seconds"] > 0


def test_the_smallest_cell_runs_and_is_written_up(tmp_path):
    filters = ["--only", "StandardScaler", "--inputs", "150-rows"]
    main([*filters, "--results", str(tmp_path)])
    (saved,) = (tmp_path / "full").glob("*.json")
    ours, theirs = json.loads(saved.read_text())["steps"]["apply"].values()
    assert ours["error"] == theirs["error"] < 0.2
    assert "| StandardScaler |" in (tmp_path / "full" / "tables.md").read_text()


def test_a_busy_child_ends_when_its_driver_is_killed(tmp_path):
    (folder := tmp_path / "scratch").mkdir()
    script = f"""
import os, pathlib, time
from benchmarks.suite.processes import Child
child = Child("any", None, pathlib.Path({str(folder)!r}))
print(child.ask(os.getpid), flush=True)
child.ask(exec, "import os, time; os.kill(os.getppid(), 9); time.sleep(60)")
"""
    driver = subprocess.run([sys.executable, "-c", script], cwd=ROOT, stdout=subprocess.PIPE)
    with suppress(psutil.NoSuchProcess):
        orphan, deadline = psutil.Process(int(driver.stdout)), time.monotonic() + 30
        while orphan.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)
