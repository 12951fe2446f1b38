"""LMNN with alpha=0 against its peers, on MNIST or on speech frames, whose classes overlap.

The peers need an environment of their own, which `make peers` builds.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from mnist_features import mnist_features
from timing import blas_kernels, peak_megabytes, race

import distml

RACES = {"metric-learn": (2000, "hinge"), "pylmnn": (60_000, "squared_hinge")}
FRAMES = 40_000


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


def some_frames(path):
    data = distml.read_hdf5(path)
    chosen = np.sort(np.random.default_rng(0).choice(len(data.y), FRAMES, replace=False))
    X = distml.StandardScaler().fit_transform(np.asarray(data.X)[chosen])
    return X, np.unique(data.y[chosen], return_inverse=True)[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["alone", *RACES])
    parser.add_argument("--peer-python", default=".venv-peers/bin/python")
    parser.add_argument("--frames", help="a train.h5 of frames, to use in the place of MNIST")
    arguments = parser.parse_args()
    X, y = some_frames(arguments.frames) if arguments.frames else mnist_features()[:2]
    if arguments.case == "alone":
        alone(X, y)
    else:
        against_peer(arguments.case, arguments.peer_python, X, y)
