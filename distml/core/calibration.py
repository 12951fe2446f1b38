"""Probabilities from scores, by temperature scaling (Guo, Pleiss, Sun and Weinberger, 2017).

The probabilities are `softmax(sharpness * scores)`. That one number is fitted to held-out rows, and
leaves the order of the classes as it is, so the most probable class is the predicted one.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

# The sharpness lies within this factor, either way, of 1 over the usual gap between two scores.
_RANGE = 1e6

# Exponentials that underflow are slow.
_NEGLIGIBLE_LOG = -50.0


def fit_sharpness(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """Return the sharpness of greatest likelihood, for scores of shape (n_rows, n_classes).

    As in Platt's method, one row's worth of doubt is spread over all of them, here on each one's
    best rival. Otherwise rows without an error would ask for certainty.
    """
    rows, leads = np.arange(len(codes)), scores - scores.max(axis=1, keepdims=True)
    rivals = leads.copy()
    rivals[rows, codes] = -np.inf
    own, best_rival = leads[rows, codes], rivals.max(axis=1)
    doubt = 1 / (2 + (len(codes) if weights is None else np.count_nonzero(weights)))
    wanted = np.average(own + doubt * (best_rival - own), weights=weights)
    unit = float(np.median(np.abs(own - best_rival))) or 1.0

    def slope(log_sharpness: float) -> float:
        expected = np.vecdot(probabilities(leads, np.exp(log_sharpness) / unit), leads)
        return float(np.average(expected, weights=weights) - wanted)

    low, high = -np.log(_RANGE), np.log(_RANGE)
    if slope(low) >= 0 or slope(high) <= 0:
        return float(np.exp(low if slope(low) >= 0 else high) / unit)
    return float(np.exp(brentq(slope, low, high, xtol=1e-4)) / unit)


def matched_sharpness(
    scores: np.ndarray, codes: np.ndarray, weights: np.ndarray, most: float = np.inf
) -> float:
    """Return the sharpness at which the winners' mean probability is the share that are right.

    This suits quadratic scores, whose likelihood one far row can own. As in `fit_sharpness`, one
    more row is wrong, and one right. `most` stands unless it is too sure by a standard error.
    """
    leads = np.ascontiguousarray((scores - scores.max(axis=1, keepdims=True)).T)
    shares, doubt = weights / weights.sum(), 1 / (2 + np.count_nonzero(weights))
    accuracy = doubt + (1 - 2 * doubt) * (shares @ (scores.argmax(axis=1) == codes))

    def excess(log_sharpness: float) -> float:
        totals = np.exp(np.maximum(np.exp(log_sharpness) * leads, _NEGLIGIBLE_LOG)).sum(axis=0)
        return float(shares @ (1 / totals) - accuracy)

    if most < np.inf and excess(np.log(most)) <= np.sqrt(accuracy * (1 - accuracy) * doubt):
        return most
    gaps = -leads.max(axis=0, where=leads < 0, initial=leads.min())
    middle = -np.log(np.median(gaps) or 1.0)
    low, high = middle - np.log(_RANGE), min(middle + np.log(_RANGE), np.log(most))
    if excess(low) >= 0 or excess(high) <= 0:
        return float(np.exp(high if excess(high) <= 0 else low))
    return float(np.exp(brentq(excess, low, high, xtol=1e-3)))


def probabilities(scores: np.ndarray, sharpness: float) -> np.ndarray:
    """Turn scores, of which the highest wins, into each class's probability."""
    return softmax(sharpness * scores, axis=1)
