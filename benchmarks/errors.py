"""Test errors and other scores of the learners on public data, as Markdown tables.

python benchmarks/errors.py lmnn gmm               whole tables, by name
python benchmarks/errors.py frames --frames FOLDER --models GASVM --workers
python benchmarks/errors.py messy --csv penguins.csv:sex
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import public_data
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_circles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.validation import has_fit_parameter
from timing import peak_megabytes

import distml
from distml.app.cli.main import main as command
from distml.app.workflow.durations import Size, cpu_seconds

N_BINS = 15


class Split(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    groups: np.ndarray | None = None


class Fit(NamedTuple):
    model: Any
    split: Split
    seconds: float
    cpu_seconds: float


# The measures of a fit.


def error(fit):
    predicted = np.asarray(fit.model.predict(fit.split.X_test))
    return 100 * np.mean(predicted.astype(str) != fit.split.y_test.astype(str))


def calibration_error(fit):
    """How far confidence in the predicted class is from accuracy, in bins of equal width."""
    shares = fit.model.predict_proba(fit.split.X_test)
    is_right = fit.model.classes_[shares.argmax(axis=1)] == fit.split.y_test
    bins = np.minimum((shares.max(axis=1) * N_BINS).astype(int), N_BINS - 1)
    return np.abs(np.bincount(bins, shares.max(axis=1) - is_right)).sum() / len(bins)


def precision(fit):
    found = fit.model[-1].kneighbors(fit.split.X_test, 10, return_distance=False)
    return np.mean(fit.split.y[found] == fit.split.y_test[:, None])


def retrieval_gain(fit):
    learned, plain = (
        distml.evaluate_retrieval(None, distml.Dataset(points, fit.split.y_test)).map_at_r
        for points in (fit.model.transform(fit.split.X_test), fit.split.X_test)
    )
    return learned / plain


def announced_seconds(fit):
    """What `distml train` would expect."""
    size = Size(*fit.split.X.shape, len(np.unique(fit.split.y)))
    return sum(cpu_seconds(step, size) for step in fit.model)


ERROR = {"Error, %": error}
SECONDS = {"Fit, s": lambda fit: fit.seconds, "CPU, s": lambda fit: fit.cpu_seconds}


# Data. Each source takes the command's options, and yields a name with a list of splits.


def given(**readers):
    return lambda _: ((name, [Split(*read())]) for name, read in readers.items())


def folds(splitter, X, y):
    return [Split(X.take(a, 0), y[a], X.take(b, 0), y[b]) for a, b in splitter.split(X, y)]


def uci_tables(splitter, without, _):
    for name in public_data.uci_names():
        if name not in without:
            yield name, folds(splitter, *public_data.uci_table(name))


def rings():
    """Two rings, among eight columns of noise."""
    X, y = make_circles(2000, noise=0.08, factor=0.5, random_state=1)
    X = np.hstack([X, 0.5 * np.random.default_rng(1).standard_normal((len(X), 8))])
    return X[:1000], y[:1000], X[1000:], y[1000:]


def letters():
    """The customary split, where the first 16,000 rows train."""
    X, y = public_data.uci_table("letter")
    return X[:16_000], y[:16_000], X[16_000:], y[16_000:]


def unseen_classes(_):
    """Five times, train on a random half of the classes and test on the others."""
    for name, read in EMBEDDINGS.items():
        (X, y, X_test, y_test), splits = read(), []
        for seed in range(5):
            known = np.random.default_rng(seed).permutation(np.unique(y))[::2]
            train, test = np.isin(y, known), ~np.isin(y_test, known)
            splits.append(Split(X[train], y[train], X_test[test], y_test[test]))
        yield name, splits


def speech_frames(options):
    """The rows stay in their files, unless only some are wanted."""
    for folder in options.frames:
        train, test = (distml.read_hdf5(folder / f"{split}.h5") for split in ("train", "test"))
        X, y, groups = train.X, train.y, train.groups
        if options.rows:
            picked = np.sort(np.random.default_rng(0).permutation(len(y))[: options.rows])
            X, y, groups = (np.asarray(column)[picked] for column in (X, y, groups))
        yield f"{len(y):,} frames", [Split(X, y, test.X, test.y, groups)]


def messy_tables(options):
    """Without the rows that have no label, or the columns that name the rows."""
    for path, label in (table.rsplit(":", 1) for table in options.csv):
        table = pd.read_csv(path, na_values="?").dropna(subset=label)
        table = table.drop(columns=["Unnamed: 0", "rownames", "id"], errors="ignore")
        y = table.pop(label).to_numpy(str)
        yield Path(path).stem, folds(StratifiedKFold(5, shuffle=True, random_state=0), table, y)


# Models. Each is a list of steps.


class TrainedByCommand(BaseEstimator):
    """`distml train gasvm` on a CSV, with no option."""

    def fit(self, X, y):
        with tempfile.TemporaryDirectory() as folder, redirect_stdout(None):
            table, model = f"{folder}/train.csv", f"{folder}/model.h5"
            X.assign(label=y).to_csv(table, index=False)
            command(["train", "gasvm", table, "-o", model, "--quiet", "--no-baseline"])
            self.model_ = distml.load(model)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def scikit_learn_encoder():
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (words, make_column_selector(dtype_exclude="number")),
    )


def defaults(*names):
    return {name: [getattr(distml, name)()] for name in names}


def gaussians(n_components):
    kinds = {"Maximum likelihood": distml.GMMClassifier, "Large margin": distml.LargeMarginGMM}
    return {name: [kind(n_components=n_components)] for name, kind in kinds.items()}


class Table(NamedTuple):
    """Every model is fitted on every split, and a figure is the mean over a data set's splits."""

    data: Callable
    models: dict[str, list]
    measures: dict[str, Callable] = ERROR


