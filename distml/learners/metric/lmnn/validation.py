"""What early stopping needs: the error on held-out rows, and targets that leave those out."""

import numpy as np

from distml.data.rows import Rows
from distml.learners.metric.lmnn.sweep import Sweeper
from distml.learners.neighbors.classifier import vote
from distml.learners.preprocessing.linear import project
from distml.search.nearest import search
from distml.search.screen.nearest import NO_ROW


def validation_error(
    sweeper: Sweeper, queries: Rows, labels: np.ndarray, k: int, components: np.ndarray
) -> float:
    """Return the share of queries that the training rows' vote gets wrong under a metric."""
    rows = project(sweeper.rows, components, sweeper.origin)
    found = search(rows, project(queries, components, sweeper.origin), k).to_numpy()
    return float(np.mean(vote(found, sweeper.codes, np.arange(sweeper.codes.max() + 1)) != labels))


def restrict_targets(targets: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Renumber the kept rows' targets, dropping those that are not kept themselves."""
    places = np.full(len(targets) + 1, NO_ROW)  # the extra place is where NO_ROW points
    places[kept] = np.arange(len(kept))
    return places[targets[kept]]
