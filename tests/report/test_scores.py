"""Balanced error and macro-F1 are scikit-learn's, and their losses spread as the scores do."""

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score

import distml
from distml.app.workflow.losses import balanced_losses, error_losses, f1_losses

SCORES = {
    error_losses: accuracy_score,
    balanced_losses: balanced_accuracy_score,
    f1_losses: lambda *pair, **weights: f1_score(*pair, average="macro", **weights),
}


def guesses(random, n_rows=400):
    """Class 1 is never true, and class 4 is never predicted unless it is true."""
    truth = random.choice([0, 2, 3, 4], n_rows, p=[0.6, 0.2, 0.1, 0.1])
    return truth, np.where(random.random(n_rows) < 0.6, truth, random.integers(0, 4, n_rows))


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
@pytest.mark.parametrize("losses", SCORES)
def test_losses_have_the_mean_and_the_spread_of_their_score(losses):
    random = np.random.default_rng(0)
    truth, predicted = guesses(random)
    weights = np.array([5.0, 1, 2, 1, 1])[truth]
    expected = SCORES[losses](truth, predicted, sample_weight=weights)
    assert 1 - losses(truth, predicted, weights).mean() == pytest.approx(expected)
    draws = np.array([losses(*guesses(random), np.ones(400)) for _ in range(300)])
    assert draws.std(axis=1).mean() / 20 == pytest.approx(draws.mean(axis=1).std(), rel=0.15)


def test_an_evaluation_tells_a_model_that_ignores_the_rare_class():
    summary = distml.Evaluation(["a", "b"], np.arange(100) // 90, np.zeros(100, int)).summary()
    scores = [summary[name] for name in ("error", "balanced_error", "macro_f1")]
    assert scores == pytest.approx([0.1, 0.5, 90 / 190])
