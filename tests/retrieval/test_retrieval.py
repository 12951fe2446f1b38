"""Retrieval scores against a plain loop over whole rankings."""

import json

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import distml
from distml import Dataset, evaluate_retrieval
from distml.app.cli.main import main
from distml.learners import retrieval

RANDOM = np.random.default_rng(0)
Y = np.r_[RANDOM.integers(4, size=110), RANDOM.integers(4, 40, size=90)]
X = RANDOM.normal(size=(200, 12)) + 0.8 * RANDOM.normal(size=(40, 12))[Y]
TRAIN = X[:110], Y[:110]
DISTANCES = {
    "euclidean": lambda a, b: cdist(a, b, "sqeuclidean"),
    "cosine": lambda a, b: cdist(a, b, "cosine"),
    "inner_product": lambda a, b: -a @ b.T,
}


def by_loop(distances, labels, gallery_labels=None, groups=None):
    scores, groups = [], np.arange(len(labels)) if groups is None else groups
    for query, label in enumerate(labels):
        order = np.argsort(distances[query], kind="stable")
        if gallery_labels is None:
            ranked = labels[order[groups[order] != groups[query]]]
        else:
            ranked = gallery_labels[order]
        ranks = [rank for rank, other in enumerate(ranked, 1) if other == label]
        if R := len(ranks):
            precisions = [count / rank for count, rank in enumerate(ranks, 1) if rank <= R]
            recalls = [ranks[0] <= k for k in (1, 5, 10, 100)]
            scores.append(
                [ranks[0] == 1, len(precisions) / R, sum(precisions) / R, 1 / ranks[0], *recalls]
            )
    return pytest.approx([*np.mean(scores, axis=0), len(scores)], rel=1e-12)


def figures(scores):
    shares = scores.precision_at_1, scores.r_precision, scores.map_at_r, scores.mrr
    return [*shares, *scores.recall_at.values(), scores.n_queries]


@pytest.mark.parametrize("metric", DISTANCES)
def test_each_metric_among_the_rows_and_in_a_gallery(metric, monkeypatch):
    monkeypatch.setattr(retrieval, "_BATCH_NEIGHBORS", 200)
    with dask.config.set({"distml.partition-rows": 64}):
        among = evaluate_retrieval(None, Dataset(da.from_array(X, 30), Y), metric=metric)
        gallery = Dataset(X[1::2], Y[1::2].astype(float).astype(str))  # spelled in another way
        against = evaluate_retrieval(None, Dataset(X[::2], Y[::2]), gallery, metric=metric)
    assert figures(among) == by_loop(DISTANCES[metric](X, X), Y)
    assert figures(against) == by_loop(DISTANCES[metric](X[::2], X[1::2]), Y[::2], Y[1::2])


@pytest.mark.parametrize("n_columns", [2, 12])
def test_a_row_does_not_find_its_own_group_or_sequence(n_columns, tmp_path):
    groups = np.arange(200) // 5
    rows = (X + 3 * X[::5][groups])[:, :n_columns]
    expected = by_loop(DISTANCES["euclidean"](rows, rows), Y, groups=groups)
    model = distml.NearestNeighbors().fit(rows)
    for data in (Dataset(rows, Y, groups), Dataset(rows, Y, lengths=np.full(40, 5))):
        assert figures(scores := evaluate_retrieval(model, data)) == expected
    assert distml.write_report(tmp_path / "page.html", model, data)["map_at_r"] == scores.map_at_r
    with pytest.raises(ValueError, match="outside its own group"):
        evaluate_retrieval(model, Dataset(rows, Y, groups=Y))


