"""A large-margin fit: to the optimum at a given C, or along a path judged on held-out rows."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from distml.core.holdout import held_out_mask
from distml.learners.gaussian.comparison import is_clearly_fewer
from distml.learners.gaussian.margin.averaging import follow_by_averaging
from distml.learners.gaussian.margin.objective import Objective
from distml.learners.gaussian.margin.selection import Candidate, Contest, choose
from distml.learners.gaussian.margin.solvers import Path, Solver, descend, follow
from distml.learners.gaussian.margin.training_set import TrainingSet

logger = logging.getLogger("distml.progress")

# From the largest C down, the model moves ever further from maximum likelihood.
_PATH = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)

_HELD_OUT_SHARE, _MOST_HELD_OUT_ROWS = 0.2, 2**15

# From this many rows, those held out matter too little to repeat the path for.
_MANY_ROWS = 2**18


class Trained(NamedTuple):
    """`matrices` are the large-margin ones plus `blend` times the start, or the baseline alone."""

    matrices: np.ndarray
    C: float
    blend: float
    history: tuple[dict[str, Any], ...] = ()
    n_steps: int = 0


@dataclass(frozen=True)
class Trainer:
    """Fits matrices to a training set. `name` labels its progress and its checkpoints."""

    name: str
    trace_weights: np.ndarray
    solver: Solver
    random: np.random.RandomState

    @property
    def path(self) -> list[float]:
        """The values of C to choose from, in the units of the traces."""
        unit = self.trace_weights.trace() / (len(self.trace_weights) - 1)
        return [float(unit * C) for C in _PATH]

    def at(self, data: TrainingSet, C: float) -> Trained:
        """Minimise the objective."""
        objective = Objective(data.loss(), data.start, self.trace_weights, C)
        end = descend(objective, self.solver, self.name, data.identity)
        return Trained(end.matrices, C, 0.0, end.history, end.n_steps)

    def automatic(self, data: TrainingSet, groups: np.ndarray | None) -> Trained:
        """Go as far along the path as held-out rows advise, and end on all the rows."""
        if (is_held_out := self._held_out(data, groups)) is None:
            return self.baseline(data, self.path[0])
        has_many = len(data.rows) >= _MANY_ROWS
        if has_many:
            training = data.restricted(~is_held_out)
        else:
            training = data.select(np.flatnonzero(~is_held_out)).refitted()
        chosen, trial = self._choose(training, data.select(np.flatnonzero(is_held_out)), has_many)
        if chosen is None:
            return self.baseline(data, self.path[0])
        count = chosen.n_stages
        *earlier, C = self._values(has_many)[:count]
        if has_many:
            so_far = Path(stages=trial.stages[:count], history=trial.history[:count])
            path = self._follow(data.restricted(data.in_loss), [*earlier, C, C], so_far)
            chosen = chosen._replace(n_stages=count + 1)
        else:
            path = self._follow(data, [*earlier, C], Path())
        matrices = chosen.matrices(path.stages, data.start)
        return Trained(matrices, C, chosen.blend, path.history, path.n_steps)

    def baseline(self, data: TrainingSet, C: float) -> Trained:
        """Keep the maximum-likelihood model."""
        return Trained(data.baseline, C, 1.0)

    def _choose(
        self, training: TrainingSet, held_out: TrainingSet, has_many: bool
    ) -> tuple[Candidate | None, Path]:
        logger.info("choosing C on %d held-out rows", len(held_out.rows))
        count_mistakes = partial(held_out.mistakes, trained_on=training)
        to_beat = count_mistakes(Contest.of_one(training.baseline))[0]
        if not is_clearly_fewer(np.zeros_like(to_beat), to_beat):  # even a perfect model would lose
            logger.info("held-out errors: %d by maximum likelihood, too few to beat", to_beat.sum())
            return None, Path()
        path = self._follow(training, self._values(has_many), Path())
        return choose(path.stages, training.start, to_beat, count_mistakes, has_many), path

    def _values(self, has_many: bool) -> list[float]:
        """Beside the hinges of many rows, the traces count for nothing at the largest C."""
        return self.path[3:] if has_many else self.path

    def _held_out(self, data: TrainingSet, groups: np.ndarray | None) -> np.ndarray | None:
        """Hold out whole groups, else whatever can be spared."""
        n_rows = len(data.rows)
        wanted = min(int(_HELD_OUT_SHARE * n_rows), _MOST_HELD_OUT_ROWS)
        for by_group in [False] if groups is None else [True, False]:
            try:
                members = groups if by_group else data.units()
                return held_out_mask(data.codes, members, wanted, self.random)
            except ValueError as error:
                logger.info("choosing C: %s", error)
        return None

    def _follow(self, data: TrainingSet, values: list[float], so_far: Path) -> Path:
        may_average = len(data.rows) >= _MANY_ROWS and self.solver.method == "lbfgs"
        n_shares = data.count_shares() if may_average else 0
        objective = Objective(data.loss(None, n_shares), data.start, self.trace_weights, values[0])
        method = follow_by_averaging if n_shares else follow
        return method(objective, values, so_far, self.solver, self.name, data.identity)
