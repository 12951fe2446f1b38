"""The public data sets, each as training rows and labels, then test rows and labels.

They are read from the folder that `DISTML_TEST_DATA` names.
"""

import os
import sys
from pathlib import Path

import numpy as np

import distml

sys.path.append(str(Path(__file__).parents[1] / "pipelines"))
from corpora import read_mnist, read_table

CACHE = Path.home() / ".cache" / "distml"
PACKAGES = CACHE / "package-embeddings.npy"


def data_folder():
    if "DISTML_TEST_DATA" not in os.environ:
        raise SystemExit("set DISTML_TEST_DATA to the folder of data sets")
    return Path(os.environ["DISTML_TEST_DATA"])


def mnist_features():
    """Deskewed MNIST on 164 principal components, prepared once and kept in the user's cache."""
    if not (path := CACHE / "mnist-164.npz").exists():
        train, test = (read_mnist(data_folder() / "mnist", split) for split in ("train", "t10k"))
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(path, *mapped(distml.PCA(164), *train, *test))
    return tuple(np.load(path).values())


def mnist_pixels():
    folder = data_folder() / "mnist"
    return _joined(
        distml.read_data(
            folder / f"{split}-images-idx3-ubyte.gz", label=folder / f"{split}-labels-idx1-ubyte.gz"
        )
        for split in ("train", "t10k")
    )


def embeddings(name):
    """Texts in 384 columns: "banking77" or "sections"."""
    paths = (data_folder() / f"embeddings/{name}-{split}.parquet" for split in ("train", "test"))
    return _joined(distml.read_data(path, features="embedding", label="label") for path in paths)


def packages(n_rows):
    """What package_embeddings.py wrote, with 3,000 rows to test. All have one label."""
    test, train = np.split(np.load(PACKAGES)[: 3000 + n_rows], [3000])
    return train, np.zeros(len(train), int), test, np.zeros(len(test), int)


def frames(n_rows=None):
    """Standardised speech frames, at random from `DISTML_BENCH_FRAMES`, with 5,000 to test."""
    data = distml.read_hdf5(os.environ["DISTML_BENCH_FRAMES"])
    X, y = np.asarray(data.X), np.unique(data.y, return_inverse=True)[1]
    order = np.random.default_rng(0).permutation(len(y))
    train, test = np.sort(order[5000:][:n_rows]), np.sort(order[:5000])
    return mapped(distml.StandardScaler(), X[train], y[train], X[test], y[test])


def isolet():
    paths = (data_folder() / f"isolet/isolet-{split}.csv.gz" for split in ("train", "test"))
    return _joined(distml.Dataset(*read_table(path)) for path in paths)


def usps():
    tables = (np.loadtxt(data_folder() / f"usps/zip.{split}.gz") for split in ("train", "test"))
    return _joined(distml.Dataset(table[:, 1:], table[:, 0].astype(int)) for table in tables)


def uci_names():
    return sorted(path.stem for path in (data_folder() / "uci").glob("*.csv"))


def uci_table(name):
    """All of a table's rows, and their labels."""
    return read_table(data_folder() / "uci" / f"{name}.csv")


def uci(name):
    """A table split 70/30 at random, and standardised."""
    X, y = uci_table(name)
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) * 7 // 10])
    return mapped(distml.StandardScaler(), X[train], y[train], X[test], y[test])


def mapped(transformer, X, y, X_test, y_test):
    """Apply a step that is fitted on the training rows."""
    return transformer.fit(X).transform(X), y, transformer.transform(X_test), y_test


def _joined(datasets):
    return tuple(
        array for data in datasets for array in (np.asarray(data.X, np.float32), np.asarray(data.y))
    )
