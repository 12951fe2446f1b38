"""What is refused before any job is submitted or any row is read."""

from pathlib import Path

import dask.array
import numpy as np
import pytest

import distml
from distml.app.cli.main import main
from distml.runtime.capacity import require_memory
from distml.runtime.clusters.job_spec import read_job_spec

TEMPLATE = Path(__file__).parents[2] / "cluster" / "cluster.yaml"


def test_the_template_is_valid_as_it_is():
    description = read_job_spec(TEMPLATE)
    assert (description.system, description.n_jobs) == ("slurm", 4)
    assert description.options.keys() == {"cores", "processes", "memory", "walltime"}


def test_wall_times_and_accounts_are_read_as_written(tmp_path):
    (path := tmp_path / "c.yaml").write_text("memory: 1GB\nwalltime: 4:00:00\naccount: 017\n")
    options = read_job_spec(path).options
    assert (options["walltime"], options["account"]) == ("4:00:00", "017")


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"account": "lab\ntouch owned"}, "account must be one word"),
        ({"partition": "a --exclusive"}, "queue must be one word"),
        ({"protocol": "tcp"}, "sets the worker jobs' protocol itself"),
        ({"system": "torque"}, "system must be one of"),
        ({"memory": 16}, "such as 16GB"),
        ({"jobs": 0}, "jobs must be"),
        ({"cores": 4, "processes": 3}, "must divide"),
    ],
)
def test_a_bad_description_names_its_fault(changes, complaint):
    with pytest.raises(ValueError, match=complaint):
        read_job_spec({"memory": "1GB"} | changes)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--allocation"], "no SLURM allocation"),
        (["--cluster", "missing.yaml"], "missing.yaml"),
        (["--interface", "ib0"], "--interface applies to"),
        (["--worker-timeout", "soon"], "--worker-timeout must be"),
        (["--memory-budget", "-1GB"], "--memory-budget"),
    ],
)
def test_bad_flags_are_bad_input(flags, complaint, capsys, monkeypatch, tmp_path):
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    distml.write_hdf5(tmp_path / "rows.h5", distml.Dataset(np.eye(3)))
    assert main(["info", str(tmp_path / "rows.h5"), "=".join(flags)]) == 2
    assert complaint in capsys.readouterr().err


def test_work_is_measured_against_the_workers_memory():
    with dask.config.set({"distml.worker-memory": 2**28}):
        require_memory("this", "do that", driver=0, task=2**28)
        with pytest.raises(MemoryError, match=r"512.00 MiB in each worker, .* 256.00 MiB; do that"):
            require_memory("this", "do that", driver=0, task=2**29)


@pytest.mark.parametrize(
    "name",
    [
        "PCA",
        "LMNN",
        "GMMClassifier",
        "MEGM",
        "LargeMarginGMM",
    ],
)
def test_a_metric_over_too_many_columns_is_refused_unread(name):
    def unreadable(block):
        raise AssertionError("the rows were read")

    zeros = dask.array.zeros((600_000, 500_000), chunks=(100_000, -1))
    X = zeros.map_blocks(unreadable, meta=np.empty((0, 0)))
    refusal = pytest.raises(MemoryError, match=r"500,000 .*needs at least \d")
    with dask.config.set({"distml.partition-rows": 100_000}), refusal:
        getattr(distml, name)().fit(X, np.arange(600_000) % 2)