SCALE, VOTE = distml.StandardScaler(), distml.KNeighborsClassifier(3)
EMBEDDINGS = {name: partial(public_data.embeddings, name) for name in ("banking77", "sections")}
HALVINGS = StratifiedShuffleSplit(10, test_size=0.5, random_state=0)
UCI_THIRDS = partial(uci_tables, StratifiedKFold(3, shuffle=True, random_state=0), ())
LMNN_VOTES = {
    "Euclidean": [SCALE, VOTE],
    "LMNN-3": [SCALE, distml.LMNNClassifier(3)],
    "LMNN": [SCALE, distml.LMNNClassifier()],
}
NCAS = {"NCA": [distml.NCA()], "NCA-32": [distml.NCA(32)]}
LDA = LinearDiscriminantAnalysis("eigen", shrinkage="auto", n_components=32)
GAIN = {"MAP@R over cosine's": retrieval_gain}

TABLES = {
    "lmnn": Table(
        partial(uci_tables, HALVINGS, ("letter", "satimage", "page_blocks")),
        LMNN_VOTES | {"All impostors": [SCALE, distml.LMNNClassifier(3, n_impostors=None)]},
    ),
    "kernel": Table(
        given(rings=rings, usps=public_data.usps),
        {
            "Euclidean": [VOTE],
            "LMNN": [distml.LMNN(), VOTE],
            "KernelLMNN": [distml.KernelLMNN(), VOTE],
        },
    ),
    "classifiers": Table(
        given(letters=letters, banking77=EMBEDDINGS["banking77"]),
        {"Vote": [distml.KNeighborsClassifier("auto")]}
        | defaults("GMMClassifier", "LargeMarginGMM", "LMNNClassifier", "MultiMetricLMNN", "OASIS")
        | {name: [getattr(distml, name)(), VOTE] for name in ("KernelLMNN", "MEGM")}
        | defaults("OneVsAllSVC", "GASVM"),
        ERROR | {"Calibration": calibration_error} | SECONDS | {"Announced": announced_seconds},
    ),
    "oasis": Table(
        given(mnist=public_data.mnist_features),
        {"Cosine": [distml.NearestNeighbors(metric="cosine")], "OASIS": [distml.OASIS(10)]},
        {"Precision at 10": precision},
    ),
    "gmm": Table(UCI_THIRDS, gaussians(1)),
    "gmm-2": Table(UCI_THIRDS, gaussians(2)),
    "svm": Table(
        given(letter=partial(public_data.uci, "letter"), mnist=public_data.mnist_features),
        defaults("OneVsAllSVC", "GASVM"),
        ERROR | SECONDS,
    ),
    "nca": Table(given(**EMBEDDINGS), NCAS | {"LDA": [LDA, StandardScaler(with_std=False)]}, GAIN),
    "unseen": Table(unseen_classes, NCAS, GAIN),
    "frames": Table(
        speech_frames,
        LMNN_VOTES
        | defaults("GASVM")
        | {  # held to 20 trees a class and 20 epochs, as either takes over a minute even so
            "Boosting": [HistGradientBoostingClassifier(max_iter=20, random_state=0)],
            "MLP": [StandardScaler(), MLPClassifier(max_iter=20, random_state=0)],
        },
        ERROR | SECONDS,
    ),
    "messy": Table(
        messy_tables,
        {"scikit-learn": [scikit_learn_encoder(), distml.GASVM()], "distml": [TrainedByCommand()]},
    ),
}


