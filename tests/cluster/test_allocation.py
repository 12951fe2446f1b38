"""`sbatch cluster/slurm.sbatch`, on a real SLURM with two nodes."""

import re
from pathlib import Path

import pytest
from cluster.commands import LEARNERS, TEMPLATES, Log, bits, leftovers, training


def submit(slurm, arguments, size=("--nodes=2", "--ntasks=3")):
    job = slurm.run("sbatch", "--parsable", *size, TEMPLATES / "slurm.sbatch", *arguments)
    return job, Log(Path(f"distml-{job}.log"))


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_allocation_gives_the_local_bits(slurm, data, local_bits, learner):
    job, log = submit(slurm, training(learner, data))
    assert slurm.exit_code(job) == 0, log.text
    assert bits("model.h5") == local_bits(learner)
    assert sorted(Path().iterdir()) == [log.path, Path("model.h5")]


@pytest.mark.parametrize(
    "cause", ["scancel --batch --signal=USR1", "scontrol requeue"], ids=["wall time", "outside"]
)
def test_a_requeued_job_resumes(slurm, data, local_bits, cause):
    job, log = submit(slurm, training("lmnn", data), ["--ntasks=2"])
    log.wait_for("round 2")
    slurm.run(*cause.split(), job)
    assert slurm.exit_code(job) == 0, log.text
    assert "resuming from" in log.text
    assert len(log.rounds) == len(set(log.rounds))
    assert bits("model.h5") == local_bits("lmnn")
    assert not leftovers()


def test_a_cancelled_job_stays_cancelled_and_says_how_to_resume(slurm, data):
    job, log = submit(slurm, training("lmnn", data), ["--ntasks=2"])
    log.wait_for("round 1")
    slurm.run("scancel", job)
    slurm.exit_code(job)
    assert f"to resume, add: --checkpoint distml-{job}.checkpoints" in log.text
    assert not Path("model.h5").exists()
    assert not leftovers()


def test_the_job_outlives_a_node(slurm, data, local_bits):
    job, log = submit(slurm, training("lmnn", data))
    log.wait_for("(?s)workers connected: 2.*round")
    slurm.run("scontrol", "update", "nodename=n2", "state=down", "reason=test")
    try:
        assert slurm.exit_code(job) == 0, log.text
    finally:
        slurm.run("scontrol", "update", "nodename=n2", "state=resume")
    assert re.search("(?s)lost tls.*; 1 connected.*round", log.text), log.text
    assert bits("model.h5") == local_bits("lmnn")


def test_the_log_is_plain_lines_with_the_objective_and_the_time_left(slurm, data):
    job, log = submit(slurm, training("lmnn", data), ["--ntasks=2", "--mem-per-cpu=1G"])
    assert slurm.exit_code(job) == 0, log.text
    *progress, trained, wrote = log.text.splitlines()
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [ -~]+", line) for line in progress)
    assert re.search(r"LMNN round 1: objective \d.*; about \d+ (s|min) left", log.text)
    assert (trained.split()[0], wrote) == ("trained", "wrote model.h5")


def test_bad_input_ends_the_job_with_its_code(slurm):
    job, log = submit(slurm, training("lmnn", "missing.h5"))
    assert slurm.exit_code(job) == 2
    assert "missing.h5" in log.text
