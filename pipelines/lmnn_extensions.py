"""LMNN's extensions beside the errors of Weinberger and Saul (JMLR 10, 2009, table 1).

The methods have our defaults. With --paper they keep all the impostors, and fixed targets.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from corpora import read_mnist, read_table
from sklearn.model_selection import StratifiedShuffleSplit

import distml

METHODS = {
    "LMNN": distml.LMNNClassifier(3),
    "energy rule": distml.LMNNClassifier(rule="energy"),
    "multi-pass": distml.LMNNClassifier(3, n_target_updates=5),
    "multiple metrics": distml.MultiMetricLMNN(),
}
PUBLISHED = {
    "mnist": (1.72, 1.37, 1.69, 1.18),
    "letters": (3.60, 2.67, 2.80, 3.06),
    "isolet": (4.36, 3.40, 4.30, 4.04),
}


def splits(name, path):
    """Yield (X, y, X_test, y_test) as the paper has them."""
    if name == "letters":
        X, y = read_table(path)
        for train, test in StratifiedShuffleSplit(10, test_size=0.3, random_state=0).split(X, y):
            yield X[train], y[train], X[test], y[test]
        return
    if name == "mnist":
        (X, y), (X_test, y_test) = (read_mnist(path, split) for split in ("train", "t10k"))
    else:
        (X, y), (X_test, y_test) = (
            read_table(path / f"isolet-{s}.csv.gz") for s in ("train", "test")
        )
    pca = distml.PCA(164 if name == "mnist" else 172).fit(X)
    yield pca.transform(X), y, pca.transform(X_test), y_test


def measure(model, X, y, X_test, y_test):
    """Return the error in percent, and the seconds to fit and to predict."""
    started = time.perf_counter()
    model.fit(X, y)
    fitted = time.perf_counter()
    error = 100 * (1 - model.score(X_test, y_test))
    return error, fitted - started, time.perf_counter() - fitted


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=PUBLISHED)
    parser.add_argument("path", type=Path, help="the folder, or for letters the CSV file")
    parser.add_argument("--paper", action="store_true", help="learn from the paper's triples")
    arguments = parser.parse_args()
    tables = list(splits(arguments.name, arguments.path))
    print(f"{'':<18}{'error, %':>9}{'published':>11}{'fit, s':>9}{'predict, s':>12}")
    for (name, model), published in zip(METHODS.items(), PUBLISHED[arguments.name], strict=True):
        model.set_params(n_impostors=None if arguments.paper else "auto")
        measure(model, *(part[:: len(part) // 500] for part in tables[0]))  # loads the kernels
        error, fit, predict = np.mean([measure(model, *table) for table in tables], axis=0)
        print(f"{name:<18}{error:>9.2f}{published:>11.2f}{fit:>9.2f}{predict:>12.2f}", flush=True)
