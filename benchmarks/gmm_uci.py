"""Default Gaussian classifiers on the UCI tables, by 3-fold cross-validation.

Small tables are where `C="auto"` has the least to go on, and could end worse than it began.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedKFold, cross_val_score
from timing import data_folder

import distml

sys.path.append(str(Path(__file__).parents[1] / "pipelines"))
from corpora import read_table


def print_row(name, errors):
    print(f"| {name} |", *(f"{error:.1%} |" for error in errors))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The least populated class")
    learners = (distml.GMMClassifier, distml.LargeMarginGMM)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    models, errors = [learner(n_components=count) for count in (1, 2) for learner in learners], []
    print("| Table | ML | Large margin | ML, 2 components | Large margin, 2 |\n" + "|---" * 5 + "|")
    for path in sorted((data_folder() / "uci").glob("*.csv*")):
        X, y = read_table(path)
        errors.append([1 - cross_val_score(model, X, y, cv=folds).mean() for model in models])
        print_row(path.name.split(".")[0], errors[-1])
    print_row("Mean", np.mean(errors, axis=0))
