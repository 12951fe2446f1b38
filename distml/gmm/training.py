"""A whole large-margin fit: to the optimum at a given C, or along a path judged on held-out rows."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from distml.gmm.descent import STEPS_ON_PATH, Progress, Solver, descend
from distml.gmm.objective import Objective
from distml.gmm.problem import Problem
from distml.optim.holdout import hold_out

logger = logging.getLogger("distml.progress")

# From the largest C down, the model moves ever further from maximum likelihood.
_PATH = (1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)

# Multiples of the maximum-likelihood forms that may be added to those on the path.
_BLENDS = (0.0, 0.02, 0.1)

_HELD_OUT_SHARE = 0.2

# More rows than this are first stood in for by a sample: this many, or this share if that is more.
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
            *_, warm = self._follow(sample, [C] * 3)
            start = warm.forms
        end = self._descend(problem, self._objective(problem, C), start, self.solver)
        return Trained(end.forms, C, 0.0, end.history, end.n_steps)

    def automatic(self, problem: Problem, groups: np.ndarray | None) -> Trained:
        """Go as far along the path as held-out rows advise, now with all the rows."""
        sample, picked = self._sample(problem)
        n_stages, blend = self._choose(sample, None if groups is None else groups[picked])
        if n_stages == 0:
            return self.baseline(problem, self.path[0])
        stages, C = list(self._follow(sample, self.path[:n_stages])), self.path[n_stages - 1]
        # More rows bear more steps before they are overfitted.
        extra_steps = (
            sum(s.n_steps for s in stages) * (len(problem.rows) - len(picked)) // len(picked)
        )
        if extra_steps:
            solver = self._rough(extra_steps)
            stages.append(
                self._descend(problem, self._objective(problem, C), stages[-1].forms, solver)
            )
        history = tuple(record for stage in stages for record in stage.history)
        forms = stages[-1].forms + blend * problem.baseline
        return Trained(forms, C, blend, history, sum(stage.n_steps for stage in stages))

    def baseline(self, problem: Problem, C: float) -> Trained:
        """Keep the maximum-likelihood model."""
        return Trained(problem.baseline, C, 1.0)

    def _choose(self, problem: Problem, groups: np.ndarray | None) -> tuple[int, float]:
        """Return the best number of stages and blend. No stages means maximum likelihood."""
        sides = self._split(problem, groups)
        if sides is None:
            return 0, 1.0
        training, held_out = problem.select(sides[0]).refitted(), problem.select(sides[1])
        mistakes = {}
        for n_stages, stage in enumerate(self._follow(training, self.path), 1):
            for blend in _BLENDS:
                forms = stage.forms + blend * training.baseline
                mistakes[n_stages, blend] = held_out.mistakes(forms, training)
        best = min(mistakes, key=lambda choice: mistakes[choice].sum())
        to_beat = held_out.mistakes(training.baseline, training)
        counts = (mistakes[best].sum(), self.path[best[0] - 1], to_beat.sum())
        logger.info("held-out errors: %d at C=%g, %d by maximum likelihood", *counts)
        return best if _is_clearly_fewer(mistakes[best], to_beat) else (0, 1.0)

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
        if share >= 1:
            return problem, np.arange(len(problem.rows))
        picked = self._hold_out(problem, problem.units, 1 - share)[0]
        return problem.select(picked), picked

    def _hold_out(
        self, problem: Problem, groups: Any, share: float
    ) -> tuple[np.ndarray, np.ndarray]:
        return hold_out(problem.codes, groups, share, self.random, max_rows=len(problem.rows))

    def _follow(self, problem: Problem, path: Sequence[float]) -> Iterator[Progress]:
        """Take a few steps at each C, from where the one before ended."""
        objective, start = self._objective(problem, path[0]), None
        solver = self._rough(STEPS_ON_PATH[self.solver.method])
        for C in path:
            yield (stage := self._descend(problem, replace(objective, C=C), start, solver))
            start = stage.forms

    def _descend(
        self, problem: Problem, objective: Objective, start: np.ndarray | None, solver: Solver
    ) -> Progress:
        forms = objective.best_multiple(problem.baseline) if start is None else start
        return descend(objective, Progress(forms=forms), solver, self.name, problem.identity)

    def _objective(self, problem: Problem, C: float) -> Objective:
        return Objective(problem.loss(), self.trace_weights, C)

    def _rough(self, n_steps: int) -> Solver:
        return self.solver._replace(max_iter=min(n_steps, self.solver.max_iter), rough=True)


def _is_clearly_fewer(mistakes: np.ndarray, others: np.ndarray) -> bool:
    """Tell whether a paired count is lower by more than its standard error."""
    gains = others.astype(np.int64) - mistakes
    return bool(gains.sum() > np.sqrt(np.square(gains).sum()))
