"""How far to damp the pooled correlations, where rows are few for their columns.

The moments tell how much of the correlations is noise, but not whether the classes differ along
the wide directions, which damping favours, or the narrow ones. So cross-validation on a sample
chooses a multiple of the odds that they give, and the multiple carries over to all the rows.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from distml.core.sampling import turns
from distml.core.span import in_span, span_basis
from distml.data.rows import Rows
from distml.learners.gaussian.comparison import is_clearly_fewer
from distml.learners.gaussian.likelihood.shrinkage import automatic_prior_rows, scarcity
from distml.learners.gaussian.likelihood.whitening import pooled_correlations
from distml.learners.preprocessing.moments import ClassMoments
from distml.runtime.jobs import on_threads

# The first stands unless another is clearly better.
_MULTIPLES = np.array([2, 8, 32, 1e6, 0.5])
_SAMPLE_ROWS, _SAMPLE_CLASSES, _FOLDS = 512, 16, 4


def choose_damping(rows: Rows, codes: np.ndarray, classes: ClassMoments) -> float:
    """Return the share by which to scale down the correlations: 0 if rows are plenty."""
    if not scarcity(classes.counts.sum(), rows.shape[1]):
        return 0.0
    columns, deviations, correlations = pooled_correlations(classes)
    squares = np.vdot(correlations, correlations)
    shares = _shares(squares, classes.counts, len(columns))
    if len(rows) < 2 * _FOLDS or not shares.any():
        return float(shares[0])
    picked, labels, folds = _sample(codes, classes.counts)
    sample = rows.take(picked)[:, columns] - classes.means[codes[picked[0]], columns]
    sample = in_span(sample / deviations)
    trials = [(sample, labels, folds == k, len(columns)) for k in range(_FOLDS)]
    mistakes = np.hstack(on_threads(_mistakes, trials, sample.size))
    best = mistakes.sum(axis=1).argmin()
    return float(shares[best if is_clearly_fewer(mistakes[best], mistakes[0]) else 0])


def _shares(squares: float, counts: np.ndarray, n_columns: int) -> np.ndarray:
    """Return the damping for each multiple, given the sum of the squared correlations."""
    noise = (squares + n_columns**2) / (counts.sum() - len(counts) + 1)
    signal = max(squares - n_columns - noise, 0)
    return scarcity(counts.sum(), n_columns) / (1 + signal / (_MULTIPLES * noise))


def _sample(codes: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pick rows evenly from the largest classes. Return them, their classes and their folds."""
    places = turns(codes, np.random.default_rng(0))
    eligible = np.flatnonzero(np.isin(codes, np.argsort(-counts, kind="stable")[:_SAMPLE_CLASSES]))
    picked = np.sort(eligible[np.lexsort((codes[eligible], places[eligible]))[:_SAMPLE_ROWS]])
    folds = np.argsort(np.lexsort((places[picked], codes[picked]))) % _FOLDS
    return picked, codes[picked], folds


def _mistakes(
    sample: np.ndarray, labels: np.ndarray, is_held: np.ndarray, n_columns: int
) -> np.ndarray:
    """Fit the other rows at each damping, and tell which held-out rows are misclassified."""
    names, codes, counts = np.unique(labels[~is_held], return_inverse=True, return_counts=True)
    span = span_basis(sample[~is_held])
    training, held_out = sample[~is_held] @ span, sample[is_held] @ span
    means = np.array([training[codes == code].mean(axis=0) for code in range(len(names))])
    residuals = training - means[codes]
    variances, axes = np.linalg.eigh(residuals.T @ residuals / len(codes))
    residuals, held_out, means = residuals @ axes, held_out @ axes, means @ axes
    prior_rows = automatic_prior_rows(counts, counts > len(axes), len(axes)) + 1
    mistakes = []
    for share in _shares(variances @ variances, counts, n_columns):
        units = np.sqrt((1 - share) * np.maximum(variances, 0) + share)
        scores = [
            _scores(residuals[codes == code] / units, (held_out - mean) / units, prior_rows[code])
            for code, mean in enumerate(means)
        ]
        mistakes.append(names[np.argmin(scores, axis=0)] != labels[is_held])
    return np.array(mistakes)


def _scores(residuals: np.ndarray, queries: np.ndarray, prior_rows: float) -> np.ndarray:
    """Return twice one class's scores, up to a constant, by way of its rows' inner products."""
    n_rows, size = residuals.shape
    widening = 1 + n_rows / prior_rows
    root = cholesky(np.eye(n_rows) + residuals @ residuals.T / prior_rows, lower=True)
    explained = solve_triangular(root, residuals @ queries.T, lower=True)
    distances = np.vecdot(queries, queries) - np.square(explained).sum(axis=0) / prior_rows
    log_determinant = 2 * np.log(root.diagonal()).sum() - size * np.log(widening)
    return widening * distances + log_determinant - 2 * np.log(n_rows)
