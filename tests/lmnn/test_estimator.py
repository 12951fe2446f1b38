import dask
import dask.array as da
import h5py
import numpy as np
import oracles
import pytest
import sklearn
from corpora import read_table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import mahalanobis
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline

import distml
from distml.core.holdout import hold_out


@pytest.fixture
def noisy():
    """Two useful columns among louder useless ones: training and test halves."""
    X, y = oracles.blobs(600, 2, spread=3, seed=3)
    X = np.hstack([X, 6 * np.random.default_rng(1).standard_normal((600, 8))])
    return X[:300], y[:300], X[300:], y[300:]


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
def test_it_beats_euclidean_distance_at_any_scale(noisy, scale):
    X, y, X_test, y_test = noisy
    accuracy = distml.LMNNClassifier().fit(X * scale, y).score(X_test * scale, y_test)
    assert accuracy > distml.KNeighborsClassifier().fit(X, y).score(X_test, y_test) + 0.05
    assert accuracy == pytest.approx(
        distml.LMNNClassifier().fit(X, y).score(X_test, y_test), abs=0.01
    )


def test_predictions_are_the_vote_under_the_metric(noisy):
    X, y, X_test, _ = noisy
    model = distml.LMNNClassifier(1).fit(X, y)
    nearest = oracles.neighbors(X_test @ model.components_.T, X @ model.components_.T, 1)[:, 0]
    lazy = model.predict(da.from_array(X_test, chunks=77))
    assert isinstance(lazy, da.Array)
    assert_array_equal(lazy.compute(), y[nearest])


@pytest.mark.parametrize("alpha", [0, 30])
def test_classes_with_no_impostors_do_not_collapse(alpha):
    X, y = oracles.blobs(400, n_classes=2, spread=300)
    model = distml.LMNNClassifier(alpha=alpha).fit(X, y)
    points = model.transform(X)
    assert oracles.squared_distances(points[y == 0], points[y == 1]).min() > 0.9
    assert model.score(X + 0.1, y) == 1


@pytest.mark.parametrize("init", ["auto", "identity", "pca", "lda"])
@pytest.mark.parametrize(("n_rows", "n_components"), [(60, 2), (60, 30), (15, 2), (15, 20)])
def test_degenerate_columns_give_exactly_the_components_asked_for(init, n_rows, n_components):
    X, y = oracles.blobs(n_rows, 30)
    X[:, 0], X[:, 2] = 7, X[:, 1]
    model = distml.LMNNClassifier(n_components=n_components, init=init).fit(X, y)
    assert model.transform(X).shape == (n_rows, n_components)
    assert model.score(X, y) > 0.9


def test_identical_rows_give_a_finite_metric():
    model = distml.LMNN(alpha=0).fit(np.ones((12, 3)), np.arange(12) % 2)
    assert np.isfinite(model.components_).all()
    assert model.objective_ == 12 * 3 * 6


def test_offset_order_and_an_outlier_do_not_change_the_result(noisy):
    X, y = noisy[:2]
    shifted = (X + 1e4).astype(np.float32)
    expected = distml.LMNN(n_impostors=None).fit(shifted.astype(np.float64) - 1e4, y).objective_
    by_class = np.argsort(y, kind="stable")
    with dask.config.set({"distml.partition-rows": 50}):
        assert distml.LMNN(n_impostors=None).fit(
            shifted[by_class], y[by_class]
        ).objective_ == pytest.approx(expected, 0.01)
    with pytest.warns(UserWarning, match="classes 9"):
        far = distml.LMNN(n_impostors=None).fit(np.vstack([X, np.full(10, 1e4)]), np.r_[y, 9])
    assert far.objective_ == pytest.approx(expected, rel=0.01)


def test_given_targets_are_the_ones_pulled():
    X, y = oracles.blobs(60)
    targets = ((np.arange(60) + 3) % 60)[:, None]
    targets[5] = -1
    model = distml.LMNN().fit(X, y, targets=targets)
    assert model.objective_ == pytest.approx(
        oracles.lmnn_objective(model.components_, X, y, targets)
    )


def test_distances_agree_with_scipy():
    X, y = oracles.blobs()
    model = distml.LMNN(n_components=3).fit(X, y)
    expected = mahalanobis(X[0], X[1], model.get_mahalanobis_matrix())
    assert model.get_metric()(X[0], X[1]) == pytest.approx(expected)
    assert model.pair_distance([X[:2]]) == pytest.approx([expected])
    assert np.linalg.norm(np.subtract(*model.transform(X[:2]))) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_lda_start_is_fishers_axis():
    X, y = oracles.blobs(n_classes=2)
    axis = distml.LMNN(n_components=1, init="lda", max_iter=0).fit(X, y).components_[0]
    expected = LinearDiscriminantAnalysis().fit(X, y).coef_[0]
    assert_allclose(axis / axis[0], expected / expected[0], rtol=1e-2)


def test_running_out_of_steps_warns_and_a_warm_start_goes_on(noisy):
    model = distml.LMNN(max_iter=3, warm_start=True)
    with pytest.warns(ConvergenceWarning):
        model.fit(*noisy[:2])
    assert (model.stop_reason_, model.n_iter_) == ("max_iter", 3)
    reached = model.history_[-1]["objective"]
    model.set_params(max_iter=1000).fit(*noisy[:2])
    assert model.history_[0]["objective"] == pytest.approx(reached)
    assert model.stop_reason_ == "converged"


def test_a_callback_sees_each_round_and_can_end_the_fit(noisy):
    seen = []
    model = distml.LMNN(callback=lambda L, _: seen.append(L) or len(seen) == 2).fit(*noisy[:2])
    assert (model.stop_reason_, len(model.history_)) == ("callback", 2)
    assert_array_equal(model.components_, seen[-1])


