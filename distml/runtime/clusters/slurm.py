"""Follow and cancel SLURM jobs, in any partition and on any cluster."""

import os
import re
import subprocess
from typing import NamedTuple

from distml.runtime.roster import Shortage

# The first variable would make sbatch wait for the job's end, and the second submit many jobs.
SUBMIT_COMMAND = "env -u SBATCH_WAIT -u SBATCH_ARRAY_INX sbatch --parsable"
# What sbatch prints: the job's number, and its cluster if one was asked for.
SUBMITTED = r"(?m)^(?:Submitted batch job )?(?P<job_id>\d+(?:(?:;| on cluster )\S+)?)\s*$"

_ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
)

# Reasons for which a job pends until somebody changes the request.
_HOPELESS = ("BadConstraints", "InvalidAccount", "InvalidQOS", "PartitionConfig")
_HOPELESS_PARTS = ("PerJob", "PartitionTimeLimit")


class JobId(NamedTuple):
    """`cluster` is empty for the cluster that this host belongs to."""

    number: str
    cluster: str

    @classmethod
    def of(cls, job_id: str) -> "JobId":
        number, _, cluster = job_id.replace(" on cluster ", ";").partition(";")
        return cls(number, cluster)

    def __str__(self) -> str:
        return f"{self.number} on {self.cluster}" if self.cluster else self.number

    def cancel_command(self) -> list[str]:
        return [*_command("scancel", self.cluster), self.number]


def _command(program: str, cluster: str) -> list[str]:
    """Leave out the variables by which a user's shell filters jobs, or picks other clusters."""
    filters = [name for name in os.environ if re.match("SQUEUE_|SCANCEL_|SLURM_CLUSTERS$", name)]
    unset = [word for name in filters for word in ("-u", name)]
    return ["env", *unset, program, *([f"--clusters={cluster}"] if cluster else [])]


def job_states(jobs: list[JobId]) -> dict[JobId, tuple[str, str]] | None:
    """Return the state and reason of each job that SLURM remembers, or None if it is silent."""
    states = {}
    for cluster in {job.cluster for job in jobs}:
        flags = ["--me", "--all", "--noheader", "--states=all", "--format=%i %T %r"]
        command = [*_command("squeue", cluster), *flags]
        answer = subprocess.run(command, capture_output=True, text=True, check=False)
        if answer.returncode:
            return None
        for number, state, reason in re.findall(r"(?m)^(\d+) (\S+) (.*)", answer.stdout):
            states[JobId(number, cluster)] = state, reason
    return {job: states[job] for job in jobs if job in states}


def explain(jobs: list[JobId], last_words: str) -> Shortage:
    """Say what has become of some jobs, given the end of the first one's log."""
    if (states := job_states(jobs)) is None:
        return Shortage("SLURM does not answer")
    alive = {job: entry for job, entry in states.items() if entry[0] not in _ENDED}
    if not alive:
        state = states.get(jobs[0], ("ENDED",))[0]
        return Shortage(f"SLURM job {jobs[0]} is {state}, and {last_words}", is_final=True)
    job, (state, reason) = min(alive.items(), key=lambda item: _is_hopeless(item[1][1]))
    because = f" ({reason})" if state == "PENDING" else ""
    if _is_hopeless(reason):
        return Shortage(f"SLURM job {job} is {state}{because} and can never start", is_final=True)
    return Shortage(f"SLURM job {job} is {state}{because}")


def _is_hopeless(reason: str) -> bool:
    return reason in _HOPELESS or any(part in reason for part in _HOPELESS_PARTS)
