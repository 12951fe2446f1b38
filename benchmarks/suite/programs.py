"""Jobs that are a new Python process from start to end, which reports its own peak memory."""

import os
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pyarrow.parquet

from . import checks
from .inputs import arrays, arrow_table, csv_file, hdf5_file
from .jobs import Step

FORMATS = ("HDF5", "Parquet", "npy")

_REPORT_PEAK = """
import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""
_DISTML = "from distml.app.cli.main import main; sys.exit(main())"
_PANDAS = f"from {__package__}.baselines import import_by_pandas; import_by_pandas(*sys.argv[1:])"
_NCA = """
import numpy
from sklearn.neighbors import NeighborhoodComponentsAnalysis
table = numpy.loadtxt(sys.argv[1], str, delimiter=",", skiprows=1)
NeighborhoodComponentsAnalysis().fit(table[:, :-1].astype(float), table[:, -1])
"""


def _program(script, *arguments, check=dict, environment=None, **more):
    def facts(done):
        return {"megabytes": int(done.stdout.split()[-1]) / 1024} | check()

    line = [sys.executable, "-c", _REPORT_PEAK + script, *arguments]
    run = partial(subprocess.run, line, check=True, capture_output=True, env=environment)
    return {"run": Step(run, facts, **more)}


def start_up(what, path):
    table, kernels = csv_file(path.with_suffix(".csv"), *arrays(path)[:2]), path.with_name("numba")
    train = _DISTML, "train", "lmnn", table, "-o", path.with_name("small.model.h5")
    if what == "first":
        forget = partial(shutil.rmtree, kernels, ignore_errors=True)
        return _program(
            *train, environment=os.environ | {"NUMBA_CACHE_DIR": kernels}, prepare=forget
        )
    return _program(*{"help": (_DISTML, "--help"), "train": train, "NCA": (_NCA, table)}[what])


def import_copies(engine, path):
    """Convert a CSV of about 2 GB, with distml or with one of pandas' engines."""
    table = csv_file(path.with_suffix(".long.csv"), *arrays(path)[:2], copies=250)
    output = path.with_name("out.h5")
    line = (_PANDAS, table, output, engine) if engine else (_DISTML, "import", table, "-o", output)
    return _program(*line, check=partial(checks.rows_written, output), output=output)


def train_from(kind, path):
    """A learner that is so quick that the format matters. Parquet and npy come in eight parts."""
    (X, y, *_), folder = arrays(path), path.with_suffix(f".{kind}")
    folder.mkdir(exist_ok=True)
    parts = enumerate(zip(np.array_split(X, 8), np.array_split(y, 8), strict=True))
    if kind == "HDF5":
        source = [hdf5_file(folder / "rows.h5", X, y)]
    elif kind == "Parquet":
        source = [folder]
        for number, part in parts:
            pyarrow.parquet.write_table(arrow_table(*part), folder / f"part.{number}.parquet")
    else:
        source = [folder / "x_*.npy", "--label", folder / "y_*.npy"]
        for number, (rows, labels) in parts:
            np.save(folder / f"x_{number}.npy", rows)
            np.save(folder / f"y_{number}.npy", labels)
    return _program(_DISTML, "train", "gmm", *source, "-o", path.with_name(f"{kind}.model.h5"))


def retrieval(path):
    """All the scores of each row among the others."""
    rows = hdf5_file(path.with_suffix(".h5"), *arrays(path)[:2])
    return _program(_DISTML, "evaluate", "--retrieval", rows)
