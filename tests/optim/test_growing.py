import numpy as np
import pytest

from distml.optim.growing import fit_on_sample, has_gained


def grown(n_rows, enough, groups=None, **options):
    """Return the samples fitted and the rows held out, if more than `enough` rows gain nothing."""
    codes, samples, held = np.arange(n_rows) % 3, [], []

    def fit(sample, last):
        assert last == (len(samples[-1]) if samples else None)
        samples.append(np.arange(n_rows) if sample is None else sample)
        return len(samples[-1])

    def mistakes(size, _, held_out):
        held.append(held_out)
        return np.arange(len(held_out)) < len(held_out) * 60 / min(size, enough)

    random = np.random.RandomState(0)
    size = fit_on_sample(fit, mistakes, codes, groups, random, first_rows=99, **options)
    assert size == len(samples[-1])
    return samples, held


@pytest.mark.parametrize(
    ("n_rows", "enough", "options", "sizes"),
    [
        (297, 99, {}, [297]),
        (9000, 90, {}, [99, 297]),
        (90_000, 290, {}, [99, 297, 891]),
        (800, 10**6, {}, [99, 297, 800]),
        (9000, 99, {"max_samples": None}, [9000]),
        (9000, 99, {"max_samples": 600}, [600]),
    ],
)
def test_the_sample_grows_while_it_gains(n_rows, enough, options, sizes):
    samples = grown(n_rows, enough, **options)[0]
    assert [len(sample) for sample in samples] == pytest.approx(sizes, abs=3)


def test_a_gain_without_end_leaves_the_time_linear(monkeypatch):
    monkeypatch.setattr("distml.optim.growing.has_gained", lambda *_: True)
    largest = [len(grown(n_rows, 90)[0][-1]) for n_rows in (200_000, 2_000_000)]
    assert largest[0] < largest[1] < 3.2 * largest[0] < 300_000


def test_no_group_is_both_fitted_and_held_out():
    groups = np.arange(9000) // 50
    samples, held = grown(9000, 297, groups)
    assert not set(groups[np.concatenate(samples)]) & set(groups[held[0]])


def test_long_groups_are_tested_by_a_few_rows_from_many():
    groups = np.arange(400_000) // 10_000
    held_out = grown(400_000, 90, groups)[1][0]
    assert (len(held_out), len(set(groups[held_out]))) == (10_000, 4)


def test_groups_that_are_the_classes_do_not_stop_a_fit():
    assert len(grown(9000, 90, np.arange(9000) % 3)[0]) == 2


def test_chance_is_seldom_taken_for_a_gain():
    wrong = np.random.default_rng(0).random((400, 2, 2000)) < 0.1
    assert 0 < np.mean([has_gained(*pair) for pair in wrong]) < 0.05
