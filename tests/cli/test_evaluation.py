from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

import distml
from distml.app.workflow.evaluation import compare


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1))
def test_figures_match_a_count_and_scipys_exact_interval(pairs):
    truth, predicted = np.array(pairs).T
    summary = compare(truth, predicted, np.arange(4)).summary()
    wrong = sum(a != b for a, b in pairs)
    assert summary["confusion"] == [[pairs.count((a, b)) for b in range(4)] for a in range(4)]
    assert summary["interval"] == pytest.approx(binomtest(wrong, len(pairs)).proportion_ci())
    for name, figures in summary["per_class"].items():
        assert figures["error"] == pytest.approx(
            np.mean(predicted[truth == int(name)] != int(name))
        )


@pytest.mark.parametrize(
    ("classes", "labels", "error"),
    [
        (["1.0000", "2.0000"], [1, 2], 0),
        ([b"a", b"b"], ["a", "b"], 0),
        (["cat", "dog"], ["Cat", "DOG"], 0),
        (["a b", "é"], ["a\N{NO-BREAK SPACE}b", "e\N{COMBINING ACUTE ACCENT}"], 0),
        (["007", "7"], ["7", "7"], 0.5),
        (["a", "b"], ["a", "unseen"], 0.5),
    ],
)
def test_labels_are_matched_by_meaning_where_that_is_safe(classes, labels, error):
    assert compare(np.array(labels), np.array(classes), np.array(classes)).error == error


def test_labels_that_are_all_unknown_are_an_error_and_not_100_percent():
    with pytest.raises(ValueError, match="no label is among the model's classes"):
        compare(np.array([1, 2]), np.array(["a", "b"]), np.array(["a", "b"]))


def test_timit_is_scored_both_ways_and_letters_are_not():
    phones = np.array(["aa", "ao", "b", "cl", "sil"])
    summary = compare(phones[[0, 3, 2, 2]], phones[[1, 4, 0, 2]], phones).summary()
    assert (summary["error_48"], summary["error_39"]) == (0.75, 0.25)
    decoded = replace(compare(phones[[0, 0, 2, 4]], phones[[1, 1, 2, 4]], phones), lengths=[3, 1])
    assert decoded.sequence_errors() == {"phone_error": 1 / 3, "phone_error_39": 0}
    letters = np.array(["b", "d"])
    assert "error_39" not in compare(letters, letters, letters).summary()


def test_a_vote_among_very_many_classes_is_evaluated_and_reported(run):
    X, y = np.arange(12_000.0)[:, None], np.arange(12_000)
    distml.save(distml.KNeighborsClassifier(1).fit(X, y), "model.h5")
    distml.write_hdf5("test.h5", distml.Dataset(X, np.where(y % 1000 == 999, 0, y)))
    summary = run("evaluate model.h5 test.h5 --json").json
    assert (summary["wrong"], summary["confusion"]) == (12, None)
    assert "0 as 999 " in run("evaluate model.h5 test.h5").out
    assert run("report model.h5 test.h5 -o page.html --json").json["error"] == 0.001
