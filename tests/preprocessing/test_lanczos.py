import numpy as np
import pytest
from numpy.testing import assert_allclose

from distml import PCA
from distml.preprocessing.lanczos import _are_leading, leading_pairs

SIZE = 1024
DECAYING = 1 / np.arange(1, SIZE + 1)
SPECTRA = {
    "decaying": DECAYING,
    "tiny": 1e-100 * DECAYING,
    "repeated": np.r_[np.ones(8), DECAYING[8:]],
    "flat": np.linspace(2, 1, SIZE),
    "equal": np.ones(SIZE),
    "rank 3": np.r_[3, 2, 1, np.zeros(SIZE - 3)],
    "zero": np.zeros(SIZE),
}


@pytest.fixture(scope="module")
def rotation():
    return np.linalg.qr(np.random.default_rng(1).normal(size=(SIZE, SIZE)))[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("spectrum", SPECTRA.values(), ids=SPECTRA)
def test_a_few_axes_of_wide_rows_have_the_planted_scatters(rotation, spectrum):
    half = np.sqrt(spectrum / 2)[:, None] * rotation
    X = np.vstack([half, -half])
    model, tolerance = PCA(10).fit(X), 1e-13 * spectrum[0]
    axes = model.components_
    assert_allclose((len(X) - 1) * model.explained_variance_, spectrum[:10], rtol=0, atol=tolerance)
    assert_allclose(axes @ X.T @ X, spectrum[:10, None] * axes, rtol=0, atol=tolerance)
    assert_allclose(axes @ axes.T, np.eye(10), atol=1e-13)


@pytest.mark.parametrize("n_varying", [3, 20, 31, 60])
def test_mostly_constant_columns(n_varying):
    X = np.zeros((SIZE, SIZE))
    X[:, :n_varying] = np.random.default_rng(2).normal(size=(SIZE, n_varying))
    few, expected = PCA(10).fit(X), np.linalg.eigvalsh(np.cov(X.T))[:-11:-1]
    assert_allclose(few.explained_variance_, expected, rtol=0, atol=1e-13)
    assert_allclose(few.components_ @ few.components_.T, np.eye(10), atol=1e-13)


def test_a_decaying_spectrum_needs_no_dense_solver(rotation):
    assert_allclose(leading_pairs(rotation * DECAYING @ rotation.T, 10)[0], DECAYING[9::-1])


def test_the_proof_notices_a_missed_copy():
    matrix, vectors = np.diag([1.0, 2, 3, 3]), np.eye(4)
    assert _are_leading(matrix, np.array([3.0, 3]), vectors[:, [2, 3]])
    assert not _are_leading(matrix, np.array([2.0, 3]), vectors[:, [1, 3]])
