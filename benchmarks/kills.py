"""SIGKILL a worker at a seeded random moment of a fit, many times, and compare the models' bits.

A kill counts only if the worker had a task at that moment.

python benchmarks/kills.py [--kills 20] [--memory-budget 20kB] [LEARNER ...]
"""

import argparse
import os
import signal
import threading
import time

import dask
import numpy as np
from distributed.utils import get_mp_context

import distml
from distml.catalog import ESTIMATORS

LEARNERS = {
    "knn": lambda: distml.KNeighborsClassifier(),
    "lmnn": lambda: distml.LMNNClassifier(),
    "mmlmnn": lambda: distml.MultiMetricLMNN(),
    "klmnn": lambda: distml.KernelLMNN(n_landmarks=100),
    "oasis": lambda: distml.OASIS(),
    "gmm": lambda: distml.GMMClassifier(2),
    "lmgmm": lambda: distml.LargeMarginGMM(),
    "lmhmm": lambda: distml.LargeMarginHMM(),
    "megm": lambda: distml.MEGM(),
    "nca": lambda: distml.NCA(),
    "svm": lambda: distml.OneVsAllSVC(),
    "gasvm": lambda: distml.GASVM(),
}


def overlapping_classes():
    random = np.random.default_rng(0)
    y = random.integers(4, size=600)
    X = random.normal(size=(600, 6)) + random.normal(size=(4, 6))[y] * [3, 2, 1, 1, 0, 0]
    return X * np.geomspace(0.3, 3, 6), y


def fitted_bits(learner, X, y):
    """Fit, and return every bit of the model's real-valued output."""
    model = LEARNERS[learner]().fit(X, y)
    names = ("transform", "decision_function", "predict_proba", "predict")
    return next(getattr(model, name) for name in names if hasattr(model, name))(X).tobytes()


def kill_if_working(client, address, pid):
    """Freeze a worker, so that what it holds cannot change, and kill it if that includes a task."""
    os.kill(pid, signal.SIGSTOP)
    time.sleep(0.05)  # for its last messages to arrive
    has_task = bool(client.processing([address])[address])
    os.kill(pid, signal.SIGKILL if has_task else signal.SIGCONT)
    return has_task


def under_fire(client, work, delay, victim):
    """Return the result of some work, or None if no worker that had a task was killed."""
    (address, pid), kills = sorted(client.run(os.getpid).items())[victim], []
    timer = threading.Timer(delay, lambda: kills.append(kill_if_working(client, address, pid)))
    timer.start()
    result = work()
    timer.cancel()
    timer.join()
    while any(kills) and address in client.nthreads():
        time.sleep(0.01)
    return result if any(kills) else None


def count_survivals(client, learner, n_kills):
    X, y = overlapping_classes()
    with dask.config.set(scheduler="threads"):
        expected = fitted_bits(learner, X, y)
    fitted_bits(learner, X, y)  # loads the kernels
    seconds, random, outcomes = 3600.0, np.random.default_rng(0), []
    while len(outcomes) < n_kills:
        delay, victim = random.uniform(0, seconds), random.integers(2)
        client.wait_for_workers(2)
        time.sleep(0.5)  # Dask does not replace a worker that dies before its start-up is over
        started = time.perf_counter()
        if result := under_fire(client, lambda: fitted_bits(learner, X, y), delay, victim):
            outcomes.append(result == expected)
        else:  # an unbroken fit shows how long there is to aim at
            seconds = time.perf_counter() - started
    return sum(outcomes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", default=list(LEARNERS))
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--memory-budget", help="small enough, and the working sets are on disk")
    arguments = parser.parse_args()
    dask.config.set({"distml.partition-rows": 150, "distml.memory-budget": arguments.memory_budget})
    dask.config.set({"distml.placement": "workers"})
    # A replacement that is forked from a warm process joins while the fit is still going.
    dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"})
    modules = [f"distml.{entry.module}" for entry in ESTIMATORS.values()]
    get_mp_context().set_forkserver_preload(["distributed", *modules])
    print("| Learner | Fits with a worker killed | The same bits |\n|---|---|---|")
    with distml.open_cluster(workers=2) as client:
        for learner in arguments.learners:
            n_same = count_survivals(client, learner, arguments.kills)
            print(f"| {learner} | {arguments.kills} | {n_same} |", flush=True)


if __name__ == "__main__":
    main()
