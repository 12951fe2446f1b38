"""Import a large CSV, against pandas.read_csv plus h5py. Each run is a process of its own.

python benchmarks/import_csv.py [--gigabytes 2] [--repeats 3] [--folder FOLDER]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

PANDAS = """
import sys, h5py, pandas
table = pandas.read_csv(sys.argv[1], engine=sys.argv[3])
labels = table.pop("label").to_numpy().astype(bytes)
with h5py.File(sys.argv[2], "w") as file:
    file["X"], file["y"] = table.to_numpy(), labels
"""


def write_table(path, gigabytes, n_columns=39):
    """Write rows of six significant digits, and a text label."""
    random = np.random.default_rng(0)
    rows = zip(
        random.normal(0, 10, (20_000, n_columns)), random.integers(48, size=20_000), strict=True
    )
    lines = "".join(
        ",".join([*(f"{x:.6g}" for x in row), f"phone{y}\n"]) for row, y in rows
    ).encode()
    with path.open("wb") as file:
        file.write("".join([*(f"f{index}," for index in range(n_columns)), "label\n"]).encode())
        while file.tell() < gigabytes * 1e9:
            file.write(lines)
        os.fsync(file.fileno())


def run(command):
    """Return the seconds, the CPU seconds and the peak megabytes of a command."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def last_rows(path):
    with h5py.File(path) as file:
        return file["X"].shape, file["X"][-1000:].round(8).tolist(), file["y"][-1000:].tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", help="where to put the temporary files")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        table, output = Path(folder, "table.csv"), Path(folder, "table.h5")
        write_table(table, arguments.gigabytes)
        commands = {
            "distml import": ["-m", "distml", "import", table, "-o", output, "--quiet"],
            "pandas.read_csv and h5py": ["-c", PANDAS, table, output, "c"],
            'the same with engine="pyarrow"': ["-c", PANDAS, table, output, "pyarrow"],
        }
        runs, contents = {name: [] for name in commands}, []
        for _ in range(arguments.repeats):
            for name, command in commands.items():
                runs[name].append(run(command))
                contents.append(last_rows(output))
                output.unlink()
    assert all(content == contents[0] for content in contents), "the files differ"
    print(f"{arguments.gigabytes:g} GB, shape {contents[0][0]}, {os.cpu_count()} cores")
    for name, results in runs.items():
        seconds, cpu, megabytes = map(statistics.median, zip(*results, strict=True))
        print(f"{name:32} {seconds:6.2f} s {cpu:6.2f} s of CPU {megabytes:7.0f} MB")


if __name__ == "__main__":
    main()
