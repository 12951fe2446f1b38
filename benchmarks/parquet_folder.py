"""`distml train` from a folder of Parquet parts, against the same rows in HDF5.

python benchmarks/parquet_folder.py [--rows 1000000] [--learner gmm] [--repeats 3] [FLAG...]

Each run is a process of its own. Further flags, such as --workers 2, go to the command.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd

import distml


def write_both(folder, n_rows):
    """Write 39 float32 columns and a text label, with Dask's defaults in 8 parts."""
    random = np.random.default_rng(0)
    codes = random.integers(48, size=n_rows)
    X = (random.normal(size=(n_rows, 39)) + random.normal(size=(48, 39))[codes] / 2).astype("f4")
    y = np.array([f"phone{code}" for code in range(48)])[codes]
    frame = pd.DataFrame(X).add_prefix("f").assign(label=y)
    dd.from_pandas(frame, npartitions=8).to_parquet(folder / "parts", write_index=False)
    distml.write_hdf5(folder / "rows.h5", distml.Dataset(X, y))


def run(*words):
    """Return the seconds and the CPU seconds of a command."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "distml", *map(str, words)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--learner", default="gmm")
    parser.add_argument("--repeats", type=int, default=3)
    arguments, flags = parser.parse_known_args()
    runs = {"rows.h5": [], "parts": []}
    with tempfile.TemporaryDirectory() as name:
        write_both(folder := Path(name), arguments.rows)
        for _ in range(arguments.repeats):
            for source, times in runs.items():
                model = folder / f"model-{source}.h5"
                times.append(
                    run("train", arguments.learner, folder / source, "-o", model, "-q", *flags)
                )
        rows = distml.read_hdf5(folder / "rows.h5").X[:1000]
        predicted = [distml.load(folder / f"model-{source}.h5").predict(rows) for source in runs]
        assert np.array_equal(*predicted), "the models differ"
    for source, times in runs.items():
        seconds, cpu = map(statistics.median, zip(*times, strict=True))
        print(f"{source:8} {seconds:6.2f} s, {cpu:6.2f} s of CPU")


if __name__ == "__main__":
    main()
