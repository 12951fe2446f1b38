"""Choosing how far OASIS may move from the identity, on held-out rows.

Run for long, the updates learn which classes differ and forget which rows are close, so the top
of a ranking first improves and then decays. Where it peaks depends on the data, and on C times
the number of triplets, here called the budget.
"""

import numpy as np

from distml.engine.compute import compute
from distml.engine.gather import gather
from distml.engine.graph import Call
from distml.engine.rows import Rows
from distml.oasis.update import draw_triplets, learn

_BUDGETS = 3.0 ** np.arange(10)
_SAMPLE_ROWS, _SAMPLE_VALUES = 10_000, 2**23
_MOST_QUERIES, _MOST_TRIPLETS = 1000, 30_000
_TOP = 10


def best_budget(rows: Rows, codes: np.ndarray, margin: float, seed: int) -> float:
    """Return the budget with the highest precision at 10, or the least of those that tie."""
    random = np.random.default_rng(seed)
    count = min(len(rows), _SAMPLE_ROWS, _SAMPLE_VALUES // rows.shape[1])
    chosen = random.choice(len(rows), count, replace=False)
    sample, labels = compute([gather(rows, chosen)])[0], codes[chosen]
    n_queries = min(_MOST_QUERIES, -(-count // 5))
    triplets = (
        draw_triplets(labels[n_queries:], min(_MOST_TRIPLETS, 10 * count), random) + n_queries
    )
    budgets = _BUDGETS / (np.mean(np.sum(sample**2, axis=1, dtype=float)) or 1.0)
    if not len(triplets):
        return budgets[0]
    trials = (
        Call(learn, np.eye(rows.shape[1]), sample, triplets, b / len(triplets), margin)
        for b in budgets
    )
    scores = compute([Call(_precision, trial, sample, labels, n_queries) for trial in trials])
    return float(budgets[np.argmax(scores)])


def _precision(
    learned: tuple[np.ndarray, float], sample: np.ndarray, labels: np.ndarray, n_queries: int
) -> float:
    similarities = (sample[:n_queries] @ learned[0].astype(sample.dtype)) @ sample[n_queries:].T
    count = min(_TOP, similarities.shape[1])
    top = n_queries + np.argpartition(similarities, -count, axis=1)[:, -count:]
    return float(np.mean(labels[top] == labels[:n_queries, None]))
