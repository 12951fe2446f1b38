"""A large-margin fit: to the optimum at a given C, or along a path judged on held-out rows."""

import logging
from dataclasses import dataclass
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from distml.gmm.choice import Choice, choose
from distml.gmm.descent import Path, Solver, descend, follow
from distml.gmm.objective import Objective
from distml.gmm.problem import Problem
from distml.optim.holdout import hold_out

logger = logging.getLogger("distml.progress")

# From the largest C down, the model moves ever further from maximum likelihood.
_PATH = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)

_HELD_OUT_SHARE = 0.2

# Large data is first stood in for by a sample: this many rows, or this share if that is more.
_SAMPLE_ROWS, _SAMPLE_SHARE = 2**17, 1 / 8


class Trained(NamedTuple):
    """`forms` are the large-margin ones plus `blend` times the start, or the baseline alone."""

    forms: np.ndarray
    C: float
    blend: float
    history: tuple[dict[str, Any], ...] = ()
    n_steps: int = 0


@dataclass(frozen=True)
class Trainer:
    """Fits forms to a problem. `name` labels its progress and its checkpoints."""

    name: str
    trace_weights: np.ndarray
    solver: Solver
    random: np.random.RandomState

    @property
    def path(self) -> list[float]:
        """The values of C to choose from, in the units of the traces."""
        unit = self.trace_weights.trace() / (len(self.trace_weights) - 1)
        return [float(unit * C) for C in _PATH]

    def at(self, problem: Problem, C: float) -> Trained:
        """Minimise the objective."""
        sample = self._sample(problem)[0]
        start = None if sample is problem else self._follow(sample, [C] * 3).stages[-1]
        end = descend(self._objective(problem, C), start, self.solver, self.name, problem.identity)
        return Trained(end.forms, C, 0.0, end.history, end.n_steps)

    def automatic(self, problem: Problem, groups: np.ndarray | None) -> Trained:
        """Go as far along the path as held-out rows advise, now with all the rows."""
        sample, picked = self._sample(problem)
        choice = self._choose(sample, None if groups is None else groups[picked], sample is problem)
        if choice is None:
            return self.baseline(problem, self.path[0])
        path, C = self._follow(sample, self.path[: choice.n_stages]), self.path[choice.n_stages - 1]
        if sample is problem:
            forms = choice.forms(path.stages, problem.start)
            return Trained(forms, C, choice.blend, path.history, path.n_steps)
        # More rows bear more steps before they are overfitted, and need less of the start.
        growth = len(problem.rows) / len(picked)
        n_steps, blend = (
            min(ceil((growth - 1) * path.n_steps), self.solver.max_iter),
            choice.blend / growth,
        )
        solver = self.solver._replace(max_iter=n_steps, rough=True)
        end = descend(
            self._objective(problem, C), path.stages[-1], solver, self.name, problem.identity
        )
        forms = end.forms + blend * problem.start
        return Trained(forms, C, blend, path.history + end.history, path.n_steps + end.n_steps)

    def baseline(self, problem: Problem, C: float) -> Trained:
        """Keep the maximum-likelihood model."""
        return Trained(problem.baseline, C, 1.0)

    def _choose(
        self, problem: Problem, groups: np.ndarray | None, may_average: bool
    ) -> Choice | None:
        sides = self._split(problem, groups)
        if sides is None:
            return None
        training, held_out = problem.select(sides[0]).refitted(), problem.select(sides[1])
        logger.info("choosing C on %d rows, with %d held out", *map(len, sides))
        stages = self._follow(training, self.path).stages
        count_mistakes = partial(held_out.mistakes, trained_on=training)
        return choose(stages, training.start, training.baseline, count_mistakes, may_average)

    def _split(self, problem: Problem, groups: Any) -> tuple[np.ndarray, np.ndarray] | None:
        """Hold out whole groups, else whatever can be spared."""
        for members in [problem.units] if groups is None else [groups, problem.units]:
            try:
                return self._hold_out(problem, members, _HELD_OUT_SHARE)
            except ValueError as error:
                logger.info("choosing C: %s", error)
        return None

    def _sample(self, problem: Problem) -> tuple[Problem, np.ndarray]:
        """Return the problem itself or, if it is large, a sample with every class, and its rows."""
        share = max(_SAMPLE_ROWS / len(problem.rows), _SAMPLE_SHARE)
        if share > 1 / 2:
            return problem, np.arange(len(problem.rows))
        picked = self._hold_out(problem, problem.units, 1 - share)[0]
        return problem.select(picked), picked

    def _hold_out(
        self, problem: Problem, groups: Any, share: float
    ) -> tuple[np.ndarray, np.ndarray]:
        return hold_out(problem.codes, groups, share, self.random, max_rows=len(problem.rows))

    def _follow(self, problem: Problem, values: list[float]) -> Path:
        objective = self._objective(problem, values[0])
        return follow(objective, values, self.solver, self.name, problem.identity)

    def _objective(self, problem: Problem, C: float) -> Objective:
        return Objective(problem.loss(), problem.start, self.trace_weights, C)
