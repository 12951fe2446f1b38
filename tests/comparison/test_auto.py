"""The comparison's figures are honest, the same everywhere, and those of a plain loop."""

import time
from operator import itemgetter

import dask
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier

import distml
from distml import AutoClassifier
from distml.app.comparison import estimator, trials
from distml.app.comparison.folds import Folds
from distml.runtime.jobs import in_order

X, Y = load_wine(return_X_y=True)
FOLDS = Folds(Y, np.arange(len(Y)), 3, 0).numbers


def by_name(model):
    return {record["learner"]: record for record in model.results_}


def blobs(n_rows, seed=0):
    y = np.arange(n_rows) % 2
    return np.random.default_rng(seed).normal(size=(n_rows, 3)) + 2 * y[:, None], y


class Recorded(ClassifierMixin, BaseEstimator):
    """Answers with the first class, or fails on more than `most` rows."""

    fitted_rows = []  # noqa: RUF012

    def __init__(self, most=None):
        self.most = most

    def fit(self, X, y):
        if self.most and len(X) > self.most:
            raise ValueError("too many rows")
        self.fitted_rows.append(len(X))
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.classes_[0])


@pytest.mark.parametrize(
    ("scoring", "score"),
    [
        ("error", lambda *pair: 1 - accuracy_score(*pair)),
        ("balanced-error", lambda *pair: 1 - balanced_accuracy_score(*pair)),
        ("macro-F1", lambda *pair: f1_score(*pair, average="macro")),
    ],
)
def test_the_table_is_scikit_learns_cross_validation(scoring, score):
    model = AutoClassifier("knn", scoring=scoring, drop_early=False, pca=2).fit(X, Y)
    steps = distml.StandardScaler(), distml.PCA(2), distml.KNeighborsClassifier("auto")
    for name, own in (("knn --standardize", steps), ("knn", steps[1:])):
        predicted = cross_val_predict(make_pipeline(*own), X, Y, cv=PredefinedSplit(FOLDS))
        low, high = by_name(model)[name]["interval"]
        assert low < by_name(model)[name]["score"] == pytest.approx(score(Y, predicted))
        assert score(Y, predicted) < high
    assert_array_equal(model.predict(X + 1), make_pipeline(*steps).fit(X, Y).predict(X + 1))


@pytest.mark.parametrize(
    ("scoring", "score"),
    [("accuracy", accuracy_score), ("balanced_accuracy", balanced_accuracy_score)],
)
def test_weights_count_in_the_fits_and_in_the_scores(scoring, score):
    rows, weights = X[:, :2], np.random.default_rng(0).integers(1, 9, len(Y))
    model = AutoClassifier("gmm", scoring=scoring).fit(rows, Y, sample_weight=weights)
    given = {"cv": PredefinedSplit(FOLDS), "params": {"sample_weight": weights}}
    predicted = cross_val_predict(distml.GMMClassifier(), rows, Y, **given)
    assert by_name(model)["gmm"]["score"] == pytest.approx(
        1 - score(Y, predicted, sample_weight=weights)
    )
    repeated = distml.GMMClassifier().fit(rows.repeat(weights, axis=0), Y.repeat(weights))
    model.set_params(learners={"gmm": distml.GMMClassifier()}).fit(rows, Y, sample_weight=weights)
    assert_allclose(model.predict_proba(rows), repeated.predict_proba(rows), atol=1e-6)


def test_rows_of_no_weight_are_left_out_and_so_are_learners_that_take_none():
    is_kept = np.arange(len(Y)) % 4 > 0
    model = AutoClassifier().fit(X, np.where(is_kept, Y, 9), sample_weight=is_kept)
    alone = AutoClassifier().fit(X[is_kept], Y[is_kept], sample_weight=1)
    assert model.results_ == alone.results_
    assert set(by_name(model)) == {"gasvm", "lmgmm", "gmm"}
    assert_array_equal(model.sample_indices_, np.flatnonzero(is_kept))
    with pytest.raises(ValueError, match="lmnn takes no weights"):
        AutoClassifier("gmm,lmnn").fit(X, Y, sample_weight=is_kept)


def test_the_winner_at_retrieval_maps_rows_as_it_does_alone():
    model = AutoClassifier("nca", scoring="map_at_r").fit(X, Y)
    alone = make_pipeline(distml.StandardScaler(), distml.NCA()).fit(X, Y)
    assert_array_equal(model.transform(X), alone.transform(X))
    assert not hasattr(AutoClassifier(), "transform")


def test_a_name_in_the_table_picks_that_form_alone():
    model = AutoClassifier("knn --standardize, gmm", refit=False).fit(X, Y)
    assert set(by_name(model)) == {"knn --standardize", "gmm"}
    with pytest.raises(NotFittedError, match="refit=False"):
        model.predict(X)