def test_early_stopping_keeps_the_best_metric_on_held_out_groups(monkeypatch):
    X, y = oracles.blobs(150, 40, spread=0.35)
    groups, splits = np.arange(150) // 15, []
    monkeypatch.setattr(
        "distml.learners.metric.lmnn.estimator.hold_out",
        lambda *a: splits.append(hold_out(*a)) or splits[0],
    )
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(distml.StandardScaler(), distml.LMNN(alpha=0, early_stopping=True))
        points = pipeline.fit(X, y, groups=groups).transform(X)
    (kept, held), model = splits[0], pipeline[-1]
    assert not set(groups[kept]) & set(groups[held])
    error = 1 - distml.KNeighborsClassifier().fit(points[kept], y[kept]).score(
        points[held], y[held]
    )
    assert error == pytest.approx(min(record["validation_error"] for record in model.history_))
    assert model.objective_ is None


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize(
    "names", [["é", "東", "007"], [b"a", b"\xff", b"c"], [-5, 0, 9], [[1], [2], [3]]]
)
def test_labels_come_back_from_a_saved_pipeline(names, tmp_path):
    X, y = oracles.blobs(60, spread=9)
    labels = np.array(names)[y]
    distml.save(
        make_pipeline(distml.PCA(3), distml.LMNNClassifier()).fit(X, labels), tmp_path / "m.h5"
    )
    assert_array_equal(distml.load(tmp_path / "m.h5").predict(X), labels.ravel(), strict=True)


@pytest.mark.parametrize(
    ("options", "n_rows", "message"),
    [
        ({}, 1, "2 classes, but 1 rows have 1"),
        ({}, 0, "0 sample"),
        ({"n_neighbors": 9}, 8, "n_neighbors=9 .* n_samples=8"),
        ({"n_components": 6}, 30, "n_components=6 .* n_features=5"),
        ({"loss": "log"}, 30, "'squared_hinge', not 'log'"),
        ({"C": 0}, 30, "C must be .* not 0"),
        ({"init": np.eye(3)}, 30, r"\(3, 5\), not \(3, 3\)"),
    ],
)
def test_bad_input_is_refused_with_the_numbers(options, n_rows, message):
    with pytest.raises(ValueError, match=message):
        distml.LMNN(**options).fit(*oracles.blobs(n_rows))


def test_rows_too_small_for_float32_are_refused():
    X, y = oracles.blobs()
    with pytest.raises(ValueError, match="e-50 from their targets"):
        distml.LMNN().fit(X * 1e-50, y)


def test_a_column_in_other_units_is_pointed_out_if_it_decides_the_targets(caplog):
    X, y = oracles.blobs()
    distml.LMNN(n_impostors=None).fit(X, y)
    distml.LMNN().fit(X * [1, 1, 1, 500, 1], y)
    assert not caplog.records
    distml.LMNN(n_impostors=None).fit(X * [1, 1, 1, 500, 1], y)
    assert "column 3 (from 0)" in caplog.text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["LMNN", "KernelLMNN", "MultiMetricLMNN"])
def test_targets_that_are_all_duplicates_leave_a_sound_metric(name):
    X, y = oracles.blobs(30, spread=9)
    points = getattr(distml, name)().fit(np.repeat(X, 5, 0), np.repeat(y, 5)).transform(X)
    assert 0.9 < oracles.squared_distances(points[y == 0], points[y == 1]).min() < 1e4


def test_the_same_bits_from_any_input_budget_and_number_of_workers(everywhere, tmp_path):
    X, y = oracles.blobs(200, spread=1)
    distml.write_hdf5(tmp_path / "rows.h5", distml.Dataset(X, y))

    def fit(rows):
        return distml.LMNN(tol=0.05).fit(rows, y).components_.tobytes()

    with dask.config.set({"distml.partition-rows": 50}), h5py.File(tmp_path / "rows.h5") as file:
        results = [
            fit(X),
            fit(da.from_array(X, chunks=(33, 2))),
            *everywhere(lambda: fit(file["X"])),
        ]
        with dask.config.set({"distml.memory-budget": "4kB"}):
            results.append(fit(file["X"]))
    assert len(set(results)) == 1


def test_a_file_that_changes_during_a_fit_is_an_error(tmp_path):
    X, y = oracles.blobs()
    distml.write_hdf5(tmp_path / "rows.h5", distml.Dataset(X, y))

    def rewrite(*_):
        distml.write_hdf5(tmp_path / "rows.h5", distml.Dataset(X[:9], y[:9]))

    with pytest.raises(OSError, match="has changed"):
        distml.LMNN(callback=rewrite).fit(distml.read_hdf5(tmp_path / "rows.h5").X, y)


def test_isolet_gives_the_published_errors(real_data):
    train, test = (
        read_table(real_data / "isolet" / f"isolet-{name}.csv.gz") for name in ("train", "test")
    )
    for classifier, error, tolerance in (
        (distml.KNeighborsClassifier(), 0.0860, 0.0001),
        (distml.LMNNClassifier(alpha=0), 0.0436, 0.003),
    ):
        model = make_pipeline(distml.PCA(172), classifier).fit(*train)
        assert 1 - model.score(*test) == pytest.approx(error, abs=tolerance)


def test_columns_in_unequal_units_do_not_hold_the_metric_back():
    X, y = load_wine(return_X_y=True)  # one column spreads 400 times as widely as most
    assert distml.KNeighborsClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) < 0.8
    assert distml.LMNNClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


def test_warnings_point_at_the_callers_line():
    X, y = oracles.blobs(40, spread=0.5)
    y[0] = 9
    with pytest.warns(UserWarning) as caught:
        distml.LMNN(max_iter=1).fit(X, y)
    assert [warning.filename for warning in caught] == [__file__] * 2
