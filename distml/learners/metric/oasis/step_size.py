"""Choosing how far OASIS may move from the identity, on held-out rows.

Run for long, the updates learn which classes differ and forget which rows are close, so the top
of a ranking first improves and then decays. Where it peaks depends on the data, and on C times
the number of triplets, here called the budget.
"""

import numpy as np
from sklearn.utils import gen_batches

from distml.core.span import in_span
from distml.data.rows import Rows
from distml.learners.metric.oasis.triplets import Triplets
from distml.learners.metric.oasis.update import learn
from distml.runtime.jobs import side_by_side

_BUDGETS = 3.0 ** np.arange(10)
_SAMPLE_ROWS, _SAMPLE_VALUES = 10_000, 2**23
_MOST_QUERIES, _MOST_TRIPLETS = 1000, 30_000
_TOP = 10
_STRIP_QUERIES = 32  # whose similarities stay in the cache


def best_budget(rows: Rows, codes: np.ndarray, margin: float, seed: int) -> float:
    """Return the budget with the highest precision at 10, or the least of those that tie."""
    random = np.random.default_rng(seed)
    count = min(len(rows), _SAMPLE_ROWS, _SAMPLE_VALUES // rows.shape[1])
    chosen = random.choice(len(rows), count, replace=False)
    sample, labels = rows.take(chosen), codes[chosen]
    n_queries = min(_MOST_QUERIES, -(-count // 5))
    triplets = n_queries + Triplets(labels[n_queries:]).draw(
        min(_MOST_TRIPLETS, 10 * count), random
    )
    budgets = _BUDGETS / (np.mean(np.sum(sample**2, axis=1, dtype=float)) or 1.0)
    if not len(triplets):
        return budgets[0]
    if count < sample.shape[1]:  # updates stay in the rows' span, which has fewer dimensions
        sample = in_span(sample)
    trial = (sample, labels, n_queries, triplets, margin)
    scores = side_by_side(_precision, [(*trial, budget / len(triplets)) for budget in budgets])
    return float(budgets[np.argmax(scores)])


def _precision(
    sample: np.ndarray,
    labels: np.ndarray,
    n_queries: int,
    triplets: np.ndarray,
    margin: float,
    C: float,
) -> float:
    """Learn, and return the share of classmates among the rows most similar to the first few."""
    matrix = learn(np.eye(sample.shape[1]), sample, triplets, C, margin)[0].astype(sample.dtype)
    images, others = sample[:n_queries] @ matrix, sample[n_queries:].T
    shares = [
        _classmate_shares(images[strip] @ others, labels[strip], labels[n_queries:])
        for strip in gen_batches(n_queries, _STRIP_QUERIES)
    ]
    return float(np.concatenate(shares).mean())


def _classmate_shares(similarities: np.ndarray, own: np.ndarray, labels: np.ndarray) -> np.ndarray:
    place = -min(_TOP, similarities.shape[1])
    is_top = similarities >= np.partition(similarities, place, axis=1)[:, place, None]
    queries, found = np.divmod(np.flatnonzero(is_top), is_top.shape[1])
    return np.bincount(queries, own[queries] == labels[found]) / np.bincount(queries)
