"""How good, how quick and how honest the choice of a learner is.

python benchmarks/auto.py errors     test errors beside GASVM's and gradient boosting's, and times
python benchmarks/auto.py intervals  how often the winner's interval holds the truth
python benchmarks/auto.py threads    `compare` on two real threads against one
python benchmarks/auto.py project    the same on 16 cores, projected from one
python benchmarks/auto.py rows --frames FOLDER ...   its time on more and more speech frames

The UCI tables are halved at random, and the embeddings keep their own split.
"""

import argparse
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import dask
import joblib
import numpy as np
from projection import project
from public_data import data_folder, mnist_features
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from timing import race

import distml

sys.path.append(str(Path(__file__).parents[1] / "pipelines"))
from corpora import read_table

EMBEDDINGS = ["sections", "banking77"]


def load(name, seed=0):
    """Return training rows and labels, then test rows and labels."""
    if name == "mnist":
        return mnist_features()
    if name in EMBEDDINGS:
        paths = (
            data_folder() / "embeddings" / f"{name}-{part}.parquet" for part in ("train", "test")
        )
        parts = [distml.read_data(path, features="embedding", label="label") for path in paths]
        return [np.asarray(array) for part in parts for array in (part.X.astype("f4"), part.y)]
    X, y = read_table(data_folder() / "uci" / f"{name}.csv")
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 2])
    return X[train], y[train], X[test], y[test]


def tested(model, X, y, queries, truth):
    """Return the test error in percent, and the CPU seconds of the fit."""
    started = time.process_time()
    model.fit(X, y)
    seconds = time.process_time() - started
    return 100 * np.mean(model.predict(queries) != truth), seconds


def boosting_error(name, seed):
    return tested(HistGradientBoostingClassifier(random_state=0), *load(name, seed))[0]


def errors(arguments):
    names = [*sorted(path.stem for path in (data_folder() / "uci").glob("*.csv")), *EMBEDDINGS]
    boosting, table = joblib.Memory(arguments.cache, verbose=0).cache(boosting_error), []
    print("| Data | Winner | auto, % | GASVM, % | Boosting, % | CPU time over the slowest fit |")
    print("|---|---|---|---|---|---|")
    for name in arguments.only or names:
        data, auto = load(name, arguments.seed), distml.AutoClassifier()
        (ours, seconds), (theirs, slowest) = tested(auto, *data), tested(distml.GASVM(), *data)
        if name not in EMBEDDINGS:  # the only other candidate that can be slower
            steps = (
                distml.StandardScaler(),
                distml.KernelLMNN(),
                distml.KNeighborsClassifier("auto"),
            )
            slowest = max(slowest, tested(make_pipeline(*steps), *data)[1])
        table.append([ours, theirs, boosting(name, arguments.seed), seconds / slowest])
        print(f"| {name} | {auto.winner_} |", *(f"{x:.2f} |" for x in table[-1]), flush=True)
    (ours, gasvm, boosted, _), ratios = np.mean(table, axis=0), np.array(table)[:, 3]
    print(f"| Mean | | {ours:.2f} | {gasvm:.2f} | {boosted:.2f} | {ratios.mean():.2f} |")
    print(f"\nauto has {ours / gasvm:.3f} of GASVM's error and {ours / boosted:.3f} of boosting's")
    print(
        f"its time is {ratios.min():.1f}x to {ratios.max():.1f}x, median {np.median(ratios):.1f}x"
    )


def noise(random, n_units, copies, signal):
    """Return rows, labels and groups. A group is near copies of a row, and shares its label."""
    groups = np.repeat(np.arange(n_units), copies)
    y = random.integers(2, size=n_units)
    X = (random.normal(size=(n_units, 6)) + signal * y[:, None])[groups]
    return X + random.normal(size=X.shape) / 50, y[groups], groups if copies > 1 else None


def intervals(arguments):
    print("| Data | Runs | The truth is in the winner's interval | Reported, % | True, % | Width |")
    print("|---|---|---|---|---|---|")
    kinds = {"Noise": (1, 0), "Noise, near copies": (4, 0), "A signal, near copies": (4, 0.6)}
    for name, (copies, signal) in kinds.items():
        table = []
        for random in map(np.random.default_rng, range(arguments.runs)):
            model = distml.AutoClassifier().fit(*noise(random, 150, copies, signal))
            truth = 1 - model.score(*noise(random, 20_000, 1, signal)[:2])
            low, high = model.results_[0]["interval"]
            table.append([low <= truth <= high, model.results_[0]["score"], truth, high - low])
        means = (f"{100 * mean:.1f} |" for mean in np.mean(table, axis=0))
        print(f"| {name} | {arguments.runs} |", *means, flush=True)


def comparisons(arguments):
    for name in arguments.only or ["letter", "sections", "mnist"]:
        yield name, partial(distml.AutoClassifier(refit=False).fit, *load(name)[:2])


def on_threads(job, count):
    with dask.config.set(num_workers=count):
        job()


def threads(arguments):
    for name, job in comparisons(arguments):
        ways = {count: partial(on_threads, job, count) for count in (1, 2)}
        one, two = race(ways, arguments.runs, warm_up=False).values()
        print(
            f"{name}: {one:.2f} s on one thread, {two:.2f} s on two, {one / two:.2f}x", flush=True
        )


def projected(arguments):
    for name, job in comparisons(arguments):
        alone, many = project(job, 1).seconds, project(job, 16)
        longest = ", ".join(f"{key} {s:.2f}" for key, s in many.by_pass.most_common(4))
        print(f"{name}: {alone:.1f} s, {many.seconds:.2f} s on 16, {alone / many.seconds:.1f}x")
        print(f"  serial {many.serial_seconds:.2f} s; longest passes: {longest}", flush=True)


def rows(arguments):
    for folder in arguments.frames:
        data, started = distml.read_hdf5(Path(folder, "train.h5")), time.process_time()
        model = distml.AutoClassifier(refit=False).fit(data.X, data.y, data.groups, data.lengths)
        best, seconds = model.results_[0], time.process_time() - started
        print(f"{len(data.y):,} rows: {seconds:.0f} CPU s; {model.winner_}, {best['score']:.2%}")


if __name__ == "__main__":
    commands = {"errors": errors, "intervals": intervals, "threads": threads}
    commands |= {"project": projected, "rows": rows}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("command", choices=commands)
    parser.add_argument("--only", nargs="+", metavar="DATA")
    parser.add_argument("--seed", type=int, default=0, help="of the tables' halving")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cache", metavar="FOLDER", help="keeps boosting's errors, which are slow")
    parser.add_argument("--frames", nargs="+", metavar="FOLDER")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    distml.AutoClassifier(drop_early=False).fit(*load("vehicle")[:2])  # loads the kernels
    commands[options.command](options)
