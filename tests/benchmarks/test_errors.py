"""The tables of errors give what scikit-learn's own scoring does."""

import re
from argparse import Namespace

import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_score

import benchmarks.suite  # noqa: F401  puts the scripts' folder on the path
from benchmarks import errors


def test_a_figure_is_the_mean_error_over_the_folds(capsys):
    (X, y), folds = load_iris(return_X_y=True), StratifiedKFold(3)
    table = errors.Table(lambda _: [("iris", errors.folds(folds, X, y))], {"Vote": [errors.VOTE]})
    errors.print_table(table, Namespace(models=[], data=None))
    printed = float(re.search(r"iris \| Vote \| (\S+)", capsys.readouterr().out)[1])
    expected = 100 * (1 - cross_val_score(errors.VOTE, X, y, cv=folds).mean())
    assert printed == pytest.approx(expected, abs=1e-3)


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    X, y, y_test = np.zeros((10, 1)), np.arange(10) < 9, np.arange(10) < 6
    fit = errors.fitted([DummyClassifier()], errors.Split(X, y, X, y_test))
    assert errors.calibration_error(fit) == pytest.approx(0.9 - 0.6)
