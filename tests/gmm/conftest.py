import numpy as np
import pytest


@pytest.fixture
def overlapping():
    """Make overlapping classes with covariances of their own, off the origin, in unequal units."""

    def make(n_rows=300, n_columns=3, n_classes=3, *, seed=0, spread=0.5):
        random = np.random.default_rng(seed)
        y = np.arange(n_rows) % n_classes
        shapes = np.eye(n_columns) + 0.3 * random.normal(size=(n_classes, n_columns, n_columns))
        X = np.einsum("ia,iab->ib", random.normal(size=(n_rows, n_columns)), shapes[y])
        X += spread * random.normal(size=(n_classes, n_columns))[y]
        return X * random.uniform(0.5, 3, n_columns) + 3, y

    return make


@pytest.fixture
def boxes():
    """Make three classes of skewed, bounded columns, which Gaussians describe badly."""

    def make(n_rows, seed=0):
        X = np.random.default_rng(seed).random((n_rows, 4)) ** 3
        return X[:, :3], (X @ [1, 1, 1, 0.1] > 0.4).astype(int) + (X @ [1, 0, 0, 0.1] > 0.5)

    return make
