import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import pytest
from cluster.commands import bits, training
from cluster.machines import Machine, Slurm

from distml.app.cli.main import main


def require(*programs):
    if os.geteuid() != 0:
        pytest.skip("needs root, to make network namespaces and start SLURM")
    if missing := [name for name in ("ip", "nsenter", *programs) if not shutil.which(name)]:
        pytest.skip(f"needs {', '.join(missing)}: run .ci/install-slurm")
    if subprocess.run(["unshare", "--net", "--uts", "true"], check=False).returncode:
        pytest.skip("needs the right to make network namespaces")


@pytest.fixture(scope="session", autouse=True)
def distml_on_path():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Work in a folder whose name a shell would trip over."""
    (folder := tmp_path / "it's a $(folder)").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def machine():
    require()
    with Machine() as machine:
        yield machine


@pytest.fixture(scope="session")
def running_slurm():
    require("sbatch", "slurmctld", "slurmd", "munged")
    # A socket's path must be short, which pytest's folders are not.
    with tempfile.TemporaryDirectory() as state, Slurm() as slurm:
        slurm.boot(Path(state))
        yield slurm


@pytest.fixture
def slurm(running_slurm):
    yield running_slurm
    for process in running_slurm.processes("bin/distml"):
        process.kill()
    running_slurm.run("scancel", "--me")
    running_slurm.wait_until_idle()


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """Six overlapping classes, with columns of unequal use."""
    random = np.random.default_rng(0)
    y = random.integers(6, size=400)
    X = random.normal(size=(400, 6)) + random.normal(size=(6, 6))[y] * [3, 2, 1, 1, 0, 0]
    path = tmp_path_factory.mktemp("data") / "train.h5"
    with h5py.File(path, "w") as file:
        file["X"], file["y"] = X * np.geomspace(0.3, 3, 6), y
    return path


@pytest.fixture(scope="session")
def local_bits(data):
    """Return the bits of a learner's unbroken run on threads."""

    @cache
    def run(learner):
        path = data.with_name(f"{learner}.h5")
        assert main([*training(learner, data, path), "--quiet"]) == 0
        return bits(path)

    return run
