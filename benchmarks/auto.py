"""How good, how quick and how honest the choice of a learner is.

python benchmarks/auto.py errors     test errors beside GASVM's and gradient boosting's, and times
python benchmarks/auto.py intervals  how often the winner's interval holds the truth
python benchmarks/auto.py threads    `compare` on two real threads against one
python benchmarks/auto.py project    the same on 16 cores, projected from one
python benchmarks/auto.py rows --frames FOLDER ...   its time on more and more speech frames

The UCI tables are halved at random, and the embeddings keep their own split.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import dask
import joblib
import numpy as np
from projection import project
from public_data import embeddings, mnist_features, uci_names, uci_table
from sklearn.ensemble import HistGradientBoostingClassifier
from timing import race

import distml
from distml.app.comparison import trials
from distml.app.comparison.candidates import Shape, candidates_for
from distml.app.comparison.scores import SCORES
from distml.app.workflow.steps import joined
from distml.data.rows import Rows
from distml.runtime.jobs import count_in_turn
from distml.runtime.teams import threads_per_job

EMBEDDINGS = ["sections", "banking77"]


def load(name, seed=0):
    """Return training rows and labels, then test rows and labels."""
    if name == "mnist":
        return mnist_features()
    if name in EMBEDDINGS:
        return embeddings(name)
    X, y = uci_table(name)
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [len(y) // 2])
    return X[train], y[train], X[test], y[test]


def tested(model, X, y, queries, truth):
    """Return the test error in percent, and the seconds of the fit."""
    started = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - started
    return 100 * np.mean(model.predict(queries) != truth), seconds


def learners_compared(X, y):
    """Return each model that `auto` tries, by name."""
    shape = Shape(X.shape[1], np.unique(y, return_counts=True)[1], n_sequences=0, is_scaled=False)
    return {
        candidate.name: joined([distml.StandardScaler()] * candidate.standardize + candidate.steps)
        for candidate in candidates_for("auto", shape, SCORES["error"], 0, is_weighted=False)
    }


def boosting_error(name, seed):
    return tested(HistGradientBoostingClassifier(random_state=0), *load(name, seed))[0]


def errors(arguments):
    names = [*uci_names(), *EMBEDDINGS]
    boosting, table = joblib.Memory(arguments.cache, verbose=0).cache(boosting_error), []
    print("| Data | Winner | auto, % | GASVM, % | Boosting, % | Time over the slowest fit |")
    print("|---|---|---|---|---|---|")
    for name in arguments.only or names:
        data, auto = load(name, arguments.seed), distml.AutoClassifier()
        ours, seconds = tested(auto, *data)
        alone = {key: tested(model, *data) for key, model in learners_compared(*data[:2]).items()}
        theirs, slowest = alone["gasvm"][0], max(seconds for _, seconds in alone.values())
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


def team_seconds(jobs, n_cores):
    """Play out jobs that share some cores, each given as its CPU seconds and its `Projection`."""

    def duration(index, n_threads):
        cpu, (serial, by_pass, _) = jobs[index]
        return serial + max((cpu - serial) / n_threads, by_pass.total())

    clock, left = 0.0, dict.fromkeys(range(len(jobs)), 1.0)
    while left:
        n_threads = threads_per_job(n_cores, len(left))
        speeds = {index: 1 / duration(index, n_threads) for index in list(left)[:n_cores]}
        crowding = max(1, sum(jobs[index][0] * speed for index, speed in speeds.items()) / n_cores)
        step = min(left[index] / speed for index, speed in speeds.items())
        left = {index: rest - step * speeds.get(index, 0) for index, rest in left.items()}
        clock, left = clock + step * crowding, {i: rest for i, rest in left.items() if rest > 1e-9}
    return clock


def project_on_threads(job, n_cores):
    """`project` sees one pass at a time, so each fit is projected alone and then played out."""
    rounds, seconds = [], []

    def one_by_one(function, calls, _):
        fits, values = [], []
        for call in calls:
            arguments = [item.to_numpy() if isinstance(item, Rows) else item for item in call]
            started = time.process_time()
            projection = project(lambda given=arguments: values.append(function(*given)), n_cores)
            fits.append((time.process_time() - started, projection))
        rounds.append(values)
        seconds.append(team_seconds(fits, n_cores))
        return values

    def as_on_threads(*arguments):
        with dask.config.set(scheduler="threads"):
            return count_in_turn(*arguments)

    with mock.patch.object(trials, "count_in_turn", as_on_threads):
        with mock.patch.object(trials, "in_order", one_by_one):
            on_threads(job, n_cores)
        with mock.patch.object(trials, "in_order", side_effect=rounds):  # for all else
            return sum(seconds) + project(job, n_cores).seconds


def projected(arguments):
    print("| Data | One core, s | Fits that overlap | One pass at a time |\n|---|---|---|---|")
    for name, job in comparisons(arguments):
        alone = project(job, 1).seconds
        times = project_on_threads(job, 16), project(job, 16).seconds
        print(f"| {name} | {alone:.1f} |", *(f"{alone / s:.1f}x |" for s in times), flush=True)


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
