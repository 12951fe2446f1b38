"""From a metric learner to the maps of a GASVM's kernels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from distml.core.sampling import stratified_sample
from distml.data.rows import Rows
from distml.data.wild import screened
from distml.learners.metric.base import Embedding
from distml.optim.rounds import RoundState, run_rounds
from distml.runtime.capacity import require_memory
from distml.runtime.jobs import jobs_per_round, side_by_side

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


class Recipe(NamedTuple):
    """Multiply the columns by `factors`, then apply a metric learner unless it is None."""

    scaling: str
    factors: np.ndarray
    learner: Any = None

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


def class_maps(
    recipe: Recipe,
    rows: Rows,
    codes: np.ndarray,
    groups: np.ndarray | None,
    max_rows: int | None,
    seed: int,
) -> list[Learned]:
    """Learn a map for each class against the rest, each in a task of its own."""
    n_classes = int(codes.max()) + 1
    n_rows = min(len(rows), max_rows or len(rows))
    require_memory(
        f"learning one class's metric from {n_rows:,} rows of {rows.shape[1]:,} columns",
        "lower max_metric_rows",
        driver=0,
        task=16 * n_rows * rows.shape[1],
    )

    def job(code: int) -> tuple[Rows, np.ndarray, np.ndarray | None]:
        sides = (codes == code).astype(np.int32)
        # A rare class would get too few rows if it only had its share.
        sample = stratified_sample(sides, max_rows, np.random.RandomState(seed), n_rows // 8)
        return rows.select(sample), sides[sample], groups_of(groups, sample)

    def advance(state: _State) -> _State:
        batch = range(len(state.maps), n_classes)[: jobs_per_round()]
        maps = (*state.maps, *side_by_side(recipe.learn, map(job, batch)))
        n_left = n_classes - len(maps)
        history = (*state.history, {"classes left": n_left})
        return _State(maps=maps, history=history, stop_reason=None if n_left else "converged")

    identity = (recipe, rows, codes, groups, max_rows, seed)
    return list(run_rounds(advance, _State(), name="GASVM-metrics", identity=identity).maps)
