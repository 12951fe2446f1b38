"""Default LMNN against Euclidean 3-NN on small standardised tables, over 10 stratified halvings."""

import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from timing import data_folder

import distml

sys.path.append(str(Path(__file__).parents[1] / "pipelines"))
from corpora import read_table

LARGE = ("letter", "satimage", "page_blocks")
CLASSIFIERS = {
    "Euclidean": distml.KNeighborsClassifier(3),
    "n_impostors=None": distml.LMNNClassifier(3, n_impostors=None),
    "LMNN": distml.LMNNClassifier(3),
    "its own vote": distml.LMNNClassifier(),
}


def described(errors):
    return "  ".join(
        f"{name} {error:6.2f}" for name, error in zip(CLASSIFIERS, errors, strict=True)
    )


def error(classifier, X, y):
    halvings = StratifiedShuffleSplit(10, test_size=0.5, random_state=0)
    model = make_pipeline(distml.StandardScaler(), classifier)
    return 100 * (1 - cross_val_score(model, X, y, cv=halvings, error_score="raise").mean())


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "too few rows")
    results = []
    for path in sorted((data_folder() / "uci").glob("*.csv*")):
        if (name := path.name.split(".")[0]) not in LARGE:
            X, y = read_table(path)
            results.append([error(classifier, X, y) for classifier in CLASSIFIERS.values()])
            print(f"{name:<16}{described(results[-1])}")
    print(f"mean of {len(results)}      {described(np.mean(results, axis=0))}")
    euclidean, fixed, learned, _ = np.transpose(results)
    print(f"worst change from Euclidean: {np.max(learned - euclidean):+.2f} points")
    print(f"worst change from n_impostors=None: {np.max(learned - fixed):+.2f} points")
