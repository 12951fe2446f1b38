"""Small differences between large columns, such as a duration between two clock times.

No scaling of the columns shows them, and a descent would have to stretch them a thousandfold
before its objective began to fall. So where one tells the classes apart, the start does that.
"""

import numpy as np

from distml.data.rows import Rows

_SAMPLE_ROWS, _MOST_COLUMNS = 2000, 256

# In standardised columns, a direction is hidden below this variance, and rounding below this
# multiple of the values' precision.
_HIDDEN_VARIANCE, _ROUNDING = 0.01, 100

# A direction must explain this share of the labels' variance, and this many times what chance does.
_TELLING_SHARE, _OVER_CHANCE = 0.2, 4


def revealing_map(rows: Rows, codes: np.ndarray) -> np.ndarray | None:
    """Return a map that standardises the columns and the hidden directions, if any is telling."""
    if rows.shape[1] > min(_MOST_COLUMNS, len(rows) // 2):
        return None
    picked = np.arange(0, len(rows), 1 + len(rows) // _SAMPLE_ROWS)
    sample = rows.take(picked).astype(np.float64)
    sizes, centred = np.abs(sample).max(axis=0), sample - sample.mean(axis=0)
    rounding = _ROUNDING * np.finfo(np.float64).eps * sizes
    deviations = centred.std(axis=0)
    deviations[deviations <= rounding] = np.inf
    standard = centred / deviations
    variances, axes = np.linalg.eigh(standard.T @ standard / len(sample))
    axes = axes[:, variances < _HIDDEN_VARIANCE]
    # A variance is too coarse for the smallest spreads, so those are measured again.
    along, spreads, turn = np.linalg.svd(standard @ axes / len(sample) ** 0.5, full_matrices=False)
    axes = turn @ axes.T
    is_real = spreads > np.linalg.norm(rounding / deviations)
    if not any(_is_telling(own * len(sample) ** 0.5, codes[picked]) for own in along.T[is_real]):
        return None
    axes, stretches = axes[is_real], 1 / spreads[is_real] - 1
    deviations[np.isinf(deviations)] = np.maximum(sizes, 1)[np.isinf(deviations)]
    return (np.eye(len(deviations)) + axes.T * stretches @ axes) / deviations


def _is_telling(values: np.ndarray, codes: np.ndarray) -> bool:
    """Judge standardised values by Goodman and Kruskal's tau, in bins of half a deviation."""
    bins = np.unique(np.clip(np.floor(2 * values), -5, 4), return_inverse=True)[1]
    counts = np.zeros((bins.max() + 1, codes.max() + 1))
    np.add.at(counts, (bins, codes), 1)
    blind = np.square(counts.sum(axis=0)).sum() / len(codes)
    informed = (np.square(counts).sum(axis=1) / counts.sum(axis=1)).sum()
    needed = max(_TELLING_SHARE, _OVER_CHANCE * (len(counts) - 1) / len(codes))
    return bool(informed - blind > needed * (len(codes) - blind))
