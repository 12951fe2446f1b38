"""How long small commands take, against a script that fits scikit-learn's NCA to the same rows."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from sklearn.datasets import load_iris
from timing import race

NCA = """
from sklearn.datasets import load_iris
from sklearn.neighbors import NeighborhoodComponentsAnalysis
NeighborhoodComponentsAnalysis().fit(*load_iris(return_X_y=True))
"""


def main():
    with tempfile.TemporaryDirectory() as folder:
        rows = zip(*load_iris(return_X_y=True), strict=True)
        lines = ["a,b,c,d,label", *(",".join(map(str, [*row, label])) for row, label in rows)]
        Path(folder, "iris.csv").write_text("\n".join(lines))
        commands = {
            "distml --help": ["-m", "distml", "--help"],
            "distml train lmnn iris.csv": [
                "-m",
                "distml",
                "train",
                "lmnn",
                "iris.csv",
                "-o",
                "m.h5",
            ],
            "scikit-learn's NCA": ["-c", NCA],
        }
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        seconds = race({name: partial(run, [sys.executable, *c]) for name, c in commands.items()})
    for name, median in seconds.items():
        print(f"{name:28} {median:5.2f} s")


if __name__ == "__main__":
    main()
