"""A large-margin fit: to the optimum at a given C, or along a path judged on held-out rows."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from distml.core.calibration import matched_sharpness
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

# Among so many hinges Newton's step overshoots, as rivals move too, and a pass would be lost on it.
_SHORT_STEP = 0.3

_CALIBRATION_STAGES, _CALIBRATION_SCORES, _FEWEST_CALIBRATION_ROWS = 4, 2**17, 2000


class Trained(NamedTuple):
    """`matrices` are the large-margin ones plus `blend` times the start, or the baseline alone."""

    matrices: np.ndarray
    C: float
    blend: float
    sharpness: float
    history: tuple[dict[str, Any], ...] = ()
    n_steps: int = 0


@dataclass(frozen=True)
class Trainer:
    """Fits matrices to a training set. `name` labels its progress and its checkpoints.

    `mean_weight` is that of the rows, if it is below 1.
    """

    name: str
    trace_weights: np.ndarray
    solver: Solver
    random: np.random.RandomState
    groups: np.ndarray | None
    mean_weight: float

    @property
    def path(self) -> list[float]:
        """The values of C to choose from, in the units of the traces."""
        unit = self.trace_weights.trace() / (len(self.trace_weights) - 1)
        return [float(unit * C / self.mean_weight) for C in _PATH]

    def at(self, data: TrainingSet, C: float) -> Trained:
        """Minimise the objective."""
        objective = Objective(data.loss(), data.start, self.trace_weights, C)
        end = descend(objective, self.solver, self.name, data.identity)
        sharpness = self._calibrated(data, end.matrices, C)
        return Trained(end.matrices, C, 0.0, sharpness, end.history, end.n_steps)

    def automatic(self, data: TrainingSet) -> Trained:
        """Go as far along the path as held-out rows advise, and end on all the rows."""
        if (is_held_out := self._held_out(data)) is None:
            return self.baseline(data, self.path[0])
        held_out, has_many = data.select(np.flatnonzero(is_held_out)), len(data.rows) >= _MANY_ROWS
        if has_many:
            training = data.restricted(~is_held_out)
        else:
            training = data.select(np.flatnonzero(~is_held_out)).refitted()
        chosen, trial = self._choose(training, held_out, has_many)
        if chosen is None:
            sharpness = _sharpness(held_out, training.baseline, training)
            return Trained(data.baseline, self.path[0], 1.0, sharpness)
        sharpness = _sharpness(held_out, chosen.matrices(trial.stages, training.start), training)
        count = chosen.n_stages
        *earlier, C = self._values(has_many)[:count]
        if has_many:
            so_far = Path(stages=trial.stages[:count], history=trial.history[:count])
            path = self._follow(data.restricted(True), [*earlier, C, C], so_far)
            chosen = chosen._replace(n_stages=count + 1)
        else:
            path = self._follow(data, [*earlier, C], Path())
        matrices = chosen.matrices(path.stages, data.start)
        return Trained(matrices, C, chosen.blend, sharpness, path.history, path.n_steps)

    def baseline(self, data: TrainingSet, C: float) -> Trained:
        """Keep the maximum-likelihood model."""
        return Trained(data.baseline, C, 1.0, self._calibrated(data, data.baseline, None))

    def _calibrated(self, data: TrainingSet, matrices: np.ndarray, C: float | None) -> float:
        """Find the sharpness of matrices that saw every row, from a brief fit that does not.

        Without a C they are the baseline.
        """
        if (is_held_out := self._held_out(data)) is None:
            return _sharpness(data, matrices, data)
        held_out = data.select(np.flatnonzero(is_held_out))
        if len(data.rows) >= _MANY_ROWS:
            return _sharpness(held_out, matrices, data)
        training = data.select(np.flatnonzero(~is_held_out))
        try:
            training = training.refitted(in_own_coordinates=C is None)
        except ValueError:  # fewer rows can be all the same, or leave a class singular
            return _sharpness(data, matrices, data)
        if C is None:
            return _sharpness(held_out, training.baseline, training)
        stages = self._follow(training, [C] * _CALIBRATION_STAGES, Path()).stages
        return _sharpness(held_out, stages[-1], training)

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

    def _held_out(self, data: TrainingSet) -> np.ndarray | None:
        """Hold out whole groups, else whatever can be spared."""
        n_rows = len(data.rows)
        wanted = min(int(_HELD_OUT_SHARE * n_rows), _MOST_HELD_OUT_ROWS)
        for by_group in [False] if self.groups is None else [True, False]:
            try:
                members = self.groups if by_group else data.units()
                return held_out_mask(data.codes, members, wanted, self.random)
            except ValueError as error:
                logger.info("holding out rows: %s", error)
        return None

    def _follow(self, data: TrainingSet, values: list[float], so_far: Path) -> Path:
        solver, has_many = self.solver, len(data.rows) >= _MANY_ROWS
        if has_many:
            solver = solver._replace(first_step=_SHORT_STEP)
        n_shares = data.count_shares() if has_many and solver.method == "lbfgs" else 0
        objective = Objective(data.loss(None, n_shares), data.start, self.trace_weights, values[0])
        method = follow_by_averaging if n_shares else follow
        return method(objective, values, so_far, solver, self.name, data.identity)


def _sharpness(held_out: TrainingSet, matrices: np.ndarray, trained_on: TrainingSet) -> float:
    """Fit the one number that turns scores into probabilities."""
    n_rows = len(held_out.rows)
    count = min(n_rows, max(_CALIBRATION_SCORES // len(matrices), _FEWEST_CALIBRATION_ROWS))
    picked = np.arange(count) * n_rows // count
    scores = held_out.scores(matrices, trained_on).take(picked)
    return matched_sharpness(scores, held_out.codes[picked], held_out.loss_weights[picked])
