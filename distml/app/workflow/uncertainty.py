"""How far a test error can be trusted, also where rows come in clusters that err together.

A *unit* is what was sampled independently: a group such as a speaker, a sequence, or a row.
"""

import numpy as np
from scipy.special import betainc, betaincinv, chdtrc, stdtrit

from distml.app.workflow.parts import sequence_numbers
from distml.core.labels import encode_groups
from distml.data.dataset import Dataset

# Fewer groups say too little of their spread, so the sequences within them are taken.
_ENOUGH_GROUPS = 10


def units_of(data: Dataset) -> np.ndarray | None:
    """Return each row's unit, or None if rows are not known to belong together."""
    units = encode_groups(data.groups, np.shape(data.X)[0])
    count = 1 if units is None else units.max() + 1
    if data.lengths is not None and count < min(_ENOUGH_GROUPS, len(data.lengths)):
        units = sequence_numbers(data)
    return units if units is not None and units.any() else None


def error_interval(is_wrong: np.ndarray, units: np.ndarray | None) -> tuple[float, float]:
    """Return Clopper and Pearson's 95% interval, on as many independent rows as these are worth."""
    count = len(is_wrong) if units is None else effective_rows(is_wrong, units)
    return share_interval(is_wrong.mean(), count)


def weighted_interval(
    error: float, losses: np.ndarray, weights: np.ndarray, units: np.ndarray | None
) -> tuple[float, float]:
    """The same for a weighted error, which a few heavy rows can decide, as Kish's count shows."""
    count = effective_rows(losses, np.arange(len(losses)) if units is None else units)
    return share_interval(error, min(count, 1 / np.square(weights / weights.sum()).sum()))


def share_interval(share: float, count: float, risk: float = 0.05) -> tuple[float, float]:
    """Return the interval of a share of `count` rows, which misses the truth with this risk."""
    wrong, right = count * share, count * (1 - share)
    low = betaincinv(wrong, right + 1, risk / 2) if wrong else 0.0
    high = betaincinv(wrong + 1, right, 1 - risk / 2) if right else 1.0
    return float(low), float(high)


def effective_rows(losses: np.ndarray, units: np.ndarray, risk: float = 0.05) -> float:
    """Korn and Graubard's count: from the error's variance among units, less for few units.

    If no row errs, or all do, nothing says that a unit's rows are worth more than one.
    """
    n_rows, n_units, error = len(units), units.max() + 1, losses.mean()
    if not 0 < error < 1 or n_units == 1:
        return n_units
    variance = variance_of_mean(losses, units)
    count = min(n_rows, error * (1 - error) / variance) if variance else n_rows
    return count * (stdtrit(n_rows - 1, 1 - risk / 2) / stdtrit(n_units - 1, 1 - risk / 2)) ** 2


def variance_of_mean(values: np.ndarray, units: np.ndarray) -> float:
    """Estimate it from the sums of the units, which are numbered from 0 without gaps."""
    excess = np.bincount(units, values - values.mean())
    return len(excess) / max(len(excess) - 1, 1) * np.square(excess).sum() / len(values) ** 2


def paired_p_value(
    mended: np.ndarray,
    broken: np.ndarray,
    units: np.ndarray | None,
    weights: np.ndarray | None = None,
) -> float:
    """Test whether two models differ, given the rows that only the one or the other gets right.

    McNemar's exact test must find a difference, and so must its form on the units' net gains.
    With weights, the exact test takes as many rows as those that differ are worth (Kish's count).
    """
    changes = (mended.astype(float) - broken) * (1 if weights is None else weights / weights.max())
    if not changes.sum():
        return 1.0
    worth = np.abs(changes).sum() / np.square(changes).sum()
    fewer, more = sorted(worth * np.maximum(side, 0).sum() for side in (changes, -changes))
    p_value = min(1.0, 2 * float(betainc(more, fewer + 1, 0.5)))  # the binomial tail
    if units is None:
        return p_value
    net = np.bincount(units, changes)
    return max(p_value, float(chdtrc(1, net.sum() ** 2 / np.square(net).sum())))
