"""Workers on the tasks of the SLURM job that this process is part of."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from distributed.system import MEMORY_LIMIT

from distml.runtime.clusters.head import Head, last_words, worker_environment
from distml.runtime.roster import Shortage

# The first task's cores and memory are left to this process, which runs on the same node.
_ALL_BUT_THE_FIRST = ["sh", "-c", '[ "$SLURM_PROCID" = 0 ] || exec "$@"', "worker"]

# Neither a dead node nor a task that has ended may take the others with it.
_SRUN = ["srun", "--no-kill", "--kill-on-bad-exit=0", "--wait=0", "--mpi=none", "--export=ALL"]


class Allocation:
    """One worker on each task but the first, with the task's own cores and memory."""

    interface = None

    def __init__(self) -> None:
        if "SLURM_JOB_ID" not in os.environ:
            raise ValueError("this is no SLURM allocation; submit cluster/slurm.sbatch with sbatch")
        self.n_workers = int(os.environ.get("SLURM_NTASKS", 1)) - 1
        if self.n_workers < 1:
            raise ValueError("the allocation needs --ntasks=2 or more, as the driver takes one")
        self._cores = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
        counted = _task_megabytes(self._cores) * 2**20
        self.worker_memory = counted or MEMORY_LIMIT // _tasks_per_node()
        self._memory_limit = counted or 1 / _tasks_per_node()  # a share of the worker's own node

    @contextmanager
    def started(self, head: Head) -> Iterator[None]:
        self._head, self._log = head, head.folder / "workers.log"
        worker = [sys.executable, "-m", "distributed.cli.dask_worker", head.address]
        worker += [f"--nthreads={self._cores}", f"--memory-limit={self._memory_limit}"]
        worker += ["--death-timeout=120", *head.worker_flags()]
        with self._log.open("wb") as log:
            self._step = subprocess.Popen(
                [*_SRUN, f"--cpus-per-task={self._cores}", *_ALL_BUT_THE_FIRST, *worker],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | worker_environment(),
            )
        try:
            yield
        finally:
            self._step.terminate()
            self._step.wait()

    def shortage(self) -> Shortage:
        if self._step.poll() is None:
            return Shortage(f"srun is starting them, to connect to {self._head.address}")
        return Shortage(f"srun has ended, and {last_words(self._log)}", is_final=True)


def _task_megabytes(cores: int) -> int:
    """Return a task's share of the job's memory, or 0 if the job may use all of its nodes'."""
    per_core, per_node = (int(os.environ.get(f"SLURM_MEM_PER_{u}") or 0) for u in ("CPU", "NODE"))
    return per_core * cores or per_node // _tasks_per_node()


def _tasks_per_node() -> int:
    counts = re.findall(r"(?:^|,)(\d+)", os.environ["SLURM_TASKS_PER_NODE"])  # as in "4(x2),3"
    return max(map(int, counts))
