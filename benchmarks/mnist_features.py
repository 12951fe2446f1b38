"""Deskewed MNIST on 164 principal components, prepared once and kept in the user's cache."""

import sys
from pathlib import Path

import numpy as np
from timing import data_folder

import distml

CACHE = Path.home() / ".cache" / "distml" / "mnist-164.npz"


def mnist_features():
    """Return training rows and labels, then test rows and labels."""
    if not CACHE.exists():
        sys.path.append(str(Path(__file__).parents[1] / "pipelines"))
        from corpora import read_mnist

        (X, y), (X_test, y_test) = (
            read_mnist(data_folder() / "mnist", s) for s in ("train", "t10k")
        )
        pca = distml.PCA(164).fit(X)
        CACHE.parent.mkdir(parents=True, exist_ok=True)
        np.savez(CACHE, pca.transform(X), y, pca.transform(X_test), y_test)
    return tuple(np.load(CACHE).values())