def fitted(steps, split):
    model = make_pipeline(*map(clone, steps))
    name, learner = model.steps[-1]
    options = {f"{name}__groups": split.groups} if has_fit_parameter(learner, "groups") else {}
    wall, cpu = time.perf_counter(), time.process_time()
    model.fit(split.X, split.y, **options)
    return Fit(model, split, time.perf_counter() - wall, time.process_time() - cpu)


def print_row(*cells):
    texts = (cell if isinstance(cell, str) else f"{cell:#.4g}" for cell in cells)
    print("|", " | ".join(texts), "|", flush=True)


def print_table(table, options):
    """The range is that of the first measure, over a data set's splits."""
    models = {name: steps for name, steps in table.models.items() if name in options.models}
    print_row("Data", "Model", *table.measures, "Range")
    print_row(*["---"] * (len(table.measures) + 3))
    means = {name: [] for name in models or table.models}
    for data, splits in table.data(options):
        for name, own in means.items() if data in (options.data or [data]) else ():
            fits = (fitted(table.models[name], split) for split in splits)
            figures = np.array([[measure(f) for measure in table.measures.values()] for f in fits])
            spread = f"{figures[:, 0].min():.3g} to {figures[:, 0].max():.3g}" * (len(splits) > 1)
            print_row(data, name, *figures.mean(axis=0), spread)
            own.append(figures[:, 0].mean())
    print_summary(means)


def print_summary(means):
    """Over many data sets, set each model beside the first."""
    first, baseline = next(iter(means.items()))
    for name, own in means.items() if len(baseline) > 2 else ():
        gaps = np.round(np.subtract(own, baseline), 1)
        counts = f"lower on {sum(gaps < 0)}, level on {sum(gaps == 0)}, higher on {sum(gaps > 0)}"
        against = f"; against {first}, {counts}, by at most {gaps.max()}" * (name != first)
        print(f"\n{name}: a mean of {np.mean(own):.2f} on {len(own)} data sets{against}")


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("tables", nargs="+", choices=TABLES, metavar="TABLE", help=", ".join(TABLES))
    add("--models", nargs="+", default=[], metavar="NAME", help="only these, where a table has any")
    add("--data", nargs="+", metavar="NAME", help="only these data sets")
    add("--frames", nargs="+", default=[], type=Path, metavar="FOLDER", help="train.h5 and test.h5")
    add("--rows", type=int, help="train on so many frames, drawn at random")
    add("--csv", nargs="+", default=[], metavar="FILE:LABEL", help="tables with gaps and words")
    add("--workers", action="store_true", help="use two workers of 2 GB")
    options = parser.parse_args(argv)
    cluster = distml.open_cluster(workers=2, memory_limit="2GB") if options.workers else None
    with cluster or nullcontext() as client, warnings.catch_warnings(action="ignore"):
        for name in options.tables:
            print(f"\n## {name}\n")
            print_table(TABLES[name], options)
        peaks = [peak_megabytes(), *(client.run(peak_megabytes).values() if client else ())]
    print("\nPeak MB of the driver and any workers:", *map(round, peaks))


if __name__ == "__main__":
    main()
