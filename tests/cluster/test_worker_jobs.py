"""`--cluster cluster.yaml`, on a real SLURM."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
import yaml
from cluster.commands import LEARNERS, TEMPLATES, Command, bits, every_learner, leftovers, training
from cluster.machines import until
from cluster.trap import trap_at


def jobs_flag(**changes):
    """Fill in the template."""
    text = (TEMPLATES / "cluster.yaml").read_text()
    for name, value in ({"jobs": 2, "cores": 1, "memory": "1GB"} | changes).items():
        text = re.sub(f"(?m)^{name}:.*", "", text) + yaml.safe_dump({name: value})
    Path("cluster.yaml").write_text(text)
    return ["--cluster", "cluster.yaml"]


def assert_all_is_gone(slurm):
    until(lambda: not (slurm.jobs() or slurm.workers() or leftovers()), "the tidying up", 60)


def test_worker_jobs_give_the_local_bits(slurm, data, local_bits):
    script = every_learner(data, jobs={"jobs": 2, "memory": "1GB"})
    Command(slurm, "-c", script, program=[sys.executable]).ends_with(0)
    assert [name for name in LEARNERS if bits(f"{name}.h5") != local_bits(name)] == []
    assert_all_is_gone(slurm)


def test_a_hidden_job_has_its_queues_time_and_is_followed_past_any_filter(slurm, data):
    filters = {"SQUEUE_PARTITION": "debug", "SQUEUE_NAMES": "other", "SCANCEL_STATE": "RUNNING"}
    flags = jobs_flag(partition="hidden", walltime=None, jobs=1)
    command = Command(slurm, *training("lmnn", data), *flags, env=filters)
    command.wait_for(r"job \d+ is PENDING .*; waiting")
    assert slurm.run("squeue", "--all", "--noheader", "--format=%l") == "7:00"
    command.process.terminate()
    command.ends_with(130)
    assert_all_is_gone(slurm)


@pytest.mark.parametrize("system", ["pbs", "sge", "lsf"])
def test_the_job_scripts_of_other_systems_bring_workers(machine, data, local_bits, system, folder):
    """Stand-ins run each script at once. They check no system's directives."""
    submit = 'cat "$@" > job-$$.sh; bash job-$$.sh > /dev/null 2>&1 < /dev/null & echo $!'
    scripts = {"qsub": f'[ "$1" = -terse ] && shift; {submit}', "bsub": submit}
    scripts |= {"lsid": "echo LSF 10.1.0", "qdel": "touch cancelled", "bkill": "touch cancelled"}
    for name, script in scripts.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o700)
    arguments = [*training("knn", data), *jobs_flag(system=system, jobs=1)]
    Command(machine, *arguments, env={"PATH": f"{folder}:{os.environ['PATH']}"}).ends_with(0)
    assert bits("model.h5") == local_bits("knn")
    assert Path("cancelled").exists()


def test_a_cancelled_job_is_replaced(slurm, data, local_bits):
    impatient = {"DASK_DISTRIBUTED__DEPLOY__LOST_WORKER_TIMEOUT": "2s"}
    env = impatient | trap_at("round 2")
    command = Command(slurm, *training("lmnn", data), *jobs_flag(jobs=1, cores=2), env=env)
    command.victim()
    slurm.run("scancel", *slurm.jobs())
    assert command.ends_with(0).text.count("submitted worker job") == 2
    assert bits("model.h5") == local_bits("lmnn")


@pytest.mark.parametrize(("sent", "code"), [("SIGKILL", -9), ("SIGTERM", 75), ("SIGINT", 130)])
def test_running_and_queued_jobs_end_with_the_driver(slurm, data, sent, code):
    one_a_node = jobs_flag(jobs=3, memory="12GB")
    arguments = [*training("lmnn", data), *one_a_node, "--checkpoint", "saved"]
    (command := Command(slurm, *arguments, env=trap_at("connected"))).victim()
    assert "PENDING" in slurm.run("squeue", "--format=%T")
    command.process.send_signal(signal.Signals[sent])
    command.ends_with(code)
    assert_all_is_gone(slurm)


@pytest.mark.parametrize(
    ("changes", "flags", "reason"),
    [
        ({"walltime": "99:00:00"}, [], r"PENDING \(PartitionTimeLimit\) and can never start"),
        ({"partition": "closed"}, ["--worker-timeout", "3s"], r"0 of 2 .* \(PartitionDown\)"),
        ({"partition": "missing"}, [], "sbatch did not take .* [Ii]nvalid partition"),
        ({"job-script-prologue": ["modul load python || exit"]}, [], "FAILED.* modul: command not"),
    ],
)
def test_jobs_that_bring_no_workers_are_explained(slurm, data, changes, flags, reason):
    command = Command(slurm, *training("lmnn", data), *jobs_flag(**changes), *flags).ends_with(3)
    assert re.search(f"distml: error: .*{reason}", command.text), command.text
    assert_all_is_gone(slurm)


def test_bad_input_does_not_wait_in_the_queue(slurm, data):
    flags = [*jobs_flag(partition="closed"), "--n-neighbors", "0"]
    assert "n_neighbors" in Command(slurm, *training("lmnn", data), *flags).ends_with(2).text
    assert_all_is_gone(slurm)


def test_a_script_gets_the_same_cluster_and_keeps_its_signal_handlers(slurm, data):
    script = f"""
import signal, dask, distml
dask.config.set({{"distml.placement": "workers"}})
handlers = lambda: [signal.getsignal(sent) for sent in signal.Signals]
before, data = handlers(), distml.read_hdf5({str(data)!r})
with distml.open_cluster(jobs={{"memory": "1GB"}}) as client:
    there = distml.PCA(2).fit(data.X).components_
    assert handlers() == before and len(client.nthreads()) == 1
assert (there == distml.PCA(2).fit(data.X).components_).all()
"""
    Command(slurm, "-c", script, program=[sys.executable]).ends_with(0)
    assert_all_is_gone(slurm)
