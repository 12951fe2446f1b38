"""The LMNN estimator."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from distml.core.holdout import hold_out
from distml.core.labels import encode_groups, encode_labels
from distml.core.options import check_choice, check_count, check_number
from distml.core.stored import Stored
from distml.data.copies import groups_or_copies
from distml.data.inputs import fitting, query_rows
from distml.data.rows import Rows
from distml.learners.metric.base import LinearMetric, evening_factors, initial_components
from distml.learners.metric.lmnn.hinge import Hinge
from distml.learners.metric.lmnn.learning import Fit, Learning, Recipe
from distml.learners.metric.lmnn.objective import exact_objective
from distml.learners.metric.lmnn.solvers import SOLVERS
from distml.learners.metric.lmnn.sweep import Sweeper
from distml.learners.metric.lmnn.targets import Labelled, target_count
from distml.learners.neighbors.margins import check_class_sizes, resolve_targets
from distml.optim.growing import check_max_samples
from distml.runtime.blas import single_blas_thread
from distml.runtime.capacity import require_memory

# What the options and attributes that older model files lack were then.
EARLIER = {"n_impostors": None, "max_samples": None, "n_impostors_": None, "set_aside_": ()}


@dataclass(eq=False, repr=False)
class LMNN(LinearMetric, BaseEstimator):
    """Large-margin nearest neighbours: learn a distance for k-nearest-neighbour classification.

    It finds a linear map L after which each row's targets, its nearest rows of the same class, are
    nearer than any row of another class. A row that breaks this is an impostor.

    With `D(a, b) = |L (a - b)|^2`, it minimises, over each row i, target j and impostor l,
    `sum D(i, j) + C sum hinge(1 + D(i, j) - D(i, l)) + alpha |L / s - init|^2`, where `s init` is
    the best multiple of the starting map.

    By default the targets and impostors are the nearest rows under L itself, in a sample of the
    rows. `alpha=0`, `n_impostors=None`, a count of `n_target_updates` or `fit(targets=...)` each
    make the other "auto" options mean the paper's: fixed targets, all impostors and all rows.

    Parameters
    ----------
    n_neighbors : int or "auto"
        Targets for each row: its nearest rows of the same class. "auto" is 3.
    C : float
        Weight of pushing other classes away, against pulling targets in.
    alpha : float
        Penalty for leaving the starting metric, against overfitting. 0 is the paper's objective.
    n_components : int or None
        The dimension of the transformed rows. None keeps as many as there are columns.
    n_impostors : int, None or "auto"
        How many of each row's nearest rows of other classes can be impostors. None is all of them.
        "auto" is 20, doubled up to 320 while so few would let the metric collapse.
    n_target_updates : int, None or "auto"
        How many times to converge, and then choose the targets again under the learned metric.
        None and "auto" choose them in every round.
    max_samples : int, None or "auto"
        About how many rows to learn from. None is all, and "auto" grows a sample until held-out
        rows stop gaining.
    loss : {"hinge", "squared_hinge"}
        The cost of a violated margin.
    solver : {"lbfgs", "subgradient"}
        L-BFGS on L, or the paper's much slower projected subgradient steps on L'L.
    init : {"auto", "identity", "pca", "lda"} or ndarray of shape (n_components, n_features)
        The starting map. "auto" is the identity, or with fewer components the principal axes.
        If a column spreads over 30 times as widely as most, that identity shrinks the wide ones.
    max_iter : int
        The most solver steps.
    tol : float or "auto"
        Stop when an exact sweep leaves less than about this share of the objective to gain.
        "auto" is 0.05. For the paper's triples it is 0.001, but 0.0001 below 100,000 values and
        0.01 above 250,000 rows.
    early_stopping : bool
        Hold out rows, and keep the metric that classifies them best.
    validation_fraction : float
        The share of rows that early stopping holds out, up to 10,000.
    warm_start : bool
        Begin at the metric of the last fit. The objective stays the same.
    callback : callable or None
        Called as `callback(components, n_iter)` after each round. Returning True ends the fit.
    random_state : int, RandomState or None
        Seeds the samples and the held-out rows.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    objective_ : float or None
        The pull and push terms that were minimised. With all impostors, that is `objective(X, y)`
        for the last targets. None if rows were held out or not sampled.
    n_impostors_ : int or None
    set_aside_ : ndarray of int
        The rows that were not learned from, as they hold wild values.
    n_iter_ : int
    stop_reason_ : {"converged", "max_iter", "early_stopping", "callback"}
    history_ : list of dict
        For each sweep: the "objective" with its penalty, the "anchors" swept, the "pairs" kept
        and the "steps" before it. A sweep of one pair in several has that number of "folds", and
        early stopping adds the "validation_error".
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    n_neighbors: int | str = 3
    _: KW_ONLY
    C: float = 1.0
    alpha: float = 30.0
    n_components: int | None = None
    n_impostors: int | str | None = "auto"
    n_target_updates: int | str | None = "auto"
    max_samples: int | str | None = "auto"
    loss: str = "hinge"
    solver: str = "lbfgs"
    init: Any = "auto"
    max_iter: int = 3000
    tol: float | str = "auto"
    early_stopping: bool = False
    validation_fraction: float = 0.2
    warm_start: bool = False
    callback: Callable[[np.ndarray, int], Any] | None = None
    random_state: Any = 0

    _stored = Stored(
        "objective_",
        "n_iter_",
        "stop_reason_",
        "history_",
        "n_impostors_",
        "set_aside_",
        earlier=EARLIER,
    )

    def fit(self, X: Any, y: Any, *, targets: Any = None, groups: Any = None) -> Self:
        """Learn the metric.

        `targets`, of shape (n_rows, k), replaces the nearest classmates; -1 stands for none.
        `groups` names the rows that are near copies, such as those of one recording. The nearest
        rows then come from other groups, and rows are held out by whole groups.
        """
        with fitting(self, X) as rows:
            self._check_options()
            self._check_width()
            self._require_memory(*rows.shape)
            classes, codes = encode_labels(y, len(rows), any_number=True)
            data = self._labelled(rows.cached(), classes, codes, groups, targets)
            kept, self.set_aside_ = data.screened(type(self).__name__, self._is_eq_4(data))
            fit = self._learn(kept)
            self.components_ = fit.components
            fit.report_on(self)
            self._remember(rows, classes, data, kept.wild)
        return self

    def objective(self, X: Any, y: Any, *, targets: Any = None) -> float:
        """Return eq. 4: pull and push over all triples, by default with Euclidean targets."""
        rows = query_rows(self, X).cached()
        classes, codes = encode_labels(y, len(rows), any_number=True)
        with single_blas_thread():
            targets = resolve_targets(targets, rows, classes, codes, self._n_targets)
            sweeper = Sweeper(rows, codes, Rows.from_array(targets))
            return exact_objective(sweeper, self.components_, self.C, self._hinge)

    def _remember(self, rows: Rows, classes: np.ndarray, data: Labelled, wild: np.ndarray) -> None:
        """Keep what is needed of the training set: for a metric alone, nothing."""

    @property
    def _hinge(self) -> Hinge:
        return Hinge(squared=self.loss == "squared_hinge")

    @property
    def _n_targets(self) -> int:
        return target_count(self.n_neighbors)

    def _is_eq_4(self, data: Labelled) -> bool:
        """Whether the user has asked for one exact problem, from which no row may go missing."""
        return not self.alpha or data.targets is not None

    def _recipe(self, data: Labelled) -> Recipe:
        options = (self.n_impostors, self.n_target_updates, self.max_samples)
        return Recipe.of(*options, self._is_eq_4(data))

    def _labelled(
        self, rows: Rows, classes: np.ndarray, codes: np.ndarray, groups: Any, targets: Any = None
    ) -> Labelled:
        if targets is None:
            check_class_sizes(classes, codes, self._n_targets)
        elif self.max_samples not in ("auto", None):
            raise ValueError(f"targets name all the rows, so not max_samples={self.max_samples}")
        elif self.n_target_updates is None:
            raise ValueError("n_target_updates=None would replace the targets before their use")
        else:
            targets = resolve_targets(targets, rows, classes, codes, self._n_targets)
        groups = groups_or_copies(encode_groups(groups, len(rows)), rows, codes)
        return Labelled(rows, codes, groups, targets)

    def _learn(self, data: Labelled) -> Fit:
        random, recipe, held_out = check_random_state(self.random_state), self._recipe(data), None
        if self.early_stopping:
            kept, held = hold_out(data.codes, data.groups, self.validation_fraction, random)
            data, held_out = data.select(kept), data.select(held)
        start, units = self._start(data.without_wild())
        last = self._last_components(start.shape)
        settings = (recipe, self._n_targets, self._hinge, start, units, random, last, held_out)
        return Learning(self, *settings).run(data)

    def _start(self, data: Labelled) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the starting map, and its factors for the columns if their units differ."""
        points = data.points
        start = initial_components(self.init, self.n_components, points, data.codes)
        # The penalty holds L near the start, so there no column may drown the others.
        is_default = isinstance(self.init, str) and self.init == "auto"
        if is_default and self.alpha and len(start) == points.shape[1] <= len(points):
            factors = evening_factors(points) if data.factors is None else data.factors
            return start * factors, factors if (factors != 1).any() else None
        return start, None

    def _check_options(self) -> None:
        check_count("n_neighbors", self.n_neighbors, also=["auto"])
        check_count("max_iter", self.max_iter, minimum=0)
        check_count("n_components", self.n_components, also=[None])
        check_count("n_target_updates", self.n_target_updates, minimum=0, also=["auto", None])
        check_count("n_impostors", self.n_impostors, also=["auto", None])
        check_max_samples(self.max_samples)
        check_number("C", self.C)
        check_number("alpha", self.alpha, zero_allowed=True)
        check_number("tol", self.tol, zero_allowed=True, also=["auto"])
        check_number("validation_fraction", self.validation_fraction)
        check_choice("loss", self.loss, ("hinge", "squared_hinge"))
        check_choice("solver", self.solver, SOLVERS)
        if self.validation_fraction >= 1:
            raise ValueError(f"validation_fraction must be below 1, not {self.validation_fraction}")

    def _check_width(self) -> None:
        if self.solver == "subgradient" and self.n_components not in (None, self.n_features_in_):
            raise ValueError(
                f"solver='subgradient' learns a full metric, so n_components must be None "
                f"or n_features={self.n_features_in_}, not {self.n_components}"
            )

    def _require_memory(self, n_rows: int, n_columns: int) -> None:
        n_outputs, n_solved = min(self.n_components or n_columns, n_columns), min(n_rows, n_columns)
        solver_values = 4 * n_solved**2 + 20 * min(n_outputs, n_solved) * n_solved
        require_memory(
            f"a metric over {n_columns:,} columns",
            "reduce them first with PCA (--pca), or lower n_components",
            driver=8 * (3 * n_outputs * n_columns + solver_values),
            task=16 * n_solved**2,
        )
