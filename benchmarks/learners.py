"""Every classifier with its defaults on the same data: error, and seconds to fit and predict."""

import sys
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from timing import data_folder

import distml

sys.path.append(str(Path(__file__).parents[1] / "pipelines"))
from corpora import read_table
from lmnn_extensions import measure

LEARNERS = {
    "knn": distml.KNeighborsClassifier(),
    "lmnn": distml.LMNNClassifier(),
    "lmnn --rule energy": distml.LMNNClassifier(rule="energy"),
    "mmlmnn": distml.MultiMetricLMNN(),
    "klmnn": make_pipeline(distml.KernelLMNN(), distml.KNeighborsClassifier()),
    "oasis": distml.OASIS(),
    "gmm": distml.GMMClassifier(),
    "lmgmm": distml.LargeMarginGMM(),
    "megm": make_pipeline(distml.MEGM(), distml.KNeighborsClassifier()),
    "svm": distml.OneVsAllSVC(),
    "gasvm": distml.GASVM(),
}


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
