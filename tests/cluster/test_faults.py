"""Workers, drivers and disks that fail in the middle of a fit."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import h5py
import pytest
from cluster.commands import LEARNERS, Command, bits, leftovers, training
from cluster.machines import until
from cluster.trap import release, trap_at

WITH_ROUNDS = [learner for learner in LEARNERS if learner not in ("knn", "auto")]
SAVING = ["--checkpoint", "saved", "--scratch-dir", ".", "--threads", "1"]

# Runs the command line, and sends it a signal from inside the nth call of a function.
STRUCK = """
import os, pkgutil, signal, sys
from distml.app.cli.main import main
target, nth, sent, *arguments = sys.argv[1:]
owner, name = target.split(":")
owner, calls = pkgutil.resolve_name(owner), []
function = getattr(owner, name)
def striking(*args):
    calls.append(name)
    if len(calls) == int(nth):
        os.kill(os.getpid(), signal.Signals[sent])
    return function(*args)
setattr(owner, name, striking)
sys.exit(main(arguments))
"""


def struck(machine, target, nth, sent, arguments):
    return Command(machine, "-c", STRUCK, target, nth, sent, *arguments, program=[sys.executable])


def assert_resumes(machine, arguments, expected, n_rounds_done):
    resumed = Command(machine, *arguments).ends_with(0)
    assert ("resuming from" in resumed.text) == (n_rounds_done > 0), resumed.text
    assert bits("model.h5") == expected
    assert not leftovers()
    return resumed


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_killed_worker_changes_no_bit(machine, data, local_bits, learner):
    trap = trap_at("round 1" if learner in ("lmnn", "lmgmm", "megm") else "connected")
    command = Command(machine, *training(learner, data), "--workers", "2", env=trap)
    os.kill((victim := command.victim())["pid"], signal.SIGKILL)
    assert f"lost {victim['address']}" in command.ends_with(0).text, command.text
    assert bits("model.h5") == local_bits(learner)


def test_spilled_work_survives_the_loss_of_every_worker(machine, data, local_bits):
    flags = ["--workers", "2", "--memory-budget", "1kB", "--scratch-dir", "."]
    trap = trap_at("round 2", files="distml-*/distml-*/*")
    (command := Command(machine, *training("lmnn", data), *flags, env=trap)).victim()
    for worker in machine.workers():
        worker.kill()
    assert re.search("(?s)lost.*workers connected", command.ends_with(0).text), command.text
    assert bits("model.h5") == local_bits("lmnn")


@pytest.mark.parametrize("learner", WITH_ROUNDS)
def test_a_stopped_fit_resumes_without_repeating_a_round(machine, data, local_bits, learner):
    arguments = [*training(learner, data), *SAVING]
    stopped = struck(machine, "distml.optim.rounds:_report", 3, "SIGUSR1", arguments).ends_with(75)
    assert "stopped by SIGUSR1; the same command resumes" in stopped.text
    assert not Path("model.h5").exists()
    assert not leftovers()
    resumed = assert_resumes(machine, arguments, local_bits(learner), len(stopped.rounds))
    assert resumed.rounds[0] not in stopped.rounds


@pytest.mark.parametrize(
    ("target", "nth"),
    [("distml.optim.rounds:_report", 2), ("os:fsync", 4), ("distml.app.model_files:write_tree", 2)],
    ids=["between rounds", "saving a checkpoint", "saving the model"],
)
def test_a_killed_driver_leaves_no_broken_file(machine, data, local_bits, target, nth):
    arguments = [*training("lmnn", data), *SAVING]
    Path("model.h5").write_text("the old model")
    killed = struck(machine, target, nth, "SIGKILL", arguments).ends_with(-signal.SIGKILL)
    assert Path("model.h5").read_text() == "the old model"
    assert all(h5py.is_hdf5(path) for path in Path("saved").glob("[!.]*"))
    assert_resumes(machine, arguments, local_bits("lmnn"), len(killed.rounds))


def test_local_workers_end_with_a_killed_driver(machine, data):
    flags = ["--workers", "1", "--scratch-dir", "."]
    (command := Command(machine, *training("lmnn", data), *flags, env=trap_at("round 1"))).victim()
    command.process.kill()
    until(lambda: not (machine.workers() or leftovers()), "the tidying up", 60)


@contextmanager
def small_disk(folder):
    """Mount 2 MB on a folder, and yield a function that fills them."""
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", folder]).returncode:
        pytest.skip("needs the right to mount a small file system")

    def fill():
        with pytest.raises(OSError, match="No space"):
            (folder / "ballast").write_bytes(bytes(2**22))

    try:
        yield fill
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("full", ["saved", "models"])
def test_a_fit_resumes_after_a_full_disk(machine, data, local_bits, folder, full):
    arguments = [*training("lmnn", data, f"{full}/model.h5"), "--checkpoint", "saved"]
    with small_disk(folder / full) as fill:
        command = Command(machine, *arguments, "--workers", "1", env=trap_at("round 2"))
        command.victim()
        fill()
        release()
        assert "No space left on device" in command.ends_with(75).text
        assert not leftovers()
        assert not Path(full, "model.h5").exists()
        Path(full, "ballast").unlink()
        assert "resuming from" in Command(machine, *arguments).ends_with(0).text
        assert bits(f"{full}/model.h5") == local_bits("lmnn")


@pytest.mark.parametrize("threads", ["in the main thread", "in a pool"])
def test_a_long_compiled_call_does_not_hold_up_the_stop(machine, data, threads):
    script = f"""
import hashlib, sys
import distml.app.cli.train
from distml.app.cli.main import main
from distml.runtime.compute import compute
from distml.runtime.parts import Call
def for_an_hour():
    print("busy", flush=True)
    hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)
tasks = [Call(for_an_hour) for _ in range({2 if threads == "in a pool" else 1})]
distml.app.cli.train.fit_learner = lambda *_: compute(tasks)
sys.exit(main(sys.argv[1:]))
"""
    arguments = ["-c", script, *training("lmnn", data), *SAVING]
    command = Command(machine, *arguments, program=[sys.executable])
    command.wait_for("busy")
    time.sleep(0.2)
    os.kill(command.process.pid, signal.SIGTERM)
    assert command.ends_with(75).text.count("stopped by SIGTERM") == 1
    until(lambda: not leftovers(), "the tidying up", 60)
