"""Probabilities from a vote.

Its shares are too sure when the voters are few, and too unsure when they are many. So they may be
raised to a power, and some probability spread over all the classes. Neither changes their order.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from distml.learners.neighbors.voters import decided, vote_weights

_LEAST_POWER, _MOST_POWER, _MOST_SPREAD = 0.1, 10.0, 0.99

# The lead that the winner of a tied vote is given.
_HAIR = 1e-9

_NEGLIGIBLE_SHARE = 0.05


class Calibration(NamedTuple):
    """By default, the shares stay as they are."""

    power: float = 1.0
    spread: float = 0.0


def vote_probabilities(
    neighbors: np.ndarray,
    codes: np.ndarray,
    n_classes: int,
    weighing: str | None,
    calibration: Calibration | None,
) -> np.ndarray:
    """Return each class's probability. With no calibration, only the deciding voters count."""
    votes, weights = codes[neighbors["row"]], vote_weights(neighbors, weighing)
    (winners, n_deciding), queries = decided(votes, weights, n_classes), np.arange(len(votes))
    if calibration is None:
        weights *= np.arange(votes.shape[1]) < n_deciding[:, None]
    power, spread = calibration or Calibration()
    cells = votes + n_classes * queries[:, None]
    totals: np.ndarray = np.bincount(cells.ravel(), weights.ravel(), len(votes) * n_classes)
    totals = totals.reshape(-1, n_classes)
    is_tied = np.count_nonzero(totals == totals[queries, winners, None], axis=1) > 1
    totals[queries, winners] *= 1 + _HAIR * is_tied
    np.power(totals, power, out=totals, where=totals > 0)
    totals /= totals.sum(axis=1, keepdims=True) / (1 - spread)
    totals += spread / n_classes
    return totals


def flattered_share(n_parameters: int, n_rows: int) -> float:
    """Guess the share of a learned metric's gain on its training rows that new rows will lack."""
    share = n_parameters / (n_parameters + n_rows)
    return share if share > _NEGLIGIBLE_SHARE else 0.0


def fit_calibration(
    neighbors: np.ndarray,
    codes: np.ndarray,
    truth: np.ndarray,
    n_classes: int,
    weighing: str | None,
) -> Calibration:
    """Fit to rows that did not vote on themselves, given their neighbours and their labels.

    The spread accounts for the labels that got no vote, and one more, in the surer half of the
    votes. The power then makes the winners' mean probability the share of them that are right.
    """
    votes, weights = codes[neighbors["row"]], vote_weights(neighbors, weighing)
    accuracy = np.mean(decided(votes, weights, n_classes)[0] == truth)
    cells = votes + n_classes * np.arange(len(votes))[:, None]
    cells, places = np.unique(cells[weights > 0], return_inverse=True)
    totals, (queries, classes) = np.bincount(places, weights[weights > 0]), divmod(cells, n_classes)
    starts = queries.searchsorted(np.arange(len(truth)))
    ratios = totals / np.maximum.reduceat(totals, starts)[queries]
    division = np.add.reduceat(ratios, starts)
    is_sure = division <= np.median(division)
    n_missed = is_sure.sum() - np.sum(is_sure[queries] & (classes == truth[queries]))
    n_open = is_sure.sum() - is_sure[queries].sum() / n_classes
    spread = min((n_missed + 1) / (n_open + 2), _MOST_SPREAD)

    def excess(power: float) -> float:
        shares = 1 / np.add.reduceat(ratios**power, starts)
        surplus = (1 - spread) * shares.mean() + spread / n_classes - accuracy
        return float(surplus + np.log(power) / len(truth))  # few rows leave the power near 1

    if excess(_LEAST_POWER) >= 0 or excess(_MOST_POWER) <= 0:
        return Calibration(_LEAST_POWER if excess(1) >= 0 else _MOST_POWER, float(spread))
    return Calibration(float(brentq(excess, _LEAST_POWER, _MOST_POWER, xtol=1e-3)), float(spread))
