"""Data that is larger than memory, through the command line.

python benchmarks/scale.py wide [--times 4]    a file several times the workers' total memory
python benchmarks/scale.py budget              LMNN on a quarter of the memory that it would fill
python benchmarks/scale.py rows --data FILE    LM-GMM on a tenth of some rows, and on all

Files go to a temporary folder under --folder.
"""

import argparse
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
import psutil

import distml

N_WORKERS = 2
N_CLASSES, N_FACTORS = 10, 16


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    driver_mb: float
    worker_mb: float
    n_restarts: int

    def row(self, title):
        return f"| {title} | " + " | ".join(f"{figure:,.0f}" for figure in self) + " |"


HEADER = """| Run | Seconds | CPU seconds | Driver's peak MB | Largest worker's peak MB | Restarts |
|---|---|---|---|---|---|"""


def write_rows(path, n_rows, n_columns, separation, seed=0):
    """Write Gaussian classes in a few factors, spread over the columns, with noise."""
    fixed, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    centres = separation * fixed.normal(size=(N_CLASSES, N_FACTORS))
    loadings = fixed.normal(size=(N_FACTORS, n_columns)).astype(np.float32)
    y, step = random.integers(N_CLASSES, size=n_rows), 2**22 // n_columns
    with h5py.File(path, "w") as file:
        file["y"], X = y, file.create_dataset("X", (n_rows, n_columns), np.float64)
        for start in range(0, n_rows, step):
            labels = y[start : start + step]
            factors = centres[labels] + random.normal(size=(len(labels), N_FACTORS))
            noise = random.random((len(labels), n_columns), np.float32)
            X[start : start + step] = factors.astype(np.float32) @ loadings + noise
    return path


def run(*arguments, memory="600MB", watch=lambda: None):
    """Run a command on local workers, and follow the memory of every process."""
    flags = ["--workers", N_WORKERS, "--memory-limit", memory]
    command = [sys.executable, "-m", "distml", *map(str, [*arguments, *flags])]
    started, before, peaks = time.perf_counter(), os.times(), {}
    with subprocess.Popen(command, stdout=sys.stderr) as process:
        driver = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.Error, OSError, TypeError):  # it has just ended
                workers = [
                    child for child in driver.children() if "spawn_main" in str(child.cmdline())
                ]
                peaks.update({each.pid: peak_megabytes(each.pid) for each in [driver, *workers]})
            watch()
            time.sleep(0.25)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    seconds, cpu_seconds = time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])
    driver_mb = peaks.pop(driver.pid)
    return Run(seconds, cpu_seconds, driver_mb, max(peaks.values()), len(peaks) - N_WORKERS)


def peak_megabytes(pid):
    """The kernel's own high-water mark, which misses no spike."""
    return (
        int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
    )


def wide(folder, arguments):
    n_columns, n_bytes = 2048, arguments.times * N_WORKERS * 600e6
    if shutil.disk_usage(folder).free < 1.2 * n_bytes:
        raise SystemExit(f"{folder} has no room for {n_bytes / 1e9:g} GB")
    n_rows = math.ceil(n_bytes / 8 / n_columns)
    data = write_rows(folder / "wide.h5", n_rows, n_columns, separation=2)
    queries = write_rows(folder / "queries.h5", 1000, n_columns, separation=2, seed=1)
    print(f"{n_rows:,} x {n_columns:,}, {n_bytes / 1e9:g} GB, on {N_WORKERS} workers of 600 MB\n")
    print(HEADER)
    training = [data, "--pca", N_FACTORS, "--no-baseline", "-o", folder / "model.h5"]
    commands = {
        "1,000 kNN queries": ["neighbors", data, queries, "-o", folder / "found.h5"],
        "PCA, then LM-GMM": ["train", "lmgmm", *training, "--C", 1],
        "PCA, then LMNN": ["train", "lmnn", *training],
    }
    for title, command in commands.items():
        print(run(*command).row(title), flush=True)


def budget(folder, arguments):
    data = write_rows(folder / "rows.h5", 30_000, 39, separation=0.7)
    scratch, sizes = folder / "scratch", []

    def measure_scratch():
        with suppress(OSError):
            sizes.append(sum(path.stat().st_size for path in scratch.glob("*/distml-*/*")))

    def train(name, *flags):
        sizes.clear()
        model = folder / f"{name}.h5"
        command = ["train", "lmnn", data, "-o", model, "--scratch-dir", scratch, *flags]
        outcome = run(*command, memory="2GB", watch=measure_scratch)
        print(outcome.row(f"{name}, with {max(sizes) / 1e6:.0f} MB spilled"), flush=True)
        return distml.load(model)

    print(HEADER)
    free = train("no budget")
    # The rows, and a 4-byte index for each pair: the least that the smallest working set holds.
    needed = free.rows_.nbytes + 4 * min(record["pairs"] for record in free.history_)
    tight = train(f"{needed / 4e6:.1f} MB budget", "--memory-budget", needed // 4)
    print("\nThe same bits:", np.array_equal(free.components_, tight.components_))


def rows(folder, arguments):
    if not arguments.data:
        raise SystemExit("give --data, a file of labelled rows such as those of the speech import")
    whole = distml.read_hdf5(arguments.data)
    distml.write_hdf5(folder / "tenth.h5", distml.Dataset(whole.X[::10], whole.y[::10]))
    distml.write_hdf5(folder / "all.h5", distml.Dataset(whole.X, whole.y))
    print(HEADER)
    for name, n_rows in (("tenth.h5", len(whole.y[::10])), ("all.h5", len(whole.y))):
        outcome = run("train", "lmgmm", folder / name, "--no-baseline", "-o", folder / "model.h5")
        print(outcome.row(f"LM-GMM on {n_rows:,} rows"), flush=True)


def main():
    checks = {check.__name__: check for check in (wide, budget, rows)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("--times", type=float, default=4)
    parser.add_argument("--data")
    parser.add_argument("--folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        checks[arguments.check](Path(folder), arguments)


if __name__ == "__main__":
    main()