def test_map_at_r_is_that_of_each_fold_among_itself():
    model = AutoClassifier({"pca": distml.PCA(2)}, scoring="MAP@R").fit(X, Y)
    total = 0
    for held in (fold == FOLDS for fold in range(3)):
        data = distml.Dataset(X[held], Y[held])
        total += held.sum() * distml.evaluate_retrieval(distml.PCA(2).fit(X[~held]), data).map_at_r
    assert model.results_[0]["score"] == pytest.approx(total / len(Y))


def test_matched_pairs_are_retrieved_as_whole_classes():
    rows, y = np.repeat(blobs(60)[0], 2, axis=0), np.arange(120) // 2
    record = AutoClassifier("knn", scoring="map_at_r").fit(rows, y).results_[0]
    assert (record["score"], record["scored_rows"]) == (1, 120)


def test_the_encoder_sees_only_its_own_folds_rows(monkeypatch):
    seen, fit = [], distml.TableEncoder.fit
    monkeypatch.setattr(distml.TableEncoder, "fit", lambda s, X: seen.append(len(X)) or fit(s, X))
    table = pd.DataFrame(
        {"size": X[:, 6] + np.arange(len(Y)) / 1e4, "kind": np.array(list("aab"))[Y]}
    )
    table.loc[5, "size"] = np.nan
    model = AutoClassifier("gmm", drop_early=False).fit(table, Y)
    assert seen == [*(np.sum(fold != FOLDS) for fold in range(3)), len(Y)]
    assert model.predict(pd.DataFrame({"kind": ["b"], "size": [np.nan]})) == [2]


@pytest.mark.parametrize("copies", [1, 5])
def test_the_luckiest_on_noise_has_the_truth_in_its_interval(copies):
    learners = {f"vote of {k}": distml.KNeighborsClassifier(k) for k in (1, 5, 15, 31)}
    groups, covered = np.repeat(np.arange(90), copies), 0
    for random in map(np.random.default_rng, range(15)):
        rows = random.normal(size=(90, 4))[groups] + random.normal(size=(len(groups), 4)) / 100
        y = random.permutation(90)[groups] % 2
        model = AutoClassifier(learners, refit=False).fit(rows, y, groups if copies > 1 else None)
        low, high = model.results_[0]["interval"]
        covered += low < 0.5 < high < low + 0.4
    assert covered >= 14


def test_near_copies_do_not_retrieve_each_other():
    groups = np.repeat(np.arange(120), 4)
    rows, y = np.random.default_rng(0).normal(size=(120, 4))[groups], groups % 10
    assert AutoClassifier("knn", scoring="map_at_r").fit(rows, y, groups).results_[0]["score"] < 0.1


def test_groups_that_are_the_classes_are_refused():
    with pytest.raises(ValueError, match="each class is a single row, group or sequence"):
        AutoClassifier("knn").fit(X, Y, groups=Y)


def test_the_hopeless_drop_out_on_a_sample_and_a_failure_is_listed():
    Recorded.fitted_rows.clear()
    broken = distml.KNeighborsClassifier(10**6)
    learners = {"blind": Recorded(), "broken": broken, "gmm": distml.GMMClassifier()}
    with dask.config.set(num_workers=1):
        model = AutoClassifier(learners).fit(*blobs(13_000))
    assert [(r["learner"], r["status"]) for r in model.results_] == [
        ("gmm", "winner"),
        ("blind", "dropped"),
        ("broken", "failed"),
    ]
    assert Recorded.fitted_rows == [540]
    assert "1000000" in model.results_[-1]["failure"].replace(",", "")
    with pytest.raises(ValueError, match="no learner could be fitted: too many rows"):
        AutoClassifier({"small": Recorded(most=9)}).fit(X, Y)


@pytest.mark.parametrize(
    ("n_favourite_wrong", "n_rival_wrong", "winner", "status"),
    [(2, 0, "rival", "finalist"), (4, 3, "favourite", "finalist"), (3, 3, "favourite", "dropped")],
)
def test_a_rival_needs_a_lead_to_go_on_and_a_clear_one_to_win(
    n_favourite_wrong, n_rival_wrong, winner, status
):
    """Each column is the label, but for so many rows of each fold."""
    y = np.arange(300) % 2
    folds, answers = Folds(y, np.arange(300), 3, 0), np.column_stack([y, y])
    for rows in map(folds.held_out, range(3)):
        answers[rows[:n_favourite_wrong], 0] ^= 1
        answers[rows[100 - n_rival_wrong :], 1] ^= 1
    learners = {
        name: make_pipeline(
            FunctionTransformer(itemgetter(np.s_[:, [i]])), DecisionTreeClassifier()
        )
        for i, name in enumerate(["favourite", "rival"])
    }
    model = AutoClassifier(learners).fit(answers, y)
    assert (model.winner_, model.results_[1]["status"]) == (winner, status)


