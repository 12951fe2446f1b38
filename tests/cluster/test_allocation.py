"""`sbatch cluster/slurm.sbatch`, on a real SLURM with two nodes."""

import re
import sys
from pathlib import Path

import pytest
from cluster.commands import (
    LEARNERS,
    TEMPLATES,
    Command,
    Log,
    bits,
    every_learner,
    leftovers,
    training,
)
from cluster.trap import trap_at


def submit(slurm, arguments, size=("--nodes=2", "--ntasks=3"), env=None):
    job = slurm.run("sbatch", "--parsable", *size, TEMPLATES / "slurm.sbatch", *arguments, env=env)
    return job, Log(Path(f"distml-{job}.log"))


def in_allocation(slurm, script, *size):
    return Command(slurm, "-c", script, program=["salloc", *size, sys.executable]).ends_with(0)


def test_an_allocation_gives_the_local_bits(slurm, data, local_bits):
    in_allocation(slurm, every_learner(data, allocation=True), "--nodes=2", "--ntasks=3")
    assert [name for name in LEARNERS if bits(f"{name}.h5") != local_bits(name)] == []


def test_workers_share_a_node_whose_memory_is_all_theirs(slurm):
    script = """
import distml
from distributed.system import MEMORY_LIMIT
with distml.open_cluster(allocation=True) as client:
    client.wait_for_workers(2)
    limits = [worker["memory_limit"] for worker in client.scheduler_info()["workers"].values()]
assert all(0 < limit <= max(MEMORY_LIMIT, 16000 * 2**20) / 3 for limit in limits), limits
assert sum(limits) < MEMORY_LIMIT, limits
"""
    in_allocation(slurm, script, "--nodes=1", "--ntasks=3", "--mem=0")


@pytest.mark.parametrize(
    "cause", ["scancel --batch --signal=USR1", "scontrol requeue"], ids=["wall time", "outside"]
)
def test_a_requeued_job_resumes(slurm, data, local_bits, cause):
    job, log = submit(slurm, training("lmnn", data), ["--ntasks=2"], trap_at("round 2"))
    log.victim()
    slurm.run(*cause.split(), job)
    assert slurm.exit_code(job) == 0, log.text
    assert "resuming from" in log.text
    assert len(log.rounds) == len(set(log.rounds))
    assert bits("model.h5") == local_bits("lmnn")
    assert not leftovers()


def test_a_cancelled_job_stays_cancelled_and_says_how_to_resume(slurm, data):
    job, log = submit(slurm, training("lmnn", data), ["--ntasks=2"], trap_at("round 1"))
    log.victim()
    slurm.run("scancel", job)
    slurm.exit_code(job)
    assert f"to resume, add: --checkpoint distml-{job}.checkpoints" in log.text
    assert "Traceback" not in log.text
    assert not Path("model.h5").exists()
    assert not leftovers()


def test_the_job_outlives_a_node(slurm, data, local_bits):
    job, log = submit(slurm, training("lmnn", data), env=trap_at("round 1", n_workers=2, node="n2"))
    victim = log.victim()
    slurm.run("scontrol", "update", "nodename=n2", "state=down", "reason=test")
    try:
        assert slurm.exit_code(job) == 0, log.text
    finally:
        slurm.run("scontrol", "update", "nodename=n2", "state=resume")
    assert f"lost {victim['address']}; 1 connected" in log.text, log.text
    assert bits("model.h5") == local_bits("lmnn")


def test_the_log_is_plain_lines_with_the_objective_and_the_time_left(slurm, data, local_bits):
    job, log = submit(slurm, training("lmnn", data), ["--ntasks=2", "--mem-per-cpu=1G"])
    assert slurm.exit_code(job) == 0, log.text
    *progress, trained, wrote = log.text.splitlines()
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [ -~]+", line) for line in progress)
    assert re.search(r"LMNN round 1: objective \d.*; about \d+ (s|min) left", log.text)
    assert (trained.split()[0], wrote) == ("trained", "wrote model.h5")
    assert bits("model.h5") == local_bits("lmnn")
    assert sorted(Path().iterdir()) == [log.path, Path("model.h5")]


def test_bad_input_ends_the_job_with_its_code(slurm):
    job, log = submit(slurm, training("lmnn", "missing.h5"))
    assert slurm.exit_code(job) == 2
    assert "missing.h5" in log.text
