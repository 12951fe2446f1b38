"""LMNN with one metric for each class."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from distml.core.labels import encode_labels
from distml.core.options import check_number
from distml.core.stored import Stored
from distml.data.inputs import fitting
from distml.data.rows import Rows
from distml.learners.metric.base import LinearMetric
from distml.learners.metric.lmnn.by_class import ClassSweeper, embed_by_class, search_by_class
from distml.learners.metric.lmnn.estimator import LMNN
from distml.learners.metric.lmnn.hinge import Hinge
from distml.learners.metric.lmnn.objective import Whitened, target_scatter
from distml.learners.metric.lmnn.solvers import by_lbfgs
from distml.learners.metric.lmnn.span import Span
from distml.learners.metric.lmnn.training import Training
from distml.learners.neighbors.classifier import Voting
from distml.learners.neighbors.nearest import owned
from distml.learners.preprocessing.linear import central_row, project
from distml.runtime.capacity import require_memory
from distml.search.nearest import HITS_PER_NEIGHBOR, nearest_classmates, require_enough


@dataclass(eq=False, repr=False)
class MultiMetricLMNN(Voting, LinearMetric, BaseEstimator):
    """Classify by nearest neighbours, measuring the distance to each under its class's metric.

    One `LMNN` metric is learned first. In its space, the targets are chosen again and a map B
    for each class is learned, all in one problem: LMNN's objective plus
    `class_alpha sum |B - I|^2`.

    Parameters
    ----------
    n_neighbors : int
        Targets for each row, and neighbours that vote.
    C : float
        Weight of pushing other classes away, against pulling targets in.
    alpha : float
        Pull of the shared metric towards the Euclidean one.
    class_alpha : float
        Pull of each class's metric towards the shared one, which stops overfitting.
    n_components : int or None
        Dimensions of the shared metric's space. None keeps as many as there are columns.
    max_iter : int
        The most solver steps, for each of the two stages.
    tol : float
        Stop the second stage when less than about this share of its objective is left to gain.
    random_state : int, RandomState or None
        Seeds the samples of anchors.

    Attributes
    ----------
    class_components_ : ndarray of shape (n_classes, n_components, n_features)
        The distance from a to a row b of class c is `|class_components_[c] (a - b)|`.
    components_ : ndarray of shape (n_components, n_features)
        The shared metric, which `transform` applies.
    classes_, objective_, n_iter_, stop_reason_, history_
        As for `LMNNClassifier`, of the second stage.
    """

    n_neighbors: int = 3
    _: KW_ONLY
    C: float = 1.0
    alpha: float = 30.0
    class_alpha: float = 30.0
    n_components: int | None = None
    max_iter: int = 3000
    tol: float = 0.01
    random_state: Any = 0

    _stored = Stored(
        "class_components_", "origin_", "objective_", "n_iter_", "stop_reason_", "history_"
    )

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the metrics."""
        check_number("class_alpha", self.class_alpha, zero_allowed=True)
        check_number("tol", self.tol, zero_allowed=True)
        shared = LMNN()
        shared.set_params(
            **{k: v for k, v in self.get_params().items() if k not in ("class_alpha", "tol")}
        )
        with fitting(self, X) as rows:
            self.classes_, self.codes_ = encode_labels(y, len(rows))
            self._require_memory(*rows.shape)
            cached = rows.cached()
            self.components_ = shared.fit(cached, self.classes_[self.codes_]).components_
            self.origin_ = central_row(cached)
            maps = self._learn_maps(
                project(cached, self.components_, self.origin_, np.float64).cached()
            )
            self.class_components_ = maps @ self.components_
            self.rows_ = owned(rows, cached)
        return self

    def _learn_maps(self, points: Rows) -> np.ndarray:
        targets = nearest_classmates(points, self.n_neighbors, self.codes_)
        span = Span.of(points, np.eye(points.shape[1]))
        sweeper = ClassSweeper(span.reduce_rows(points), self.codes_, targets)
        scatters = target_scatter(sweeper, len(self.classes_))
        space = Whitened.of(scatters, sweeper, span.reduce(span.start), self.class_alpha)
        order = check_random_state(self.random_state).permutation(len(points))
        training = Training(
            sweeper, space, order, self.C, Hinge(False), by_lbfgs, self.tol, self.max_iter
        )
        state = training.run(space.start, "MultiMetricLMNN", self)
        self.objective_ = state.best_objective - space.penalty(state.best)
        self.n_iter_, self.stop_reason_ = state.n_steps, state.stop_reason
        self.history_ = list(state.history)
        return span.expand(state.best @ space.whitening, 1.0)

    def _find(self, rows: Rows, queries: Rows | None, k: int) -> Rows:
        if queries is None:
            raise ValueError("distances depend on direction here, so kneighbors needs queries")
        require_enough(k, len(rows))
        points = embed_by_class(rows, self.codes_, self.class_components_, self.origin_)
        index = self._index(points, len(queries), 2 * HITS_PER_NEIGHBOR * k, self.codes_)
        return search_by_class(index, queries, self.class_components_, self.origin_, k)

    def _mapping(self) -> tuple[Any, ...]:
        return (self.class_components_,)

    def _require_memory(self, n_rows: int, n_columns: int) -> None:
        width = self.n_components if isinstance(self.n_components, int) else n_columns
        require_memory(
            f"{len(self.classes_):,} metrics over {width:,} columns",
            "reduce the columns first with PCA (--pca), or lower n_components",
            driver=8 * len(self.classes_) * (28 * min(width, n_rows) ** 2 + 2 * width * n_columns),
        )
