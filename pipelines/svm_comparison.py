"""The GASVM paper's comparison of six classifiers, as a table and a figure with error bars.

    python pipelines/svm_comparison.py out --tables uci/*.csv
    python pipelines/svm_comparison.py out --faces orl/att_faces.zip \\
        --usps usps/zip.train.gz usps/zip.test.gz --isolet isolet/isolet-train.csv.gz

Tables get rounds of 2-fold cross-validation. The others get the random splits and principal
components of the paper's table 1.
"""

import argparse
import html
import json
import math
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from corpora import read_faces, read_table
from dask import delayed
from matplotlib.figure import Figure
from sklearn.model_selection import RepeatedStratifiedKFold
from svm_methods import METHODS, NEED_SCALING

import distml


class Study(NamedTuple):
    """Labelled rows, their (training, test) splits, and how many principal components to keep."""

    name: str
    X: np.ndarray
    y: np.ndarray
    splits: list
    n_components: int | None = None


def halves(name, X, y, rounds):
    folds = RepeatedStratifiedKFold(n_splits=2, n_repeats=rounds, random_state=0)
    return Study(name, X, y, list(folds.split(X, y)))


def draws(name, X, y, runs, n_components, n_train, n_test):
    """Draw so many rows of each class. A class with too few is split in the same ratio."""
    random, splits = np.random.default_rng(0), []
    for _ in range(runs):
        train, test = [], []
        for label in np.unique(y):
            drawn = random.permutation(np.flatnonzero(y == label))[: n_train + n_test]
            cut = math.ceil(len(drawn) * n_train / (n_train + n_test))
            train.extend(drawn[:cut])
            test.extend(drawn[cut:])
        splits.append((np.array(train), np.array(test)))
    return Study(name, X, y, splits, min(n_components, len(train) - 1, X.shape[1]))


def studies(arguments):
    for path in arguments.tables:
        yield halves(path.stem, *read_table(path), arguments.rounds)
    for path in arguments.faces:
        yield draws(path.stem, *read_faces(path), arguments.runs, 150, 5, 5)
    if arguments.usps:
        cells = np.vstack([np.loadtxt(path) for path in arguments.usps])
        yield draws("usps", cells[:, 1:], cells[:, 0].astype(int), arguments.runs, 50, 100, 30)
    if arguments.isolet:
        yield draws("isolet", *read_table(arguments.isolet), arguments.runs, 172, 50, 30)


def split_error(method, X, y, train, test, n_components):
    """Return a method's test error on one split. Only the training rows shape the features."""
    if n_components:
        X = distml.PCA(n_components).fit(X[train]).transform(X)
    elif method in NEED_SCALING:
        X = distml.StandardScaler().fit(X[train]).transform(X)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        model = METHODS[method](X[train], y[train])
    return float(np.mean(model.predict(X[test]) != y[test]))


def errors_of(method, study, client):
    """Run each split as a task of its own."""
    X, y = delayed(study.X), delayed(study.y)
    tasks = [delayed(split_error)(method, X, y, *cut, study.n_components) for cut in study.splits]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # the rows travel only once
        return client.compute(tasks, sync=True)


def table(results):
    """Return Markdown with the mean and standard deviation of each error, in percent."""
    methods = [method for method in METHODS if any(method in row for row in results.values())]
    lines = [["Test error, %", *methods], ["---"] * (1 + len(methods))]
    for name, row in results.items():
        cells = {m: f"{100 * np.mean(e):.2f} ± {100 * np.std(e):.1f}" for m, e in row.items()}
        text = re.sub(r"([\\|*`\[\]])", r"\\\1", html.escape(" ".join(name.split())))
        lines.append([text, *(cells.get(method, "") for method in methods)])
    means = [np.mean([np.mean(row.get(m, np.nan)) for row in results.values()]) for m in methods]
    lines.append(["Mean", *("" if np.isnan(mean) else f"{100 * mean:.2f}" for mean in means)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def figure(results):
    """Draw one panel a data set, with bars of one standard deviation."""
    across = min(len(results), 4)
    down = math.ceil(len(results) / across)
    canvas = Figure(figsize=(3.4 * across, 2.1 * down), layout="constrained")
    for position, (name, row) in enumerate(results.items(), 1):
        methods = [method for method in METHODS if method in row]
        percent = [100 * np.array(row[method]) for method in methods]
        panel = canvas.add_subplot(down, across, position)
        colours = [f"C{list(METHODS).index(method)}" for method in methods]
        means, deviations = list(map(np.mean, percent)), list(map(np.std, percent))
        panel.barh(methods, means, xerr=deviations, color=colours, capsize=2)
        panel.set_title(name, parse_math=False)
        panel.set(xlabel="test error, %", xlim=(0, None))
        panel.invert_yaxis()
    return canvas


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("output", type=Path, help="folder for errors.json, errors.md, errors.png")
    paths = {"type": Path, "nargs": "+", "default": [], "metavar": "PATH"}
    parser.add_argument("--tables", **paths, help="CSV files with a header and the label last")
    parser.add_argument("--faces", **paths, help="zips or folders of PGMs, one folder a person")
    parser.add_argument("--usps", **paths, help="zip.train and zip.test")
    parser.add_argument("--isolet", type=Path, help="its training file, as a table")
    parser.add_argument("--rounds", type=int, default=40, help="for tables (default: 40)")
    parser.add_argument("--runs", type=int, default=10, help="for the others (default: 10)")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--resume", action="store_true", help="keep the errors already found")
    parser.add_argument("--workers", type=int, help="local processes (default: one a core)")
    parser.add_argument("--scheduler", help="a cluster whose workers can import this folder")
    arguments = parser.parse_args()
    if not (arguments.tables or arguments.faces or arguments.usps or arguments.isolet):
        parser.error("give some data: --tables, --faces, --usps or --isolet")
    if min(arguments.rounds, arguments.runs) < 1:
        parser.error("--rounds and --runs must be at least 1")
    names = [path.stem for path in arguments.tables + arguments.faces]
    if len(set(names)) < len(names):
        parser.error("results go by file name, and two of these files have the same")
    return arguments


def main():
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    store = arguments.output / "errors.json"
    results = json.loads(store.read_text()) if arguments.resume and store.exists() else {}
    with distml.open_cluster(workers=arguments.workers, scheduler=arguments.scheduler) as client:
        for study in studies(arguments):
            row = results.setdefault(study.name, {})
            for method in arguments.methods:
                if len(row.get(method, ())) != len(study.splits):
                    row[method] = errors_of(method, study, client)
                    store.with_suffix(".part").write_text(json.dumps(results))
                    store.with_suffix(".part").replace(store)
                print(f"{study.name}, {method}: {np.mean(row[method]):.2%}", flush=True)
    (arguments.output / "errors.md").write_text(table(results), encoding="utf-8")
    figure(results).savefig(arguments.output / "errors.png", dpi=120)
    print(table(results))


if __name__ == "__main__":
    main()
