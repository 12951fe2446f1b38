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
            results.append(
                [
                    error(kind(), X, y)
                    for kind in (distml.KNeighborsClassifier, distml.LMNNClassifier)
                ]
            )
            print(f"{name:<16} Euclidean {results[-1][0]:6.2f}  LMNN {results[-1][1]:6.2f}")
    euclidean, learned = np.transpose(results)
    print(f"mean of {len(results)}: Euclidean {euclidean.mean():.2f}, LMNN {learned.mean():.2f}")
    print(f"worst change: {np.max(learned - euclidean):+.2f} points")
