"""From labelled rows to a metric: on each sample of them, and for each choice of targets."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from distml.data.rows import Rows
from distml.learners.metric.lmnn.hinge import Hinge
from distml.learners.metric.lmnn.objective import Scatter, Whitened
from distml.learners.metric.lmnn.scale import best_scale
from distml.learners.metric.lmnn.solvers import SOLVERS
from distml.learners.metric.lmnn.span import Span
from distml.learners.metric.lmnn.sweep import Sweeper
from distml.learners.metric.lmnn.targets import Labelled, find_targets, groups_for_targets
from distml.learners.metric.lmnn.training import Training, TrainingState, default_tol
from distml.learners.neighbors.voters import wrong_votes
from distml.learners.preprocessing.linear import central_row, project
from distml.optim.growing import FIRST_ROWS, fit_on_sample

logger = logging.getLogger(__name__)

# Held-out rows err least with the fewest impostors that keep the metric from collapsing.
_IMPOSTOR_COUNTS = (20, 40, 80, 160, 320)

_MOST_FIRST_ROWS = 25_000

# A small sample drops directions that a larger one can use, and no gradient leads back from zero.
_SHARE_KEPT = 0.5


class Recipe(NamedTuple):
    """Which triples count, among which rows. None is no limit."""

    impostor_counts: tuple[int | None, ...]
    n_target_updates: int | None
    max_samples: int | str | None

    @classmethod
    def of(
        cls, n_impostors: Any, n_target_updates: Any, max_samples: Any, is_eq_4: bool
    ) -> "Recipe":
        """Settle what "auto" means: the paper's triples, if anything else asks for them.

        The nearest impostors, moving targets and the penalty go together. With its first targets
        kept, a metric does best against a few impostors by collapsing.
        """
        is_paper = is_eq_4 or n_impostors is None or n_target_updates not in ("auto", None)
        counts: tuple[int | None, ...] = (n_impostors,)
        if n_impostors == "auto":
            counts = (None,) if is_paper else _IMPOSTOR_COUNTS
        if n_target_updates == "auto":
            n_target_updates = 0 if is_paper else None
        if max_samples == "auto" and is_paper:
            max_samples = None
        return cls(counts, n_target_updates, max_samples)

    def groups(self, data: Labelled, k: int) -> np.ndarray | None:
        """Return the groups that neighbours must differ in. The paper's triples know of none."""
        is_paper = self.impostor_counts == (None,) and self.n_target_updates is not None
        return None if is_paper else groups_for_targets(data.codes, data.groups, k)


class Fit(NamedTuple):
    """A metric, and how it was reached."""

    components: np.ndarray
    n_impostors: int | None
    objective: float | None
    n_iter: int
    stop_reason: str | None
    history: tuple[dict[str, Any], ...]

    @classmethod
    def of(cls, components: np.ndarray, training: Training, state: TrainingState) -> "Fit":
        figures = (training.objective(state), state.n_steps, state.stop_reason, state.history)
        return cls(components, training.sweeper.n_impostors, *figures)

    def after(self, last: "Fit | None") -> "Fit":
        """Count the steps and the history of the fit that this one went on from."""
        if last is None:
            return self
        return self._replace(n_iter=last.n_iter + self.n_iter, history=last.history + self.history)

    def report_on(self, estimator: Any) -> None:
        estimator.n_impostors_ = self.n_impostors
        estimator.objective_, estimator.n_iter_ = self.objective, self.n_iter
        estimator.stop_reason_, estimator.history_ = self.stop_reason, list(self.history)


