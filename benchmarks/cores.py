"""How well the learners use more cores and workers.

python benchmarks/cores.py project --frames FOLDER   the speed-up on many cores, projected from one
python benchmarks/cores.py threads                   two real threads against one
python benchmarks/cores.py workers --rows 150 30000  two warm workers against two threads, from HDF5
python benchmarks/cores.py overheads                 the figures of distml/runtime/costs.py
python benchmarks/cores.py run --only NAME           one headline job, as for `py-spy record --gil`

FOLDER has the train.h5 and test.h5 that pipelines/million_frames.py writes.
"""

import argparse
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import dask
import numpy as np
from projection import project
from public_data import mnist_features
from timing import race

import distml
from distml.runtime.compute import compute
from distml.runtime.parts import Call

LEARNERS = [
    "PCA",
    "KNeighborsClassifier",
    "LMNNClassifier",
    "MultiMetricLMNN",
    "KernelLMNN",
    "OASIS",
    "GMMClassifier",
    "LargeMarginGMM",
    "LargeMarginHMM",
    "MEGM",
    "NCA",
    "OneVsAllSVC",
    "GASVM",
]


@cache
def frames(folder, split):
    if not folder:
        raise SystemExit("give --frames")
    data = distml.read_hdf5(Path(folder, f"{split}.h5"))
    return distml.Dataset(data.X.compute(), data.y, data.groups, data.lengths)


def headline_job(name, folder):
    """Return a job on its data, and the cores to project it on."""
    if name in ("LMNN", "GASVM"):
        model = distml.LMNN(alpha=0) if name == "LMNN" else distml.GASVM()
        return partial(model.fit, *mnist_features()[:2]), 16
    train = frames(folder, "train")
    if name == "kNN":
        queries = frames(folder, "test").X
        return lambda: distml.KNeighborsClassifier(3).fit(train.X, train.y).predict(queries), 64
    more = {"lengths": train.lengths} if name == "LargeMarginHMM" else {}
    return partial(getattr(distml, name)().fit, train.X, train.y, groups=train.groups, **more), 64


def headline_jobs(arguments):
    for name in arguments.only or ["LMNN", "GASVM", "LargeMarginGMM", "LargeMarginHMM", "kNN"]:
        warm_up = "KNeighborsClassifier" if name == "kNN" else name
        small_job(warm_up, *overlapping_classes(3000, dtype=np.float32))()
        yield name, *headline_job(name, arguments.frames)


def projected(arguments):
    print("| Job | Cores | One core, s | Projected, s | Speed-up | Serial, s | Longest pass, s |")
    print("|---|---|---|---|---|---|---|")
    for name, job, n_cores in headline_jobs(arguments):
        alone, many = project(job, 1).seconds, project(job, n_cores)
        figures = f"{alone:.1f} | {many.seconds:.2f} | {alone / many.seconds:.1f}x"
        longest = ", ".join(f"{kind} {s:.2f}" for kind, s in many.by_pass.most_common(3))
        print(f"| {name} | {n_cores} | {figures} | {many.serial_seconds:.2f} | {longest} |")


def run(arguments):
    for name, job, _ in headline_jobs(arguments):
        wall, cpu = time.perf_counter(), time.process_time()
        objective = getattr(job(), "objective_", None)
        seconds = f"{time.perf_counter() - wall:.1f} s, {time.process_time() - cpu:.1f} s of CPU"
        print(f"{name}: {seconds}" + (f", objective {objective:,.0f}" if objective else ""))


def overlapping_classes(n_rows, n_columns=64, dtype=np.float32):
    """Ten classes in runs of 25 rows, of which a vote of neighbours gets about a tenth wrong."""
    random = np.random.default_rng(0)
    y = np.repeat(random.permutation(-(-n_rows // 25)) % 10, 25)[:n_rows]
    spreads = 1 / np.sqrt(1 + np.arange(n_columns) / 4)
    centres = 0.7 * random.normal(size=(10, n_columns)) * spreads
    return (centres[y] + random.standard_normal((n_rows, n_columns)) * spreads).astype(dtype), y


def small_job(name, X, y, is_lazy=False):
    """Fit a learner with its defaults, and apply it to up to 10,000 rows."""
    more, queries = {}, X[:10_000] if is_lazy else np.asarray(X[:10_000])
    if name == "LargeMarginHMM":
        more["lengths"] = np.diff([*range(0, len(y), 200), len(y)])

    def job():
        model = getattr(distml, name)().fit(X, y, **more)
        return np.asarray((getattr(model, "predict", None) or model.transform)(queries))

    return job


def under(settings, job):
    with dask.config.set(settings):
        job()


def compare(arguments, places):
    """Time each learner, from a file, under two sets of Dask settings."""
    print("| Learner | Rows | {}, s | {}, s | Ratio |\n|---|---|---|---|---|".format(*places))
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in arguments.rows:
            path = Path(folder, f"{n_rows}.h5")
            distml.write_hdf5(path, distml.Dataset(*overlapping_classes(n_rows)))
            data = distml.read_hdf5(path)
            for name in arguments.only or LEARNERS:
                job = small_job(name, data.X, data.y, arguments.lazy)
                jobs = {place: partial(under, settings, job) for place, settings in places.items()}
                first, second = race(jobs, arguments.repeats).values()
                figures = f"{first:.2f} | {second:.2f} | {first / second:.2f}"
                print(f"| {name} | {n_rows:,} | {figures} |", flush=True)


def threads(arguments):
    compare(arguments, {"One thread": {"num_workers": 1}, "Two": {"num_workers": 2}})


def workers(arguments):
    with distml.open_cluster(workers=2) as client:
        on_threads = {"scheduler": "threads", "num_workers": 2}
        compare(arguments, {"Two workers": {"scheduler": client}, "Two threads": on_threads})


def empty_passes(few=2, many=32):
    """Return the milliseconds of a pass and of each task in it, when the tasks do nothing."""
    passes = {n: lambda n=n: compute([Call(int) for _ in range(n)]) for n in (few, many)}
    seconds = race(passes, repeats=30)
    per_task = (seconds[many] - seconds[few]) / (many - few)
    return 1e3 * (seconds[few] - few * per_task), 1e3 * per_task


def overheads(_):
    print("| Where | A pass, ms | Each task, ms |\n|---|---|---|")
    with dask.config.set(num_workers=2):
        print("| Two threads | {:.2f} | {:.2f} |".format(*empty_passes()))
    with distml.open_cluster(workers=2):
        print("| Two workers, TLS | {:.1f} | {:.2f} |".format(*empty_passes()))
        seconds = race({"fetch": lambda: compute([Call(np.ones, 2**23)])})["fetch"]
    print(f"\nFrom a worker to the driver: {2**26 / seconds / 1e6:.0f} MB/s")


def main():
    checks = {"project": projected} | {f.__name__: f for f in (run, threads, workers, overheads)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("check", choices=checks)
    parser.add_argument("--frames")
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--rows", nargs="+", type=int, default=[30_000])
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--lazy", action="store_true", help="give the queries as a dask array")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    checks[arguments.check](arguments)


if __name__ == "__main__":
    main()
