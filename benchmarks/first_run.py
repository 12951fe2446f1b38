"""The first `distml train lmnn` on iris, with no compiled kernel on disk, and then the second."""

import os
import resource
import subprocess
import sys
import tempfile
import time

from timing import data_folder


def main():
    iris = data_folder().resolve() / "uci" / "iris.csv"
    command = [sys.executable, "-m", "distml", "train", "lmnn", iris, "-o", "model.h5"]
    with tempfile.TemporaryDirectory() as folder:
        environment, used = os.environ | {"NUMBA_CACHE_DIR": folder}, 0.0
        for run in ("First", "Second"):
            started, before = time.perf_counter(), used
            subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
            used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            print(f"{run} run: {time.perf_counter() - started:.1f} s, {used - before:.1f} s of CPU")


if __name__ == "__main__":
    main()
