"""What is asked of a batch system or an adaptive cluster. tests/cluster has a real SLURM."""

import os
import sys
from pathlib import Path

import dask
import pytest
from cluster.machines import until
from distributed import Client, LocalCluster, Worker
from distributed.system import MEMORY_LIMIT

import distml
from distml.runtime.clusters.allocation import Allocation
from distml.runtime.roster import roster_of

# As their manuals have it, for job 7 in a hidden partition of the cluster "far". A job of the
# same number has ended on the local cluster.
STAND_IN = """
import os, sys
program, flags = os.path.basename(sys.argv[0]), sys.argv[1:]
is_filtered = any(name.startswith(program.upper() + "_") for name in os.environ)
is_reached = "--clusters=far" in flags and not is_filtered
if program == "sbatch":
    open("script", "w").write(open(flags[-1]).read())
    print("Welcome to hall 2\\n" + ("7;far" if "--parsable" in flags else "?"))
elif program == "squeue" and is_reached:
    print("CLUSTER: far" + "\\n7 PENDING Priority" * ("--all" in flags))
elif program == "squeue":
    print("7 COMPLETED None")
elif is_reached and "7" in flags:
    open("cancelled", "w").close()
"""


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("socket.gethostname", lambda: "127.0.0.1")
    for name in ("sbatch", "squeue", "scancel"):
        Path(name).write_text(f"#!{sys.executable} -S\n{STAND_IN}")
        Path(name).chmod(0o700)


def test_a_job_is_followed_and_cancelled_wherever_it_is(stand_ins, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    monkeypatch.setenv("SCANCEL_STATE", "RUNNING")
    with distml.open_cluster(jobs={"memory": "1GB"}) as client:
        shortage = roster_of(client).supply.shortage()
    assert shortage == ("SLURM job 7 on far is PENDING (Priority)", False)
    assert Path("cancelled").exists()


@pytest.mark.parametrize(
    ("walltime", "configured", "asked"),
    [(None, {}, []), ("2:00:00", {}, ["2:00:00"]), ("", {"jobqueue.slurm.walltime": "9"}, ["9"])],
)
def test_only_a_chosen_walltime_is_asked_for(stand_ins, walltime, configured, asked):
    jobs = {"memory": "1GB", "walltime": walltime}
    with dask.config.set(configured), distml.open_cluster(jobs=jobs):
        lines = Path("script").read_text().splitlines()
    assert [line.split()[-1] for line in lines if line.startswith("#SBATCH -t")] == asked


@pytest.mark.parametrize(
    ("memory", "expected"),
    [
        ({"SLURM_MEM_PER_CPU": "500"}, 1000 * 2**20),
        ({"SLURM_MEM_PER_NODE": "8000"}, 2000 * 2**20),
        ({"SLURM_MEM_PER_NODE": "0"}, MEMORY_LIMIT // 4),
        ({"SLURM_MEM_PER_CPU": "0"}, MEMORY_LIMIT // 4),
        ({}, MEMORY_LIMIT // 4),
    ],
)
def test_a_task_has_its_share_of_the_memory(monkeypatch, memory, expected):
    job = {"JOB_ID": "1", "NTASKS": "11", "CPUS_PER_TASK": "2", "TASKS_PER_NODE": "4(x2),3"}
    monkeypatch.setattr(os, "environ", {f"SLURM_{k}": v for k, v in job.items()} | memory)
    assert Allocation().worker_memory == expected


def test_an_adaptive_cluster_without_workers_is_made_to_start_one():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
        dask.config.set({"distml.worker-timeout": "30s"}),
    ):
        cluster.adapt(minimum=0, maximum=1, interval="50ms", wait_count=1000)
        roster_of(client).wait_for_a_worker(client)
        assert len(client.nthreads()) == 1


def test_a_task_whose_preferred_worker_has_gone_goes_to_its_successor():
    options = {
        "worker_class": Worker,
        "protocol": "tcp",
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        (gone,) = roster_of(client).refresh(client)
        cluster.scale(0)
        until(lambda: not client.nthreads(), "the worker's end")
        task = client.submit(abs, -1, workers=[gone], allow_other_workers=True)
        until(lambda: cluster.scheduler.unrunnable, "the task")
        cluster.scale(1)
        assert task.result(timeout=30) == 1
