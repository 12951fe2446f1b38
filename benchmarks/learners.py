"""Each learner as `distml train` builds it, on the same data: error, seconds to fit and predict."""

import sys
from pathlib import Path

import numpy as np
from sklearn.base import clone
from timing import data_folder

import distml
from distml.app.workflow.steps import joined
from distml.app.workflow.training import learner_steps
from distml.catalog import ESTIMATORS

sys.path.append(str(Path(__file__).parents[1] / "pipelines"))
from corpora import read_table
from lmnn_extensions import measure

LEARNERS = {
    entry.command: joined(learner_steps(name, {}))
    for name, entry in ESTIMATORS.items()
    if entry.command not in (None, "auto", "lmhmm")
} | {"lmnn --rule energy": distml.LMNNClassifier(rule="energy")}


def letters():
    """The customary split: the first 16,000 rows train."""
    X, y = read_table(next((data_folder() / "uci").glob("letter.csv*")))
    return X[:16_000], y[:16_000], X[16_000:], y[16_000:]


def usps():
    """On 64 principal components."""
    train, test = (np.loadtxt(data_folder() / "usps" / f"zip.{s}.gz") for s in ("train", "test"))
    pca = distml.PCA(64).fit(train[:, 1:])
    return pca.transform(train[:, 1:]), train[:, 0], pca.transform(test[:, 1:]), test[:, 0]


if __name__ == "__main__":
    tables = [letters(), usps()]
    for name, model in LEARNERS.items():
        measure(clone(model), *(part[:200] for part in tables[1]))  # loads the kernels
        figures = (measure(clone(model), *table) for table in tables)
        cells = (f"{error:.2f} | {fit:.2f} | {predict:.2f}" for error, fit, predict in figures)
        print(f"| `{name}` | {' | '.join(cells)} |", flush=True)