@given(st.integers(0, 1000), st.integers(3, 90), st.sampled_from([2, 12]))
def test_ties_go_to_the_earlier_row_and_a_copy_of_the_query_counts(seed, n_rows, n_columns):
    random = np.random.default_rng(seed)
    grid = random.integers(2, size=(n_rows, n_columns)).astype(float)
    labels = random.integers(n_rows // 2, size=n_rows)
    scores = evaluate_retrieval(None, Dataset(grid, labels), metric="euclidean")
    assert figures(scores) == by_loop(cdist(grid, grid, "sqeuclidean"), labels)


def test_models_are_scored_by_their_own_distance_on_classes_that_they_never_saw():
    unit = X / np.linalg.norm(X, axis=1, keepdims=True)
    lmnn = distml.LMNNClassifier(max_iter=5).fit(*TRAIN)
    lda = LinearDiscriminantAnalysis().fit(*TRAIN)
    oasis = distml.OASIS(n_triplets=300, normalize=True).fit(*TRAIN)
    vote = make_pipeline(distml.PCA(5), KNeighborsClassifier(metric="cosine")).fit(*TRAIN)
    for model, distances in [
        (None, cdist(X, X, "cosine")),
        (distml.NearestNeighbors().fit(X[:9]), cdist(X, X)),
        (lmnn, cdist(X, X, "mahalanobis", VI=lmnn.get_mahalanobis_matrix())),
        (lda, cdist(lda.transform(X), lda.transform(X))),
        (oasis, -unit @ oasis.matrix_ @ unit.T),
        (vote, cdist(vote[0].transform(X), vote[0].transform(X), "cosine")),
    ]:
        assert figures(evaluate_retrieval(model, Dataset(X, Y))) == by_loop(distances, Y)


def test_the_same_bits_everywhere(everywhere):
    with dask.config.set({"distml.partition-rows": 50}):
        first, *others = everywhere(lambda: evaluate_retrieval(None, Dataset(X, Y)))
    assert others == [first] * 3


def test_what_cannot_be_scored_is_explained():
    with pytest.raises(ValueError, match="none of the 200 queries has another row of its class"):
        evaluate_retrieval(None, Dataset(X, np.arange(200)))
    with pytest.raises(ValueError, match=r"gallery.* has 3 features, but 12 are needed"):
        evaluate_retrieval(None, Dataset(X, Y), Dataset(X[:, :3], Y))
    for model in (distml.GMMClassifier(), KNeighborsClassifier(p=1)):
        with pytest.raises(ValueError, match="has no Euclidean, cosine or inner-product distance"):
            evaluate_retrieval(model.fit(*TRAIN), Dataset(X, Y))


def test_a_table_with_gaps_and_categories_is_scored_as_its_model_encodes_it(tmp_path):
    table = pd.DataFrame(X[:, :4]).add_prefix("f").assign(kind=np.array([*"uvw"])[Y % 3])
    table.loc[::9, "f1"] = np.nan
    model = make_pipeline(distml.TableEncoder(), distml.KNeighborsClassifier()).fit(table, Y)
    points, data = np.asarray(model[0].transform(table)), Dataset(table, Y)
    assert figures(evaluate_retrieval(model, data)) == by_loop(cdist(points, points), Y)
    plain = by_loop(cdist(points, points, "cosine"), Y).expected[2]
    facts = distml.write_report(tmp_path / "page.html", model, data)
    assert facts["cosine_map_at_r"] == pytest.approx(plain)


def test_the_commands(tmp_path, monkeypatch, capsys):
    def run(line):
        assert main([*line.split(), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    table = pd.DataFrame(X).add_prefix("f").assign(label=[f"<b>{y}" for y in Y])
    table[:110].to_csv("seen.csv", index=False)
    table[110:].to_csv("new.csv", index=False)
    table.iloc[110:, ::-1].to_csv("turned.csv", index=False)
    new, labels = X[110:], Y[110:]
    plain = by_loop(cdist(new, new, "cosine"), labels).expected[2]
    learned = by_loop(cdist(new, new), labels).expected[2]
    assert run("evaluate --retrieval new.csv")["map_at_r"] == pytest.approx(plain)
    found = run("evaluate new.csv --retrieval --gallery turned.csv --recall-at 1,2")
    assert found["recall_at"] == {"1": 1, "2": 1}
    run("train knn seen.csv -o model.h5")
    assert run("evaluate model.h5 --retrieval new.csv")["map_at_r"] == pytest.approx(learned)
    facts = run("report model.h5 new.csv --retrieval -o new.html")
    assert (facts["map_at_r"], facts["cosine_map_at_r"]) == pytest.approx((learned, plain))
    page = (tmp_path / "new.html").read_text("utf-8")
    assert f"MAP@R is {learned:.2%}, against {plain:.2%} by plain cosine" in page
    assert page.count("&lt;b&gt;") == 5 * (1 + 2 * 5)
    assert {"error", "map_at_r"} <= run("report model.h5 seen.csv -o seen.html").keys()
    assert main(["evaluate", "model.h5", "new.csv", "--metric", "cosine"]) == 2
    assert "--metric needs --retrieval" in capsys.readouterr().err
