"""Ask SLURM why jobs are not running."""

import subprocess

from distml.runtime.roster import Shortage

_ALIVE = ("PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "REQUEUED")

# Reasons for which a job pends until somebody changes the request.
_HOPELESS = ("BadConstraints", "InvalidAccount", "InvalidQOS", "PartitionConfig")
_HOPELESS_PARTS = ("PerJob", "PartitionTimeLimit")


def job_states(job_ids: list[str]) -> dict[str, tuple[str, str]] | None:
    """Return the state and reason of each job that SLURM remembers, or None if it is silent."""
    command = ["squeue", "--me", "--noheader", "--states=all", "--format=%i %T %r"]
    answer = subprocess.run(command, capture_output=True, text=True, check=False)
    if answer.returncode:
        return None
    lines = (line.split(" ", 2) for line in answer.stdout.splitlines())
    return {job: (state, reason) for job, state, reason in lines if job in job_ids}


def explain(job_ids: list[str], last_words: str) -> Shortage:
    """Say what has become of some jobs, given the end of the first one's log."""
    if (states := job_states(job_ids)) is None:
        return Shortage("SLURM does not answer")
    alive = {job: entry for job, entry in states.items() if entry[0] in _ALIVE}
    if not alive:
        state = states.get(job_ids[0], ("ENDED",))[0]
        return Shortage(f"SLURM job {job_ids[0]} is {state}, and {last_words}", is_final=True)
    job, (state, reason) = min(alive.items(), key=lambda item: _is_hopeless(item[1][1]))
    because = f" ({reason})" if state == "PENDING" else ""
    if _is_hopeless(reason):
        return Shortage(f"SLURM job {job} is {state}{because} and can never start", is_final=True)
    return Shortage(f"SLURM job {job} is {state}{because}")


def _is_hopeless(reason: str) -> bool:
    return reason in _HOPELESS or any(part in reason for part in _HOPELESS_PARTS)
