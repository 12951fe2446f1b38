"""Folds part the rows, split no group or sequence, and share out every class."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import distml
from distml.app.comparison import folds as module
from distml.app.comparison.folds import Folds
from distml.app.workflow.parts import inseparable, subset
from distml.data.rows import Rows


@given(st.lists(st.integers(1, 6), min_size=30, max_size=60), st.integers(2, 5), st.integers(0, 99))
def test_no_group_and_no_sequence_is_split(lengths, count, seed):
    random, sequences = np.random.default_rng(seed), np.repeat(np.arange(len(lengths)), lengths)
    groups = random.integers(100, size=len(lengths))[sequences]
    groups[random.integers(len(groups), size=3)] = 7  # so some sequences span two groups
    data = distml.Dataset(np.zeros((len(groups), 1)), groups=groups, lengths=np.array(lengths))
    folds = Folds(random.integers(3, size=len(groups)), inseparable(data), count, seed)
    held_out = [folds.held_out(fold) for fold in range(count)]
    assert sorted(np.concatenate(held_out)) == list(range(len(groups)))
    for fold, rows in enumerate(held_out):
        training = folds.training(fold)
        assert len(rows) + len(training) == len(groups)
        assert not set(groups[rows]) & set(groups[training])
        assert not set(sequences[rows]) & set(sequences[training])


@given(st.lists(st.integers(1, 40), min_size=2, max_size=8))
def test_each_fold_has_its_share_of_each_class(sizes):
    codes = np.repeat(np.arange(len(sizes)), sizes)
    folds = Folds(codes, np.arange(len(codes)), 3, 0)
    counts = [
        np.bincount(codes[folds.held_out(f)], minlength=len(sizes)) for f in range(folds.count)
    ]
    assert np.ptp(counts, axis=0).max() <= 1


def test_a_lone_sequence_is_held_out_in_stretches():
    data = distml.Dataset(Rows.from_array(np.zeros((600, 1))), lengths=np.array([600]))
    rows = Folds(np.arange(600) % 2, inseparable(data), 3, 0).held_out(0)
    assert min(subset(data, rows).lengths) == 20
    assert sum(subset(data, rows).lengths) == 200


def test_many_rows_are_scored_on_a_weighted_sample_of_one_fold(monkeypatch):
    monkeypatch.setattr(module, "MOST_SCORED_ROWS", 500)
    codes = (np.arange(30_000) < 240).astype(int)
    folds = Folds(codes, np.arange(30_000), 3, 0)
    rows = folds.held_out(0)
    assert (folds.n_scored, len(rows), codes[rows].sum()) == (1, 576, 80)
    assert np.isclose(np.average(codes[rows], weights=folds.weights([0], rows)), codes.mean())
    assert set(folds.training(0, 100)) < set(folds.training(0, 400)) < set(folds.training(0))
    assert Folds(codes, np.arange(30_000) % 12, 3, 0).n_scored == 3
