"""Measure what a pass costs here, and project it to more workers and rows. See docs/clusters.md.

python benchmarks/scale_model.py FRAMES.h5      labelled rows, such as those of the speech import
"""

import math
import statistics
import sys
import time
import warnings
from typing import NamedTuple

import dask
import dask.local
import numpy as np

import distml
from distml.data.passes import total
from distml.runtime.compute import compute
from distml.runtime.partitions import MAX_TASKS, partition_count, task_count
from distml.runtime.parts import Call

SAMPLE_ROWS = 100_000
FAN_IN = 8

# Assumed, as one machine cannot show them.
CACHE_BYTES_PER_WORKER, READ_BYTES_PER_SECOND = 2e9 / 3, 200e6

# A sweep's graph names each anchor, its three targets and its label.
SWEEP_BYTES_PER_ROW = 50


class Costs(NamedTuple):
    scheduler_seconds_per_task: float
    network_bytes_per_second: float
    gmm_seconds_per_row: float
    sweep_seconds_per_pair: float
    gradient_bytes: int


def cpu_seconds(work):
    """The least of a few runs. This process's own time includes a scheduler inside it."""
    times = []
    for _ in range(3):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return min(times)


def cluster_costs(gradient):
    with distml.open_cluster(workers=2):
        per_pass = cpu_seconds(lambda: total([Call(np.copy, gradient) for _ in range(MAX_TASKS)]))
        receiving = cpu_seconds(lambda: compute([Call(np.ones, 2**23)]))
    # The driver decrypts each byte twice and encrypts it once, where a worker does one of these.
    return per_pass / MAX_TASKS, 3 * 2**26 / receiving


def gmm_pass_seconds(X, y):
    """Most of a fit's graphs are passes of the solver, so the median graph is one."""
    times = []

    def timing(tasks, keys):
        started = time.process_time()
        results = dask.local.get_sync(tasks, keys)
        times.append(time.process_time() - started)
        return results

    with dask.config.set({"scheduler": timing, "distml.partition-rows": len(X) // 2}):
        distml.LargeMarginGMM(1.0, max_iter=24).fit(X, y)
    return statistics.median(times)


def sweep_seconds(X, y):
    metric, targets = distml.LMNN().fit(X[::20], y[::20]), distml.target_neighbors(X, y, 3)
    return cpu_seconds(lambda: metric.objective(X, y, targets=targets))


def pass_seconds(costs, n_workers, n_tasks, work_seconds, *, read=0, shipped=0, result=0):
    """Scheduling, the tasks in waves, and the bytes that nothing else can hide."""
    task_seconds = (work_seconds + read / READ_BYTES_PER_SECOND) / n_tasks
    hops = math.log2(n_workers) + FAN_IN * math.ceil(math.log(n_tasks, FAN_IN))
    network = (shipped + hops * result) / costs.network_bytes_per_second
    waves = math.ceil(n_tasks / n_workers)
    return n_tasks * costs.scheduler_seconds_per_task + waves * task_seconds + network


def projected(costs, shape, n_workers):
    """Return the seconds of an LM-GMM pass and of an LMNN sweep."""
    n_rows, n_bytes = shape[0], 4 * math.prod(shape)
    n_tasks = task_count(shape, costs.gradient_bytes / 32)  # as LargeMarginGMM cuts them
    read = max(0, n_bytes - min(n_workers, n_tasks) * CACHE_BYTES_PER_WORKER)
    work = n_rows * costs.gmm_seconds_per_row
    gmm = pass_seconds(costs, n_workers, n_tasks, work, read=read, result=costs.gradient_bytes)
    n_tasks = max(MAX_TASKS, partition_count(shape) // 2)
    read = 0 if n_bytes <= CACHE_BYTES_PER_WORKER else 3 * n_tasks * n_bytes
    work, shipped = n_rows**2 * costs.sweep_seconds_per_pair, 2 * n_rows * SWEEP_BYTES_PER_ROW
    return gmm, pass_seconds(costs, n_workers, n_tasks, work, read=read, shipped=shipped)


def main():
    warnings.simplefilter("ignore")
    data = distml.read_hdf5(sys.argv[1])
    step = max(1, len(data.y) // SAMPLE_ROWS)
    X, y = data.X[::step].compute(), data.y[::step]
    gradient = np.zeros((len(np.unique(y)), X.shape[1] + 1, X.shape[1] + 1))
    per_row, per_pair = gmm_pass_seconds(X, y) / len(X), sweep_seconds(X, y) / len(X) ** 2
    costs = Costs(*cluster_costs(gradient), per_row, per_pair, gradient.nbytes)
    print("| Measured | Value |\n|---|---|")
    for name, value in costs._asdict().items():
        print(f"| {name.replace('_', ' ')} | {value:.3g} |")
    print("\n| Projected seconds | Rows | 16 workers | 64 workers | 256 workers |")
    print("|---|---|---|---|---|")
    for index, title in enumerate(["LM-GMM pass", "LMNN sweep"]):
        for n_rows in (10**6, 10**7, 10**8):
            times = [projected(costs, (n_rows, X.shape[1]), n)[index] for n in (16, 64, 256)]
            cells = " | ".join(f"{float(f'{seconds:.2g}'):,g}" for seconds in times)
            print(f"| {title} | {n_rows:,} | {cells} |")


if __name__ == "__main__":
    main()
