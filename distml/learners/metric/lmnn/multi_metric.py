"""LMNN with one metric for each class."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from distml.core.labels import encode_labels
from distml.core.options import check_count, check_number
from distml.core.stored import Stored
from distml.data.inputs import fitting
from distml.data.owned import owned
from distml.data.rows import Rows
from distml.data.table import Table
from distml.learners.metric.base import LinearMetric
from distml.learners.metric.lmnn.by_class import ClassMetrics
from distml.learners.metric.lmnn.estimator import EARLIER, LMNN
from distml.learners.metric.lmnn.hinge import Hinge
from distml.learners.metric.lmnn.learning import Fit, Recipe, fit_enough_rows
from distml.learners.metric.lmnn.objective import Scatter, Whitened
from distml.learners.metric.lmnn.solvers import by_lbfgs
from distml.learners.metric.lmnn.span import Span
from distml.learners.metric.lmnn.sweep import Sweeper
from distml.learners.metric.lmnn.targets import Labelled, find_targets, target_count
from distml.learners.metric.lmnn.training import Training, default_tol
from distml.learners.neighbors.classifier import Voting
from distml.learners.neighbors.voters import elected
from distml.learners.preprocessing.linear import central_row, project
from distml.learners.preprocessing.pca import principal_axes
from distml.runtime.capacity import require_memory
from distml.search.index import Index, index_for
from distml.search.nearest import HITS_PER_NEIGHBOR, require_enough
from distml.search.searcher import NEIGHBOR

_OWN_OPTIONS = ("class_alpha", "class_rank", "tol")

# Past this many parameters, the maps leave out the axes that hold the last of the variance.
_MOST_PARAMETERS, _KEPT_VARIANCE = 2**20, 0.9

_LEAF_QUERIES = 512


@dataclass(eq=False, repr=False)
class MultiMetricLMNN(Voting, LinearMetric, BaseEstimator):
    """Classify by nearest neighbours, measuring the distance to each under its class's metric.

    One `LMNN` metric is learned first. In its space, the targets are chosen again and a map B
    for each class is learned, all in one problem: LMNN's objective plus
    `class_alpha sum |B - I|^2`.

    Parameters
    ----------
    n_neighbors : int or "auto"
        Targets for each row, and neighbours that vote. "auto" is 3 targets, and the vote that
        errs least on the training rows.
    C : float
        Weight of pushing other classes away, against pulling targets in.
    alpha : float
        Pull of the shared metric towards the Euclidean one.
    class_alpha : float
        Pull of each class's metric towards the shared one, which stops overfitting.
    n_components : int or None
        Dimensions of the shared metric's space. None keeps as many as there are columns.
    class_rank : int, None or "auto"
        How many principal axes of that space the classes' metrics use. None is all. So is "auto"
        up to a million parameters, and past that it keeps at least 90% of the variance.
    n_impostors : int, None or "auto"
        How many of each row's nearest rows of other classes can be impostors. None is all of
        them, with fixed targets, and "auto" is as for `LMNN`.
    max_samples : int, None or "auto"
        About how many rows to learn from. None is all, and "auto" grows a sample until held-out
        rows stop gaining.
    max_iter : int
        The most solver steps, for each of the two stages.
    tol : float or "auto"
        Stop the second stage when less than about this share of its objective is left to gain.
        "auto" is 0.05, or with all impostors 0.01.
    random_state : int, RandomState or None
        Seeds the samples.

    Attributes
    ----------
    class_components_ : ndarray of shape (n_classes, class_rank, n_features)
        The distance from a to a row b of class c is `|class_components_[c] (a - b)|`.
    components_ : ndarray of shape (n_components, n_features)
        The shared metric, which `transform` applies.
    classes_, n_neighbors_, n_impostors_, set_aside_, objective_, n_iter_, stop_reason_, history_
        As for `LMNNClassifier`, of the second stage.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    n_neighbors: int | str = 3
    _: KW_ONLY
    C: float = 1.0
    alpha: float = 30.0
    class_alpha: float = 30.0
    n_components: int | None = None
    class_rank: int | str | None = "auto"
    n_impostors: int | str | None = "auto"
    max_samples: int | str | None = "auto"
    max_iter: int = 3000
    tol: float | str = "auto"
    random_state: Any = 0

    _calibrates_any_size = True

    _stored = Stored(
        "class_components_",
        "origin_",
        "objective_",
        "n_iter_",
        "stop_reason_",
        "history_",
        "set_aside_",
        "n_impostors_",
        earlier=EARLIER | {"class_rank": None},
    )

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Learn the metrics. `groups` are as for `LMNN`."""
        self._check_options()
        shared = self._shared()
        with fitting(self, X) as rows:
            self.classes_, self.codes_ = encode_labels(y, len(rows))
            shared._require_memory(*rows.shape)
            data = shared._labelled(rows.cached(), self.classes_, self.codes_, groups)
            kept, self.set_aside_ = data.screened(type(self).__name__, shared._is_eq_4(data))
            fit = shared._learn(kept)
            self.components_, self.origin_ = fit.components, central_row(data.rows)
            recipe = shared._recipe(data)._replace(impostor_counts=(fit.n_impostors,))
            self._learn_classes(kept, recipe)
            self.rows_ = owned(rows, data.rows)
            self._choose_voters(data.rows, data.groups)
        return self

    def _shared(self) -> LMNN:
        return LMNN(**{k: v for k, v in self.get_params().items() if k not in _OWN_OPTIONS})

    def _check_options(self) -> None:
        self._shared()._check_options()
        check_number("class_alpha", self.class_alpha, zero_allowed=True)
        check_count("class_rank", self.class_rank, also=["auto", None])
        check_number("tol", self.tol, zero_allowed=True, also=["auto"])

    def _learn_classes(self, data: Labelled, recipe: Recipe) -> None:
        common = self._leading_axes(data.without_wild().rows)
        self._require_memory(len(data.codes), *common.shape)
        features = partial(project, components=common, origin=self.origin_, dtype=np.float64)
        random = check_random_state(self.random_state)
        fit_maps = partial(self._fit_maps, recipe, random)
        data = data._replace(features=features)
        size = len(self.classes_) * len(common) ** 2
        fit = fit_enough_rows(fit_maps, self._mistakes, data, recipe.max_samples, random, size)
        self.class_components_ = fit.components @ common
        fit.report_on(self)

    def _leading_axes(self, rows: Rows) -> np.ndarray:
        """Return the map to as much of the shared metric's space as the classes' maps act on."""
        width, n_classes, rank = len(self.components_), len(self.classes_), self.class_rank
        most = int((_MOST_PARAMETERS / n_classes) ** 0.5) if isinstance(rank, str) else rank
        if most is None or most >= width:
            return self.components_
        points = project(rows, self.components_, self.origin_, np.float64)
        _, variances, axes = principal_axes(points)[:3]
        if rank == "auto":
            shares = np.cumsum(variances) / (variances.sum() or 1.0)
            most = max(most, 1 + int(np.searchsorted(shares, _KEPT_VARIANCE)))
        return axes[:most] @ self.components_

    def _fit_maps(
        self, recipe: Recipe, random: np.random.RandomState, data: Labelled, last: Any
    ) -> Fit:
        k, n_classes, codes = target_count(self.n_neighbors), len(self.classes_), data.codes
        span = Span.of(points := data.points.cached(), np.eye(points.shape[1]))
        points, groups = span.reduce_rows(points), recipe.groups(data, k)
        targets = find_targets(points, codes, k, groups)
        fixed = None if recipe.n_target_updates is None else targets
        sweeper = Sweeper(points, codes, fixed, k, recipe.impostor_counts[0], groups)
        whole = Scatter.of(points, targets, data.wild)
        scatter = Scatter(whole.ordinary / n_classes, whole.n_targets // n_classes, whole.wild)
        start = np.tile(span.reduce(span.start), (n_classes, 1, 1))
        space = Whitened.of(scatter, sweeper, start, self.class_alpha)
        tol = max(default_tol(sweeper), 0.01) if self.tol == "auto" else float(self.tol)
        solving = (float(self.C), Hinge(False), by_lbfgs, tol, self.max_iter, None, data.is_sample)
        training = Training(sweeper, space, random.permutation(len(points)), *solving)
        first = training.first_state(None if last is None else span.reduce(last))
        state = training.run(first, "MultiMetricLMNN", self)
        return Fit.of(span.expand(training.components(state), 1.0), training, state)

    def _mistakes(self, voters: Labelled, queries: Labelled, maps: np.ndarray) -> np.ndarray:
        metrics, k = ClassMetrics(maps, np.zeros(maps.shape[2])), target_count(self.n_neighbors)
        points = metrics.embed(voters.points, voters.codes).cached()
        index = index_for(points, voters.codes, len(queries.codes), 2 * HITS_PER_NEIGHBOR * k)
        found = _search_by_class(index, Table(queries.points), metrics, k).to_numpy()
        return elected(found, voters.codes) != queries.codes

    def _find(self, rows: Rows, queries: Rows | None, k: int) -> Rows:
        if queries is None:
            raise ValueError("distances depend on direction here, so kneighbors needs queries")
        require_enough(k, len(rows))
        metrics = ClassMetrics(self.class_components_, self.origin_)
        points = metrics.embed(rows, self.codes_)
        index = self._index(points, len(queries), 2 * HITS_PER_NEIGHBOR * k, self.codes_)
        return _search_by_class(index, Table(queries), metrics, k)

    def _find_apart(self, rows: Rows, probes: np.ndarray, groups: Any, k: int) -> Rows:
        metrics = ClassMetrics(self.class_components_, self.origin_)
        points = metrics.embed(rows, self.codes_)
        index = index_for(points, self.codes_, len(probes), HITS_PER_NEIGHBOR * k, groups=groups)
        queries = Table(rows.select(probes), probes if groups is None else groups[probes])
        return _search_by_class(index, queries, metrics, k)

    def _check_new_class(self, name: Any) -> None:
        raise ValueError(
            f"the new class {name!r} has no metric of its own; fit again with its rows"
        )

    def _count_parameters(self) -> int:
        return self.class_components_.size

    def _mapping(self) -> tuple[Any, ...]:
        return (self.class_components_,)

    def _require_memory(self, n_rows: int, rank: int, n_columns: int) -> None:
        require_memory(
            f"{len(self.classes_):,} metrics over {rank:,} columns",
            "reduce the columns first with PCA (--pca), or lower class_rank",
            driver=8 * len(self.classes_) * (28 * min(rank, n_rows) ** 2 + 2 * rank * n_columns),
        )


def _search_by_class(index: Index, queries: Table, metrics: ClassMetrics, k: int) -> Rows:
    """Lazily find each query's k nearest rows. A second column has the groups to leave out."""
    return queries.map(
        _nearest, index, metrics, k, tail=(k,), dtype=NEIGHBOR, leaf_rows=_LEAF_QUERIES
    )


def _nearest(block: np.ndarray, *arguments: Any) -> np.ndarray:
    *groups, searcher, metrics, k = arguments
    return metrics.nearest(searcher, block, k, *groups)
