"""What it costs the driver to describe one pass, with the task counts of up to 100 million rows.

Each file has a hundredth of the rows, in blocks a hundredth as long, and is too large for the
memory budget. Its graphs have the full shape, and are built but not run.
"""

import pickle
import tempfile
import time
from pathlib import Path

import dask
import dask.threaded
import numpy as np
from scale import write_rows

import distml
from distml.runtime.partitions import PARTITION_VALUES

N_COLUMNS, SHRINK = 39, 100


class Built(Exception):
    """Carries a graph out of the scheduler."""


def intercept(tasks, keys):
    if len(keys) <= 16 and len(tasks) <= 32 and not any(t.dependencies for t in tasks.values()):
        return dask.threaded.get(tasks, keys)  # a sample that the pass is planned from
    raise Built(tasks)


def describe(work):
    """Return a graph's tasks and edges, the seconds to build and pack it, and its megabytes."""
    started = time.process_time()
    try:
        with dask.config.set(scheduler=intercept):
            work()
    except Built as built:
        tasks = built.args[0]
    n_bytes = len(pickle.dumps(tasks))
    seconds = time.process_time() - started
    n_edges = sum(len(task.dependencies) for task in tasks.values())
    sent = sum(len(pickle.dumps(task)) for task in tasks.values())
    return f"{len(tasks):,} | {n_edges:,} | {seconds:.2f} | {n_bytes / 1e6:.1f} | {sent / 1e6:.1f}"


def passes(path):
    data = distml.read_hdf5(path)
    X, y = data.X, np.arange(len(data.X)) % 2
    targets = (np.arange(len(y))[:, None] + [2, 4, 6]) % len(y)
    with dask.config.set({"distml.partition-rows": None, "distml.memory-budget": None}):
        metric = distml.LMNN().fit(X[:100].compute(), y[:100])
    search = distml.NearestNeighbors().fit(X)
    return {
        "A sum over the rows": lambda: distml.PCA().fit(X),
        "All rows' neighbours": lambda: search.kneighbors(),
        "An LMNN sweep": lambda: metric.objective(X, y, targets=targets),
    }


def main():
    print("| Pass | As for rows | Tasks | Edges | Seconds | MB to the scheduler | MB to workers |")
    print("|---|---|---|---|---|---|---|")
    block_rows = PARTITION_VALUES // N_COLUMNS // SHRINK
    dask.config.set({"distml.partition-rows": block_rows, "distml.memory-budget": "1MB"})
    for n_rows in (10**6, 10**7, 10**8):
        with tempfile.TemporaryDirectory() as folder:
            path = write_rows(Path(folder, "rows.h5"), n_rows // SHRINK, N_COLUMNS, separation=1)
            for title, work in passes(path).items():
                print(f"| {title} | {n_rows:,} | {describe(work)} |", flush=True)


if __name__ == "__main__":
    main()
