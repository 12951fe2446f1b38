"""What the LMNN pipelines share: a trip through HDF5, and errors beside the published ones."""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

from sklearn.model_selection import StratifiedShuffleSplit

import distml


def classifiers():
    """Name each method that Weinberger and Saul (JMLR 10, 2009, table 1) report."""
    return {
        "Euclidean": distml.KNeighborsClassifier(),
        "LMNN, alpha=0": distml.LMNNClassifier(3, alpha=0),
        "LMNN": distml.LMNNClassifier(3),
    }


@contextmanager
def through_hdf5(*tables):
    """Write (X, y) tables to temporary files, and open them lazily."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{index}.h5") for index in range(len(tables))]
        for path, (X, y) in zip(paths, tables, strict=True):
            distml.write_hdf5(path, distml.Dataset(X, y))
        yield [distml.read_hdf5(path) for path in paths]


def errors_on(train, test, n_components, methods):
    """Return each method's test error, in percent, on the leading principal components."""
    pca = distml.PCA(n_components).fit(train.X)
    X, X_test = pca.transform(train.X), pca.transform(test.X)
    errors = {}
    for name in methods:
        model = classifiers()[name].fit(X, train.y)
        errors[name] = 100 * (1 - model.score(X_test, test.y))
    return errors


def mean_errors(table, n_splits, n_components, methods):
    """Average `errors_on` over stratified 70/30 splits of one table."""
    X, y = table
    results = []
    for rows in StratifiedShuffleSplit(n_splits, test_size=0.3, random_state=0).split(X, y):
        with through_hdf5(*((X[side], y[side]) for side in rows)) as (train, test):
            results.append(errors_on(train, test, n_components, methods))
    return {name: fmean(result[name] for result in results) for name in methods}


def print_errors(errors, published):
    print(f"{'test error, %':<20}{'ours':>8}{'published':>11}")
    for name, error in errors.items():
        print(f"{name:<20}{error:>8.2f}{published[name] or '':>11}")
