"""The LMNN estimator."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from distml.core.holdout import hold_out
from distml.core.labels import encode_labels
from distml.core.options import check_choice, check_count, check_number
from distml.core.stored import Stored
from distml.data.inputs import fitting, query_rows
from distml.data.rows import Rows
from distml.learners.metric.base import LinearMetric, evening_factors, initial_components
from distml.learners.metric.lmnn.hinge import Hinge
from distml.learners.metric.lmnn.objective import (
    Whitened,
    best_scale,
    exact_objective,
    target_scatter,
)
from distml.learners.metric.lmnn.solvers import SOLVERS
from distml.learners.metric.lmnn.span import Span
from distml.learners.metric.lmnn.sweep import Sweeper
from distml.learners.metric.lmnn.training import Progress, Training, default_tol
from distml.learners.metric.lmnn.validation import restrict_targets, validation_error
from distml.learners.neighbors.margins import choose_targets, resolve_targets
from distml.learners.preprocessing.linear import project
from distml.optim.checkpoint import remembered
from distml.runtime.blas import single_blas_thread
from distml.runtime.capacity import require_memory
from distml.search.nearest import nearest_classmates


@dataclass(eq=False, repr=False)
class LMNN(LinearMetric, BaseEstimator):
    """Learn a linear map L under which each row's targets are nearer than any other class.

    With `D(a, b) = |L (a - b)|^2`, it minimises, over every row i, target j and row l of another
    class, `sum D(i, j) + C sum hinge(1 + D(i, j) - D(i, l)) + alpha |L / s - init|^2`, where
    `s init` is the best multiple of the starting map.

    Parameters
    ----------
    n_neighbors : int
        Targets for each row: its nearest rows of the same class, by Euclidean distance.
    C : float
        Weight of pushing other classes away, against pulling targets in.
    alpha : float
        Pull towards the starting metric, which stops overfitting. 0 is the paper's objective.
    n_components : int or None
        Rows of L. None keeps as many as there are columns.
    n_target_updates : int
        How many times to choose the targets again under the learned metric, and go on.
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
        "auto" is 0.001, but 0.0001 below 100,000 values and 0.01 above 250,000 rows.
    early_stopping : bool
        Hold out rows, and keep the metric that classifies them best.
    validation_fraction : float
        The share of rows that early stopping holds out, up to 10,000.
    warm_start : bool
        Begin at the metric of the last fit. The objective stays the same.
    callback : callable or None
        Called as `callback(components, n_iter)` after each round. Returning True ends the fit.
    random_state : int, RandomState or None
        Seeds the samples of anchors and the held-out rows.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    objective_ : float or None
        `objective(X, y)` of the training rows, with the last targets. None if rows were held out
        or skipped.
    n_iter_ : int
    stop_reason_ : {"converged", "max_iter", "early_stopping", "callback"}
    history_ : list of dict
        For each sweep: the "objective" with its penalty, the "anchors" swept, the "pairs" kept
        and the "steps" before it. With early stopping, the "validation_error" too.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    n_neighbors: int = 3
    _: KW_ONLY
    C: float = 1.0
    alpha: float = 30.0
    n_components: int | None = None
    n_target_updates: int = 0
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

    _stored = Stored("objective_", "n_iter_", "stop_reason_", "history_")

    def fit(self, X: Any, y: Any, *, targets: Any = None, groups: Any = None) -> Self:
        """Learn the metric.

        `targets`, of shape (n_rows, k), replaces the Euclidean targets; -1 stands for none.
        Early stopping keeps the rows of each of `groups` together.
        """
        with fitting(self, X) as rows:
            self._check_options()
            self._require_memory(*rows.shape)
            classes, codes = encode_labels(y, len(rows))
            cached = rows.cached()
            self._learn(cached, classes, codes, targets, groups)
            self._remember(rows, cached, classes, codes)
        return self

    def objective(self, X: Any, y: Any, *, targets: Any = None) -> float:
        """Return the exact pull and push terms over all triples, without the penalty."""
        rows = query_rows(self, X).cached()
        classes, codes = encode_labels(y, len(rows))
        with single_blas_thread():
            targets = resolve_targets(targets, rows, classes, codes, self.n_neighbors)
            return exact_objective(
                Sweeper(rows, codes, targets), self.components_, self.C, self._hinge
            )

    def _remember(self, rows: Rows, cached: Rows, classes: np.ndarray, codes: np.ndarray) -> None:
        """Keep what is needed of the training set: for a metric alone, nothing."""

    @property
    def _hinge(self) -> Hinge:
        return Hinge(squared=self.loss == "squared_hinge")

    def _learn(
        self, rows: Rows, classes: np.ndarray, codes: np.ndarray, targets: Any, groups: Any
    ) -> None:
        random = check_random_state(self.random_state)
        if targets is not None:
            targets = resolve_targets(targets, rows, classes, codes, self.n_neighbors)
        held_out = None
        if self.early_stopping:
            kept, held = hold_out(codes, groups, self.validation_fraction, random)
            held_out = (rows.select(held).cached(), codes[held])
            rows, codes = rows.select(kept).cached(), codes[kept]
            targets = None if targets is None else restrict_targets(targets, kept)
        if targets is None:
            choose = partial(choose_targets, rows, classes, codes, self.n_neighbors)
            targets = remembered("targets", (rows, codes, self.n_neighbors), choose)
        span = Span.of(rows, self._start(rows, codes))
        sweeper = Sweeper(span.reduce_rows(rows), codes, targets)
        error_of = None
        if held_out is not None:
            queries = span.reduce_rows(held_out[0])
            error_of = partial(validation_error, sweeper, queries, held_out[1], self.n_neighbors)
        self._run_passes(sweeper, span, random.permutation(len(rows)), error_of)

    def _start(self, rows: Rows, codes: np.ndarray) -> np.ndarray:
        start = initial_components(self.init, self.n_components, rows, codes)
        is_default = isinstance(self.init, str) and self.init == "auto"
        # The penalty holds L near the start, so there no column may drown the others.
        if is_default and self.alpha and len(start) == rows.shape[1] <= len(rows):
            return start * evening_factors(rows)
        return start

    def _run_passes(self, sweeper: Sweeper, span: Span, order: np.ndarray, error_of: Any) -> None:
        last = self._last_components(span.start.shape)
        previous = None if last is None else span.reduce(last)
        n_iter = 0
        history: list[dict[str, Any]] = []
        for updates_left in range(self.n_target_updates, -1, -1):
            state = self._optimise(sweeper, span, order, error_of, previous)
            n_iter, history = n_iter + state.n_steps, [*history, *state.history]
            if not updates_left or state.stop_reason == "callback":
                break
            previous = span.reduce(self.components_)
            points = project(sweeper.rows, previous, sweeper.origin).cached()
            targets = nearest_classmates(points, self.n_neighbors, sweeper.codes)
            sweeper = Sweeper(sweeper.rows, sweeper.codes, targets)
        self.n_iter_, self.stop_reason_, self.history_ = n_iter, state.stop_reason, history

    def _optimise(
        self,
        sweeper: Sweeper,
        span: Span,
        order: np.ndarray,
        error_of: Any,
        previous: np.ndarray | None,
    ) -> Progress:
        start, scatter = span.reduce(span.start), target_scatter(sweeper)
        scale = best_scale(sweeper, start, scatter, self.C, self._hinge, order)
        space = Whitened.of(scatter, sweeper, scale * start, self.alpha / scale**2)
        solver = SOLVERS[self.solver]
        tol = default_tol(sweeper.rows.shape) if self.tol == "auto" else float(self.tol)
        training = Training(
            sweeper, space, order, self.C, self._hinge, solver, tol, self.max_iter, error_of
        )

        def components(state: Progress) -> np.ndarray:
            chosen = state.best if state.validated is None else state.validated
            return span.expand(chosen @ space.whitening, scale)

        first = space.start if previous is None else previous @ space.inverse
        state = training.run(
            first,
            "LMNN",
            self,
            lambda state: self.callback and self.callback(components(state), state.n_steps),
        )
        is_exact = (
            error_of is None and state.n_anchors == len(order) and state.best_objective < np.inf
        )
        self.components_ = components(state)
        self.objective_ = state.best_objective - space.penalty(state.best) if is_exact else None
        return state

    def _check_options(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_count("max_iter", self.max_iter, minimum=0)
        check_count("n_components", self.n_components, also=[None])
        check_count("n_target_updates", self.n_target_updates, minimum=0)
        check_number("C", self.C)
        check_number("alpha", self.alpha, zero_allowed=True)
        check_number("tol", self.tol, zero_allowed=True, also=["auto"])
        check_number("validation_fraction", self.validation_fraction)
        check_choice("loss", self.loss, ("hinge", "squared_hinge"))
        check_choice("solver", self.solver, SOLVERS)
        if self.validation_fraction >= 1:
            raise ValueError(f"validation_fraction must be below 1, not {self.validation_fraction}")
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
