"""What a dead process left is removed, and nothing of a living one."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import pytest

from distml.core import leftovers
from distml.data.paths import replacing
from distml.optim.checkpoint import Checkpoint
from distml.runtime.scratch import Scratch

WRITER = """
from pathlib import Path
from distml.core.leftovers import new_folder
from distml.data.paths import replacing
(new_folder(Path()) / "spilled").touch()
with replacing("theirs.csv"):
    print(flush=True)
    input()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with dask.config.set({"distml.scratch-dir": "."}):
        yield tmp_path


def left_after_a_run():
    with Scratch(), replacing("ours.csv"):
        pass
    return set(Path().iterdir()) - {Path("ours.csv")}


def test_files_stay_while_their_process_lives_and_go_after_it():
    for name in ("distml-results", "distml-17.checkpoints", ".mine.partial"):
        Path(name).touch()
    users = set(Path().iterdir())
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER], **pipes) as writer:
        writer.stdout.readline()
        assert len(left_after_a_run() - users) == 2
        writer.kill()
    assert left_after_a_run() == users


def test_another_machines_files_stay_until_they_are_old(monkeypatch):
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(leftovers.platform, "node", lambda: "another")
        elsewhere.setattr(os, "getpid", lambda: 999_999_999)  # which no process here has
        theirs = {leftovers.new_folder(Path()), leftovers.partial_path(Path("x" * 250))}
    min(theirs).touch()
    assert left_after_a_run() == theirs
    for path in theirs:
        os.utime(path, (0, 0))
    assert not left_after_a_run()


def test_a_missing_scratch_dir_is_made_and_only_the_first_object_removes_its_folder():
    with dask.config.set({"distml.scratch-dir": "not/yet"}):
        scratch = Scratch()
    pickle.loads(pickle.dumps(scratch)).path("spilled").touch()
    assert scratch.path("spilled").exists()
    del scratch
    assert not any(Path("not/yet").iterdir())


def test_equal_fits_at_once_share_a_checkpoint():
    def fit(_):
        for count in range(5):
            (checkpoint := Checkpoint("fit", "the same")).save({"rounds": count})
            assert checkpoint.load()["rounds"] in range(5)

    with dask.config.set({"distml.checkpoint-dir": "saved"}), ThreadPoolExecutor(4) as pool:
        list(pool.map(fit, range(8)))
    assert [path.suffix for path in Path("saved").iterdir()] == [".h5"]