def fit_enough_rows(
    fit: Callable[[Labelled, np.ndarray | None], Fit],
    mistakes: Callable[[Labelled, Labelled, np.ndarray], np.ndarray],
    data: Labelled,
    max_samples: int | str | None,
    random: np.random.RandomState,
    n_parameters: int,
) -> Fit:
    """Run `fit(rows, last components)` on samples, while `mistakes(voters, queries, L)` fall."""

    def fit_sample(sample: np.ndarray | None, last: Fit | None) -> Fit:
        if last is not None and last.stop_reason == "callback":
            return last
        return fit(data.select(sample), None if last is None else last.components).after(last)

    def held_out_mistakes(model: Fit, sample: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        return mistakes(data.select(sample), data.select(held_out), model.components)

    # Under a row for each parameter, more rows gain even where few errors cannot show it.
    first_rows = int(np.clip(n_parameters, FIRST_ROWS, _MOST_FIRST_ROWS))
    return fit_on_sample(
        fit_sample, held_out_mistakes, data.codes, data.groups, random, max_samples, first_rows
    )


@dataclass(eq=False)
class Learning:
    """One fit of an `LMNN`, whose other `options` it reads.

    `units` are the start's factors for the columns, if any. Early stopping judges by `held_out`.
    """

    options: Any
    recipe: Recipe
    n_targets: int
    hinge: Hinge
    start: np.ndarray
    units: np.ndarray | None
    random: np.random.RandomState
    warm_start: np.ndarray | None = None
    held_out: Labelled | None = None

    def run(self, data: Labelled) -> Fit:
        return fit_enough_rows(
            self._fit, self._mistakes, data, self.recipe.max_samples, self.random, self.start.size
        )

    def _mistakes(self, voters: Labelled, queries: Labelled, components: np.ndarray) -> np.ndarray:
        return wrong_votes(
            voters.points, voters.codes, queries.points, queries.codes, components, self.n_targets
        )

    def _fit(self, data: Labelled, last: np.ndarray | None) -> Fit:
        k, n_updates, codes = self.n_targets, self.recipe.n_target_updates, data.codes
        groups, points = self.recipe.groups(data, k), data.points.cached()
        targets = self._first_targets(data, groups)
        span = Span.of(points, self.start)
        fixed = None if n_updates is None else targets
        sweeper = Sweeper(span.reduce_rows(points), codes, fixed, k, groups=groups)
        order = self.random.permutation(len(codes)).astype(np.int32)
        optimise = partial(self._optimise, data._replace(rows=points, features=None), span, order)
        if last is None:
            fit = optimise(sweeper, targets, self.warm_start)
        else:
            fit = optimise(sweeper, targets, last, _SHARE_KEPT)
        for _ in range(n_updates or 0):
            if fit.stop_reason == "callback":
                break
            mapped = project(sweeper.rows, span.reduce(fit.components), sweeper.origin, np.float64)
            targets = find_targets(mapped.cached(), codes, k, groups)
            fit = optimise(replace(sweeper, targets=targets), targets, fit.components).after(fit)
        return fit

    def _first_targets(self, data: Labelled, groups: np.ndarray | None) -> Rows:
        if data.targets is not None:
            return Rows.from_array(data.targets)
        rows = data.rows
        if self.units is not None and self.recipe.n_target_updates is None:
            rows = project(rows, self.start, central_row(rows), np.float64).cached()
        elif self.units is not None and data.factors is None:
            logger.warning(
                "column %d (from 0) spreads far more widely than most, and decides the fixed "
                "targets; if the columns have different units, use StandardScaler or --standardize",
                self.units.argmin(),
            )
        return find_targets(rows, data.codes, self.n_targets, groups)

    def _optimise(
        self,
        data: Labelled,
        span: Span,
        order: np.ndarray,
        sweeper: Sweeper,
        targets: Rows,
        last: np.ndarray | None,
        share: float = 1.0,
    ) -> Fit:
        """Begin at the best multiple of the start, or this share of the way on to `last`."""
        options, start, C = self.options, span.reduce(span.start), float(self.options.C)
        scatter = Scatter.of(sweeper.rows, targets, data.wild)
        ordinary = order[~np.isin(order, data.wild)] if 0 < len(data.wild) < len(order) else order
        counts = self.recipe.impostor_counts
        scale, count, pairs_each = best_scale(
            sweeper, start, scatter, C, self.hinge, ordinary, counts
        )
        sweeper = replace(sweeper, n_impostors=count)
        space = Whitened.of(scatter, sweeper, scale * start, options.alpha / scale**2)
        tol = default_tol(sweeper) if options.tol == "auto" else float(options.tol)

        def error_of(reduced: np.ndarray) -> float:
            assert self.held_out is not None
            return float(self._mistakes(data, self.held_out, span.expand(reduced, scale)).mean())

        solving = (SOLVERS[options.solver], tol, options.max_iter, self.held_out and error_of)
        training = Training(sweeper, space, order, C, self.hinge, *solving, data.is_sample)

        def fit_at(state: TrainingState) -> Fit:
            return Fit.of(span.expand(training.components(state), scale), training, state)

        def callback(state: TrainingState) -> Any:
            return options.callback and options.callback(fit_at(state).components, state.n_steps)

        if last is not None:
            last = share * span.reduce(last) + (1 - share) * scale * start
        first = training.first_state(last, pairs_each)
        return fit_at(training.run(first, "LMNN", options, callback))