def test_whole_sequences_let_the_hmm_win():
    y = np.repeat(np.random.default_rng(0).integers(2, size=90), 10)
    rows = np.random.default_rng(1).normal(size=(900, 2)) + y[:, None]
    lengths = np.full(30, 30)
    model = AutoClassifier("gmm,lmhmm").fit(rows, y, lengths=lengths)
    assert model.winner_ == "lmhmm"
    assert_array_equal(
        model.predict(rows, lengths), model.best_estimator_.predict(rows, lengths=lengths)
    )


def test_the_same_bits_on_any_workers_and_in_turn(everywhere):
    def outcome():
        model = AutoClassifier("gmm,knn").fit(X, Y)
        return model.results_, model.predict_proba(X).tobytes()

    outcomes = everywhere(outcome)
    for n_threads in (1, 32):  # in turn, and with every job run ahead
        with dask.config.set(num_workers=n_threads):
            outcomes.append(outcome())
    assert all(other == outcomes[0] for other in outcomes)


def test_uneven_jobs_start_in_the_order_given():
    started = []
    with dask.config.set(scheduler="sync", num_workers=16):
        jobs = [(index, np.zeros(10_000)) for index in range(12)]
        values = in_order(lambda index, _: started.append(index) or index, jobs, (10**6, 9))
    assert values == started == list(range(12))


def test_a_comparison_resumes_after_its_last_whole_round(tmp_path, monkeypatch):
    model, run, rounds = AutoClassifier("knn,gmm"), trials.Bench.run, []
    expected = model.fit(X, Y).results_

    def interrupted(bench, jobs, deadline):
        rounds.append({job.fold for job in jobs})
        if len(rounds) == 2:
            raise KeyboardInterrupt
        return run(bench, jobs, deadline)

    monkeypatch.setattr(trials.Bench, "run", interrupted)
    with dask.config.set({"distml.checkpoint-dir": str(tmp_path)}, num_workers=1):
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, Y)
        assert model.fit(X, Y).results_ == model.fit(X, Y).results_ == expected
        assert rounds == [{0, 1, 2}, {1, 2}, {1, 2}]
        assert model.fit(X[:, :3], Y).results_ != expected


def test_a_time_limit_stops_a_fit_and_still_gives_a_model(monkeypatch):
    clock, fit = [time.time()], distml.LMNNClassifier.fit

    def slow_fit(self, *arguments, **options):
        clock[0] += 3600
        return fit(self, *arguments, **options)

    monkeypatch.setattr(time, "time", lambda: clock[0])
    monkeypatch.setattr(distml.LMNNClassifier, "fit", slow_fit)
    monkeypatch.setattr(estimator, "_LEAST_SECONDS", 0)
    rows, y = blobs(4000)
    with pytest.warns(UserWarning, match="leaves room to fit gmm on 666 of the 4,000 rows"):
        model = AutoClassifier("lmnn,gmm", time_limit="10m").fit(rows, y)
    assert (by_name(model)["lmnn"]["status"], by_name(model)["lmnn"]["score"]) == (
        "out of time",
        None,
    )
    assert model.score(*blobs(500, seed=1)) > 0.9


def test_a_learner_with_time_for_all_the_rows_beats_a_slightly_better_one_without(monkeypatch):
    clock, fit = [time.time()], distml.LMNNClassifier.fit

    def slow_fit(self, *arguments, **options):
        fit(self, *arguments, **options)
        clock[0] += 300
        return self

    for name in ("time", "perf_counter"):
        monkeypatch.setattr(time, name, lambda: clock[0])
    monkeypatch.setattr(distml.LMNNClassifier, "fit", slow_fit)
    with dask.config.set(num_workers=1):
        learners = {"lmnn": distml.LMNNClassifier(), "gmm": distml.GMMClassifier()}
        model = AutoClassifier(learners, time_limit=500, drop_early=False).fit(*blobs(4000))
    assert (model.winner_, model.sample_indices_) == ("gmm", None)
    assert by_name(model)["lmnn"]["status"] == "out of time"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learners": "forest"}, "no learner 'forest'"),
        ({"learners": "auto,knn"}, "no learner 'auto'"),
        ({"learners": []}, "empty"),
        ({"scoring": "auc"}, "one of error, balanced_error"),
        ({"n_folds": 1}, "at least 2"),
        ({"time_limit": "soon"}, "such as 10m"),
        ({"time_limit": 0}, "such as 10m"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        AutoClassifier(**options).fit(X, Y)
