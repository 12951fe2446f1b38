"""Sparse rows give what their dense copy gives, and PCA never makes that copy."""

import dask
import numpy as np
import pytest
import scipy.sparse
import sklearn.decomposition
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

import distml
from distml.app.cli.main import main
from distml.app.workflow import training
from distml.data.sparse import Sparse
from distml.learners.preprocessing import pca


def counts(shape, density=0.04):
    matrix = scipy.sparse.random_array(shape, density=density, rng=0, format="csr")
    return scipy.sparse.csr_array(matrix * np.geomspace(1, 30, shape[1]))


@pytest.mark.parametrize("kind", ["csr", "csc", "coo", "lil"])
def test_estimators_make_blocks_dense(kind):
    matrix, y = (counts((90, 8), 0.5) * 9).astype(np.int16), np.arange(90) % 3
    sparse, dense = scipy.sparse.csr_matrix(matrix).asformat(kind), matrix.toarray()
    with dask.config.set({"distml.partition-rows": 16}):
        for model, method in [
            (distml.StandardScaler(), "transform"),
            (distml.KNeighborsClassifier(), "predict_proba"),
            (distml.GMMClassifier(), "predict_proba"),
        ]:
            results = [getattr(model.fit(X, y), method)(X) for X in (sparse, dense)]
            assert_array_equal(*results)


def test_the_same_bits_everywhere(everywhere):
    def run():
        model = distml.PCA(3).fit(matrix := counts((300, 60)))
        return np.c_[model.transform(matrix), distml.StandardScaler().fit_transform(matrix)]

    with dask.config.set({"distml.partition-rows": 64}):
        first, *others = everywhere(run)
    assert_array_equal(others, [first] * 3)


def test_a_stored_nan_is_named():
    matrix = counts((90, 8)).tolil()
    matrix[41, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 41, column 2"):
        distml.PCA().fit(matrix)


@pytest.mark.parametrize("shape", [(300, 60), (60, 300)])
@pytest.mark.parametrize(("wanted", "fewest"), [(5, 1), (5, 1000), (0.8, 1)])
def test_pca_needs_no_dense_block_even_with_a_large_offset(monkeypatch, shape, wanted, fewest):
    monkeypatch.setattr(pca, "_FEWEST_LANCZOS_SIZE", fewest)
    monkeypatch.delattr(Sparse, "span")
    dense = counts(shape).toarray()
    dense[:, 0], dense[:, 1] = 1e9, 1e9 + np.arange(shape[0]) % 20
    sparse = scipy.sparse.csr_array(dense)
    ours, theirs = (
        distml.PCA(wanted).fit(sparse),
        sklearn.decomposition.PCA(wanted, svd_solver="full").fit(dense),
    )
    for name in ("mean_", "components_", "explained_variance_", "explained_variance_ratio_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    assert_allclose(
        ours.transform(sparse), (dense - theirs.mean_) @ theirs.components_.T, atol=1e-6
    )


def test_pca_finds_every_copy_of_a_repeated_variance(monkeypatch):
    monkeypatch.setattr(pca, "_FEWEST_LANCZOS_SIZE", 1)
    words = np.repeat(np.arange(100), np.where(np.arange(100) < 7, 30, 1 + np.arange(100) % 20))
    one_hot = scipy.sparse.eye_array(100, format="csr")[words]
    first, again = (distml.PCA(8).fit(one_hot) for _ in range(2))
    expected = np.linalg.eigvalsh(np.cov(one_hot.toarray().T))[::-1][:8]
    assert_allclose(first.explained_variance_, expected)
    assert_array_equal(first.components_, again.components_)


def test_train_screens_and_reduces_libsvm_without_a_dense_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(training, "_VAST_SPARSE_SIZE", 100)
    monkeypatch.setattr(training, "_SPARSE_COMPONENTS", 5)
    widths, span = set(), Sparse.span
    monkeypatch.setattr(Sparse, "span", lambda s, *a: widths.add(s.matrix.shape[1]) or span(s, *a))
    matrix, y = scipy.sparse.lil_matrix((counts((200, 1000), 0.02) / 10).ceil()), np.arange(200) % 2
    matrix[7, 900] = -99999
    dump_svmlight_file(matrix, y, "train.svm")
    assert main(["train", "knn", "train.svm", "-k", "1", "-o", "model.h5"]) == 0
    assert main(["predict", "model.h5", "train.svm", "-o", "labels.csv"]) == 0
    assert_array_equal(np.loadtxt("labels.csv", skiprows=1), y)
    shares = distml.load("model.h5")[0].explained_variance_ratio_
    assert (len(shares), shares[0] < 0.1) == (5, True)
    assert max(widths) <= 400
