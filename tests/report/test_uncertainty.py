"""Intervals cover the true error, and equal models are seldom told apart, also on clusters."""

import numpy as np
import pytest

import distml
from distml.app.workflow.uncertainty import error_interval, paired_p_value, units_of


def mistakes(random, units):
    """Each unit has an error of its own, and their mean is 0.3."""
    return random.random(len(units)) < random.beta(3, 7, units.max() + 1)[units]


@pytest.mark.parametrize("n_units", [5, 24, 200])
def test_rows_that_err_together(n_units):
    random = np.random.default_rng(0)
    units = np.repeat(np.arange(n_units), random.integers(50, 150, n_units))
    covered, told_apart = np.zeros(2), np.zeros(2)
    for _ in range(200):
        ours, theirs = mistakes(random, units), mistakes(random, units)
        for way, known in enumerate([units, None]):
            low, high = error_interval(ours, known)
            covered[way] += low <= 0.3 <= high
            told_apart[way] += paired_p_value(theirs & ~ours, ours & ~theirs, known) < 0.05
    assert 180 <= covered[0] < 200
    assert told_apart[0] <= 18
    assert covered[1] < 130
    assert told_apart[1] > 70


def test_units_of_one_row_change_next_to_nothing():
    wrong = np.arange(500) % 9 == 0
    exact = error_interval(wrong, None)
    assert error_interval(wrong, np.arange(500)) == pytest.approx(exact, abs=1e-4)
    assert paired_p_value(wrong, np.zeros(500, bool), np.arange(500) // 20) < 1e-5


@pytest.mark.parametrize(
    ("n_groups", "n_sequences", "expected"),
    [(None, None, None), (1, 1, None), (3, None, 3), (3, 20, 20), (12, 60, 12), (None, 5, 5)],
)
def test_few_groups_give_way_to_sequences(n_groups, n_sequences, expected):
    groups = n_groups and np.arange(60) % n_groups
    lengths = n_sequences and np.full(n_sequences, 60 // n_sequences)
    units = units_of(distml.Dataset(np.zeros((60, 1)), groups=groups, lengths=lengths))
    assert (None if units is None else len(set(units))) == expected


def test_evaluate_and_the_report_use_the_groups(tmp_path):
    X, y = np.arange(200.0)[:, None], np.arange(200) // 100
    model = distml.GMMClassifier().fit(X, y)
    test = distml.Dataset(X, np.where(X[:, 0] < 40, 1, y), groups=np.arange(200) // 20)
    low, high = distml.write_report(tmp_path / "page.html", model, test)["interval"]
    assert (low, high) == distml.evaluate(model, test).interval
    assert high - low > 0.4  # two groups in ten are wrong
    assert "in 10 groups" in (tmp_path / "page.html").read_text()
