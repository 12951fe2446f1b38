"""A large-margin fit: to the optimum at a given C, or along a path judged on held-out rows."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from distml.gmm.choice import Choice, choose
from distml.gmm.descent import STEPS_ON_PATH, Progress, Solver, descend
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
    """`forms` are the large-margin ones plus `blend` times the baseline, or the baseline alone."""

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
        sample, start = self._sample(problem)[0], None
        if sample is not problem:
            start = self._follow(sample, [C] * 3)[-1].forms
        end = self._descend(problem, self._objective(problem, C), start, self.solver)
        return Trained(end.forms, C, 0.0, end.history, end.n_steps)

    def automatic(self, problem: Problem, groups: np.ndarray | None) -> Trained:
        """Go as far along the path as held-out rows advise, now with all the rows."""
        sample, picked = self._sample(problem)
        is_whole = sample is problem
        choice = self._choose(sample, None if groups is None else groups[picked], is_whole)
        if choice is None:
            return self.baseline(problem, self.path[0])
        stages = self._follow(sample, self.path[: choice.n_stages])
        C, blend = self.path[choice.n_stages - 1], choice.blend
        if is_whole:
            forms = choice.forms([stage.forms for stage in stages], problem.baseline)
        else:
            # More rows bear more steps before they are overfitted, and need less of the baseline.
            growth = len(problem.rows) / len(picked)
            solver = self._rough(ceil((growth - 1) * sum(stage.n_steps for stage in stages)))
            stages.append(
                self._descend(problem, self._objective(problem, C), stages[-1].forms, solver)
            )
            blend /= growth
            forms = stages[-1].forms + blend * problem.baseline
        history = tuple(record for stage in stages for record in stage.history)
        return Trained(forms, C, blend, history, sum(stage.n_steps for stage in stages))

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
        stages = [stage.forms for stage in self._follow(training, self.path)]
        count_mistakes = partial(held_out.mistakes, trained_on=training)
        return choose(stages, training.baseline, count_mistakes, may_average)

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

    def _follow(self, problem: Problem, path: Sequence[float]) -> list[Progress]:
        """Take a few steps at each C, from where the one before ended."""
        objective, start, stages = self._objective(problem, path[0]), None, []
        solver = self._rough(STEPS_ON_PATH[self.solver.method])
        for C in path:
            stages.append(self._descend(problem, replace(objective, C=C), start, solver))
            start = stages[-1].forms
        return stages

    def _descend(
        self, problem: Problem, objective: Objective, start: np.ndarray | None, solver: Solver
    ) -> Progress:
        forms = objective.start() if start is None else start
        return descend(objective, Progress(forms=forms), solver, self.name, problem.identity)

    def _objective(self, problem: Problem, C: float) -> Objective:
        return Objective(problem.loss(), problem.baseline, self.trace_weights, C)

    def _rough(self, n_steps: int) -> Solver:
        return self.solver._replace(max_iter=min(n_steps, self.solver.max_iter), rough=True)
