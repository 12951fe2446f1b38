"""From a metric learner to the maps of a GASVM's kernels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from distml.core.sampling import stratified_sample
from distml.data.distinct import Distinct
from distml.data.rows import Rows
from distml.data.wild import screened
from distml.learners.metric.base import Embedding
from distml.optim.rounds import RoundState, run_rounds
from distml.runtime.capacity import require_memory
from distml.runtime.jobs import jobs_per_round, side_by_side

# A sample of up to so many values is brought to the driver, as any default one is.
_MOST_FETCHED_VALUES = 2**24

# A map of unscaled rows (one factor a column, or a matrix), and its learner's `history_`.
Learned = tuple[np.ndarray, list[Any]]


def not_a_linear_metric(learner: Any) -> ValueError:
    """Return the error for something that cannot serve as a GASVM's `metric_learner`."""
    return ValueError(
        f"metric_learner must learn a linear map (components_), as MEGM, LMNN and MultiMetricLMNN "
        f"do, but {learner!r} does not; another transformer can go before the SVM in a Pipeline"
    )


def groups_of(groups: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    """Return the groups of some rows, if there are groups."""
    return None if groups is None else groups[rows]


def metric_sample(
    data: Distinct, among: np.ndarray, size: int | None, seed: int
) -> tuple[Rows, np.ndarray, np.ndarray | None]:
    """Draw about `size` of some rows to learn a metric from, with their codes and groups."""
    picked = among[stratified_sample(data.codes[among], size, np.random.RandomState(seed))]
    if len(picked) * data.rows.shape[1] <= _MOST_FETCHED_VALUES:
        rows = Rows.from_array(data.rows.take(picked))
    else:
        rows = data.rows.select(picked := np.sort(picked)).cached()
    return rows, data.codes[picked], groups_of(data.groups, picked)


class Recipe(NamedTuple):
    """Multiply the columns by `factors`, then apply a metric learner unless it is None."""

    scaling: str
    factors: np.ndarray
    learner: Any = None

    def with_options(self, options: dict[str, Any]) -> "Recipe":
        return self._replace(learner=clone(self.learner).set_params(**options))

    def learn(
        self, rows: np.ndarray | Rows, labels: np.ndarray, groups: np.ndarray | None
    ) -> Learned:
        """Fit a copy of the learner on these rows."""
        if self.learner is None:
            return self.factors, []
        if isinstance(rows, Rows):
            scaled = rows.map(
                np.multiply, self.factors, tail=rows.shape[1:], dtype=np.float64, rowwise=True
            )
            X = scaled.cached() if isinstance(self.learner, Embedding) else scaled.to_numpy()
        else:
            X = rows * self.factors
        takes_groups = groups is not None and has_fit_parameter(self.learner, "groups")
        with screened():
            learner = clone(self.learner).fit(
                X, labels, **{"groups": groups} if takes_groups else {}
            )
        if not hasattr(learner, "components_"):
            raise not_a_linear_metric(learner)
        return learner.components_ * self.factors, getattr(learner, "history_", [])


@dataclass(frozen=True, kw_only=True)
class _State(RoundState):
    maps: tuple[Learned, ...] = ()


def class_maps(recipe: Recipe, data: Distinct, max_rows: int | None, seed: int) -> list[Learned]:
    """Learn a map for each class against the rest, each in a task of its own."""
    rows, codes, groups = data.rows, data.codes, data.groups
    n_classes, n_rows = len(data.classes), min(len(rows), max_rows or len(rows))
    require_memory(
        f"learning one class's metric from {n_rows:,} rows of {rows.shape[1]:,} columns",
        "lower max_metric_rows",
        driver=0,
        task=16 * n_rows * rows.shape[1],
    )

    def job(code: int) -> tuple[Any, ...]:
        sides, random = (codes == code).astype(np.int32), np.random.RandomState(seed)
        # A rare class would get too few rows if it only had its share.
        sample = data.order[stratified_sample(sides[data.order], max_rows, random, n_rows // 8)]
        listed, places = np.unique(sample, return_inverse=True)
        return recipe, rows.select(listed), places, sides[sample], groups_of(groups, sample)

    def advance(state: _State) -> _State:
        batch = range(len(state.maps), n_classes)[: jobs_per_round()]
        maps = (*state.maps, *side_by_side(_learned_in_order, map(job, batch)))
        n_left = n_classes - len(maps)
        history = (*state.history, {"classes left": n_left})
        return _State(maps=maps, history=history, stop_reason=None if n_left else "converged")

    identity = (recipe, rows, codes, groups, max_rows, seed)
    return list(run_rounds(advance, _State(), name="GASVM-metrics", identity=identity).maps)


def _learned_in_order(recipe: Recipe, rows: np.ndarray, order: np.ndarray, *labels: Any) -> Learned:
    return recipe.learn(rows[order], *labels)
