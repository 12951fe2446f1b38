"""LMNN with alpha=0 on MNIST: against its peers, and on two workers against one.

The peers need an environment of their own, which `make peers` builds.
"""

import argparse
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from mnist_features import mnist_features
from timing import blas_kernels, peak_megabytes, race, workers

import distml
from distml.data.inputs import as_rows
from distml.learners.metric.lmnn.hinge import Hinge
from distml.learners.metric.lmnn.sweep import Sweeper

RACES = {"metric-learn": (2000, "hinge"), "pylmnn": (60_000, "squared_hinge")}


def fit_peer(python, name, X, y):
    with tempfile.TemporaryDirectory() as folder:
        rows, result = Path(folder, "rows.npz"), Path(folder, "result.npz")
        np.savez(rows, X=X, y=y)
        script = Path(__file__).with_name("lmnn_peer.py")
        subprocess.run([python, "-W", "ignore", script, name, rows, result], check=True)
        return dict(np.load(result))


def against_peer(name, python, X, y):
    n_rows, loss = RACES[name]
    X, y, model = X[:n_rows], y[:n_rows], distml.LMNN(alpha=0, loss=loss)
    peer = fit_peer(python, name, X, y)
    seconds = race({"distml": lambda: model.fit(X, y)}, repeats=3)["distml"]
    print(f"distml: {seconds:.3f} s, objective {model.objective_:.1f} ({blas_kernels()})")
    model.components_ = peer["components"]
    print(
        f"{name}: {peer['seconds']:.1f} s, objective {model.objective(X, y):.1f} ({peer['blas']})"
    )
    print(f"{peer['seconds'] / seconds:.0f}x")


def alone(X, y):
    model = distml.LMNN(alpha=0)
    seconds = race({"fit": lambda: model.fit(X, y)}, repeats=1)["fit"]
    print(f"{seconds:.2f} s, objective {model.objective_:.1f}, peak {peak_megabytes():.0f} MB")


def on_workers(count, X, y):
    """Time a fit from HDF5, and one sweep of every row against all rows under its metric."""
    model = distml.LMNN(alpha=0)
    with workers(count), tempfile.TemporaryDirectory() as folder:
        distml.write_hdf5(Path(folder, "rows.h5"), distml.Dataset(X, y))
        rows = distml.read_hdf5(Path(folder, "rows.h5")).X
        seconds = race({"fit": lambda: model.fit(rows, y)}, repeats=1)
        targets = distml.target_neighbors(rows, y)
        pairs = distml.find_impostors(model.transform(rows), y, targets)
        sweeper = Sweeper(as_rows(rows).cached(), y.astype(np.int32), targets)
        sweep = partial(
            sweeper.working_set,
            sweeper.shards(),
            model.components_,
            np.eye(X.shape[1]),
            Hinge(False),
            1.03,
            np.inf,
        )
        return seconds | race({"find_impostors": pairs.compute, "a sweep of the fit": sweep})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["alone", "workers", *RACES])
    parser.add_argument("--peer-python", default=".venv-peers/bin/python")
    arguments = parser.parse_args()
    X, y = mnist_features()[:2]
    if arguments.case == "alone":
        alone(X, y)
    elif arguments.case == "workers":
        one, two = on_workers(1, X, y), on_workers(2, X, y)
        for job in one:
            gain = one[job] / two[job]
            print(f"{job}: one worker {one[job]:.2f} s, two {two[job]:.2f} s, {gain:.2f}x")
    else:
        against_peer(arguments.case, arguments.peer_python, X, y)
