"""Training commands as real processes, and the bits of the models that they write."""

import hashlib
import re
import signal
from contextlib import contextmanager
from pathlib import Path

import h5py
from cluster.machines import until

from distml.catalog import ESTIMATORS

TEMPLATES = Path(__file__).parents[2] / "cluster"
LEARNERS = [entry.command for entry in ESTIMATORS.values() if entry.command]

# So that each has several rounds to stop between.
_OPTIONS = {
    "lmnn": ["--tol", "1e-5"],
    "oasis": ["--n-triplets", "1000000"],
    "gmm": ["--n-components", "3"],
    "svm": ["--C", "1000"],
    "megm": ["--tol", "1e-7", "--max-iter", "60", "--n-restarts", "3"],
}


def training(learner, data, output="model.h5"):
    options = ["--no-baseline", "--partition-rows", "100", *_OPTIONS.get(learner, [])]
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


class Command(Log):
    """`distml` on a machine, in the current folder."""

    def __init__(self, machine, *arguments, program=("distml",), **options):
        super().__init__(Path(f"{len([*Path().glob('*.out')])}.out").absolute())
        with self.path.open("w") as log:
            self.process = machine.start(*program, *arguments, stdout=log, stderr=log, **options)

    def ends_with(self, code):
        assert self.process.wait(timeout=400) == code, self.text
        assert "Traceback" not in self.text, self.text
        return self

    @contextmanager
    def held_at(self, pattern):
        """Freeze the driver at a line of its log, so that what is done inside is done mid-fit."""
        self.wait_for(pattern)
        self.process.send_signal(signal.SIGSTOP)
        assert not Path("model.h5").exists(), "the fit was too short to interrupt"
        yield
        self.process.send_signal(signal.SIGCONT)


def leftovers():
    """Private folders and half-written files."""
    folders = [path for path in Path().glob("distml-*") if not path.suffix]
    return [*folders, *Path().rglob("*.partial")]
