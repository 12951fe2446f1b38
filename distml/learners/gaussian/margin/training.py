"""A large-margin fit: to the optimum at a given C, or along a path judged on held-out rows."""

import logging
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from distml.core.holdout import hold_out
from distml.learners.gaussian.comparison import is_clearly_fewer
from distml.learners.gaussian.margin.objective import Objective
from distml.learners.gaussian.margin.selection import Choice, choose
from distml.learners.gaussian.margin.solvers import Path, Solver, descend, follow
from distml.learners.gaussian.margin.training_set import TrainingSet

logger = logging.getLogger("distml.progress")

# From the largest C down, the model moves ever further from maximum likelihood.
_PATH = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)

_HELD_OUT_SHARE = 0.2

# Large data is first stood in for by a sample: this many rows, or this share if that is more.
_SAMPLE_ROWS, _SAMPLE_SHARE = 2**17, 1 / 8


class Trained(NamedTuple):
    """`matrices` are the large-margin ones plus `blend` times the start, or the baseline alone."""

    matrices: np.ndarray
    C: float
    blend: float
    history: tuple[dict[str, Any], ...] = ()
    n_steps: int = 0


@dataclass(frozen=True)
class Trainer:
    """Fits matrices to a data. `name` labels its progress and its checkpoints."""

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
        sample = self._sample(data)[0]
        start = None if sample is data else self._follow(sample, [C] * 3).stages[-1]
        end = descend(self._objective(data, C), start, self.solver, self.name, data.identity)
        return Trained(end.matrices, C, 0.0, end.history, end.n_steps)

    def automatic(self, data: TrainingSet, groups: np.ndarray | None) -> Trained:
        """Go as far along the path as held-out rows advise, now with all the rows."""
        sample, picked = self._sample(data)
        choice = self._choose(sample, None if groups is None else groups[picked], sample is data)
        if choice is None:
            return self.baseline(data, self.path[0])
        path, C = self._follow(sample, self.path[: choice.n_stages]), self.path[choice.n_stages - 1]
        if sample is data:
            matrices = choice.matrices(path.stages, data.start)
            return Trained(matrices, C, choice.blend, path.history, path.n_steps)
        # More rows bear more steps before they are overfitted, and need less of the start.
        growth = len(data.rows) / len(picked)
        n_steps, blend = (
            min(ceil((growth - 1) * path.n_steps), self.solver.max_iter),
            choice.blend / growth,
        )
        solver = self.solver._replace(max_iter=n_steps, rough=True)
        end = descend(self._objective(data, C), path.stages[-1], solver, self.name, data.identity)
        matrices = end.matrices + blend * data.start
        return Trained(matrices, C, blend, path.history + end.history, path.n_steps + end.n_steps)

    def baseline(self, data: TrainingSet, C: float) -> Trained:
        """Keep the maximum-likelihood model."""
        return Trained(data.baseline, C, 1.0)

    def _choose(
        self, data: TrainingSet, groups: np.ndarray | None, may_average: bool
    ) -> Choice | None:
        if len(data.rows) <= data.baseline.shape[-1]:  # linear terms alone would fit any labels
            return None
        sides = self._split(data, groups)
        if sides is None:
            return None
        training, held_out = data.select(sides[0]).refitted(), data.select(sides[1])
        logger.info("choosing C on %d rows, with %d held out", *map(len, sides))
        count_mistakes = partial(held_out.mistakes, trained_on=training)
        to_beat = count_mistakes(training.baseline)
        if not is_clearly_fewer(np.zeros_like(to_beat), to_beat):  # even a perfect model would lose
            logger.info("held-out errors: %d by maximum likelihood, too few to beat", to_beat.sum())
            return None
        stages = self._follow(training, self.path).stages
        return choose(stages, training.start, to_beat, count_mistakes, may_average)

    def _split(self, data: TrainingSet, groups: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """Hold out whole groups, else whatever can be spared."""
        for members in [data.units] if groups is None else [groups, data.units]:
            try:
                return self._hold_out(data, members, _HELD_OUT_SHARE)
            except ValueError as error:
                logger.info("choosing C: %s", error)
        return None

    def _sample(self, data: TrainingSet) -> tuple[TrainingSet, np.ndarray]:
        """Return the data itself or, if it is large, a sample with every class, and its rows."""
        share = max(_SAMPLE_ROWS / len(data.rows), _SAMPLE_SHARE)
        if share > 1 / 2:
            return data, np.arange(len(data.rows))
        picked = self._hold_out(data, data.units, 1 - share)[0]
        return data.select(picked), picked

    def _hold_out(
        self, data: TrainingSet, groups: Any, share: float
    ) -> tuple[np.ndarray, np.ndarray]:
        return hold_out(data.codes, groups, share, self.random, max_rows=len(data.rows))

    def _follow(self, data: TrainingSet, values: list[float]) -> Path:
        objective = self._objective(data, values[0])
        return follow(objective, values, self.solver, self.name, data.identity)

    def _objective(self, data: TrainingSet, C: float) -> Objective:
        return Objective(data.loss(), data.start, self.trace_weights, C)
