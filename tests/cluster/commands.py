"""Training commands as real processes, and the bits of the models that they write."""

import hashlib
import json
import os
import re
from functools import partial
from pathlib import Path

import h5py
from cluster.machines import until

from distml.catalog import ESTIMATORS

TEMPLATES = Path(__file__).parents[2] / "cluster"
LEARNERS = [entry.command for entry in ESTIMATORS.values() if entry.command]

# So that each has a few rounds to stop between.
_OPTIONS = {
    "oasis": ["--n-triplets", "1000000"],
    "gmm": ["--n-components", "3", "--tol", "0.02"],
    "auto": ["--learners", "gmm,knn"],
    "nca": ["--alpha", "1", "--tol", "1e-9", "--max-iter", "70"],
    "svm": ["--C", "1000"],
    "megm": ["--tol", "0.02", "--n-restarts", "3"],
}


def training(learner, data, output="model.h5"):
    options = [
        "--no-baseline",
        "--partition-rows",
        "100",
        "--placement",
        "workers",
        *_OPTIONS.get(learner, []),
    ]
    return ["train", learner, str(data), "-o", str(output), *options]


def bits(path):
    """Hash a model file, without the notes on how long it took."""
    with h5py.File(path) as file:
        datasets = [file["tree"], *file["arrays"].values()]
        return hashlib.sha256(b"".join(item[()].tobytes() for item in datasets)).hexdigest()


class Log:
    def __init__(self, path):
        self.path = path

    @property
    def text(self):
        return self.path.read_text() if self.path.exists() else ""

    @property
    def rounds(self):
        return re.findall(r"\S+ round \d+: objective [^,;]+", self.text)

    def wait_for(self, pattern):
        until(lambda: re.search(f"{pattern}|distml: error|Traceback", self.text), repr(pattern))
        assert re.search(pattern, self.text), self.text

    def victim(self):
        """Wait for the worker that `trap_at` stops, and return its "pid", "address" and "task"."""
        record = Path("trap/victim")
        has_ended = partial(re.search, "wrote |distml: error|Traceback")
        until(lambda: record.is_symlink() or has_ended(self.text), "a worker with work")
        assert record.is_symlink(), f"no worker got a task:\n{self.text}"
        return json.loads(os.readlink(record))  # noqa: PTH115


class Command(Log):
    """`distml` on a machine, in the current folder."""

    def __init__(self, machine, *arguments, program=("distml",), **options):
        super().__init__(Path(f"{len([*Path().glob('*.out')])}.out").absolute())
        with self.path.open("w") as log:
            self.process = machine.start(*program, *arguments, stdout=log, stderr=log, **options)

    def ends_with(self, code):
        assert self.process.wait(timeout=600) == code, self.text
        assert "Traceback" not in self.text, self.text
        return self


def every_learner(data, **cluster):
    """Return a script that trains each learner on one cluster, which takes longer to start."""
    commands = [training(learner, data, f"{learner}.h5") for learner in LEARNERS]
    return f"""
import distml
from distml.app.cli.main import main
with distml.open_cluster(**{cluster!r}) as client:
    client.wait_for_workers(2)
    tasks = client.cluster.scheduler
    for command in {commands!r}:
        before = tasks.n_tasks
        assert main(command) == 0
        assert tasks.n_tasks > before, f"no worker had a hand in {{command}}"
"""


def leftovers():
    """Private folders and half-written files."""
    folders = [path for path in Path().glob("distml-*") if not path.suffix]
    # Unlike rglob, os.walk goes on when a folder is removed under it.
    files = [name for *_, names in os.walk(".") for name in names]
    return folders + [name for name in files if name.endswith(".partial")]
