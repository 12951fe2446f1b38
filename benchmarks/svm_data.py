"""The SVM benchmarks' data, each as training rows and labels, then test rows and labels."""

import sys
from pathlib import Path

import numpy as np
from mnist_features import mnist_features
from sklearn.datasets import make_classification
from timing import data_folder

sys.path.append(str(Path(__file__).parents[1] / "pipelines"))
from corpora import read_table


def uci(name):
    """Split a table 70/30 at random, with columns standardised by the training rows."""
    X, y = read_table(data_folder() / "uci" / f"{name}.csv")
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) * 7 // 10])
    X = (X - X[train].mean(axis=0)) / X[train].std(axis=0)
    return X[train], y[train], X[test], y[test]


def overlapping():
    """Two classes with a third of the labels drawn at random, so most rows are support vectors."""
    X, y = make_classification(15_000, 20, n_informative=10, flip_y=1 / 3, random_state=0)
    return X[:12_000], y[:12_000], X[12_000:], y[12_000:]


def load(name):
    """Return "mnist", "overlapping" or a UCI table."""
    special = {"mnist": mnist_features, "overlapping": overlapping}
    return special[name]() if name in special else uci(name)
