"""Scores of predictions, each as one loss a row.

The losses' mean is the error, or one minus the score. Their spread is that of the mean, to first
order, so one interval and one paired test serve every score. `weights` say how many rows each
stands for.
"""

import numpy as np


def error_losses(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of the rows that are wrong."""
    return weighted(truth != predicted, weights)


def balanced_losses(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The mean of the classes' errors."""
    is_wrong, totals = truth != predicted, np.bincount(truth, weights)
    errors = np.bincount(truth, weights * is_wrong) / np.where(totals > 0, totals, 1)
    shares = len(truth) * weights / (np.count_nonzero(totals) * totals[truth])
    return errors[totals > 0].mean() + shares * (is_wrong - errors[truth])


def f1_losses(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One minus the mean of `2 hits / (true + predicted)`, over the classes that are either."""
    count, is_right = max(truth.max(), predicted.max()) + 1, truth == predicted
    totals = np.bincount(truth, weights, count) + np.bincount(predicted, weights, count)
    is_present, totals = totals > 0, np.where(totals > 0, totals, 1)
    f1 = 2 * np.bincount(truth, weights * is_right, count) / totals
    slopes = (2 * is_right - f1[truth]) / totals[truth] - f1[predicted] / totals[predicted]
    return 1 - f1[is_present].mean() - len(truth) * weights * slopes / is_present.sum()


def weighted(losses: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return losses whose plain mean is the weighted mean of these."""
    mean = np.average(losses, weights=weights)
    return mean + (losses - mean) * weights / weights.mean()
