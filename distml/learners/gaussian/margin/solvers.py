"""Rounds that lower a large-margin objective.

A round measures the curvature, takes steps on a hinge whose corner is rounded, and sharpens the
corner once the rounding matters more than what the steps gained.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from distml.learners.gaussian.margin.hinge import Terms
from distml.learners.gaussian.margin.objective import Objective, with_ridge
from distml.learners.gaussian.margin.square_roots import SquareRoots, principal_whitening
from distml.learners.gaussian.scores.coordinates import symmetric
from distml.optim.lbfgs import lbfgs
from distml.optim.rounds import RoundState, run_rounds
from distml.optim.subgradient import projected_subgradient

# How long each method stays at one value of C, on a path through several.
STEPS_ON_PATH = {"lbfgs": 5, "subgradient": 40}

# The steps of a round at a loose tolerance. A tight one needs up to ten times as many.
_STEPS_IN_ROUND = {"lbfgs": 12, "subgradient": 40}
_LOOSE_TOL = 1e-2

# Added to every theta, so that the projection does not tie the linear terms to the metric.
_HEADROOM = 1e6


class Solver(NamedTuple):
    """How to descend. A round first tries `first_step` of Newton's step."""

    method: str
    max_iter: int
    tol: float
    first_step: float = 1.0


@dataclass(frozen=True, kw_only=True)
class SolverState(RoundState):
    matrices: np.ndarray
    smoothing: float = 1.0
    n_steps: int = 0


@dataclass(frozen=True, kw_only=True)
class Path(RoundState):
    """The matrices at the end of each stage."""

    stages: tuple[np.ndarray, ...] = ()

    @property
    def n_steps(self) -> int:
        return sum(record["steps"] for record in self.history)

    def extended(self, matrices: np.ndarray, record: dict[str, Any], n_stages: int) -> "Path":
        """Add a stage, on the way to `n_stages`."""
        n_left = n_stages - len(self.stages) - 1
        return Path(
            stages=(*self.stages, matrices),
            history=(*self.history, record | {"stages left": n_left}),
            stop_reason=None if n_left else "end of path",
        )


def descend(objective: Objective, solver: Solver, name: str, identity: Any) -> SolverState:
    """Run rounds until one gains less than `solver.tol` of the objective."""
    identity = (identity, objective.trace_weights, objective.C, solver)
    state = SolverState(matrices=objective.shrunk_start())
    advance = partial(_advance_at_least_weight, objective, solver)
    return run_rounds(advance, state, name=name, identity=identity, tol=solver.tol)


def follow(
    objective: Objective,
    values: Sequence[float],
    so_far: Path,
    solver: Solver,
    name: str,
    identity: Any,
) -> Path:
    """Take a few steps at each of some values of C, from where the one before ended.

    The first values are those of the stages `so_far`.
    """
    brief = solver._replace(max_iter=min(solver.max_iter, STEPS_ON_PATH[solver.method]))

    def advance(path: Path) -> Path:
        current = replace(objective, C=values[len(path.stages)])
        start = path.stages[-1] if path.stages else current.shrunk_start()
        end = _advance(current, brief, SolverState(matrices=start))
        return path.extended(end.matrices, end.history[-1], len(values))

    identity = (identity, objective.trace_weights, values, brief)
    return run_rounds(advance, so_far, name=name, identity=identity)


class _Round:
    """The smoothed objective, which remembers the exact value beside each smoothed one."""

    def __init__(self, objective: Objective, matrices: np.ndarray, smoothing: float) -> None:
        self._objective, self._smoothing, self.matrices = objective, smoothing, matrices
        self.first = objective(matrices, smoothing, order=2)
        self.exact_values = {self.first.smoothed: self.first.exact}
        self.curvature = objective.preconditioner(self.first)

    def __call__(self, matrices: np.ndarray) -> Terms:
        terms = self._objective(matrices, self._smoothing)
        self.exact_values[terms.smoothed] = terms.exact
        return terms


def _advance_at_least_weight(
    objective: Objective, solver: Solver, state: SolverState
) -> SolverState:
    """Take a round at a smaller C where that has the same optimum, since a large one stalls.

    By duality, the constraints' multipliers sum to at most the objective. So once that is below C,
    the rows are separable, and a weight of that size holds every margin just as well.
    """
    weight = min(objective.C, state.history[-1]["objective"]) if state.history else objective.C
    end = _advance(replace(objective, C=weight), solver, state)
    matrices, value, stop_reason = end.matrices, end.history[-1]["objective"], end.stop_reason
    if weight < objective.C:
        matrices, value = objective.stretched(matrices)
    if value <= objective.negligible:
        stop_reason = "tol"
    elif 2 * value < weight and end.n_steps < solver.max_iter:  # it may only have stalled
        stop_reason = None
    record = end.history[-1] | {"objective": value, "C": objective.C}
    return replace(
        end, matrices=matrices, history=(*state.history, record), stop_reason=stop_reason
    )


def _advance(objective: Objective, solver: Solver, state: SolverState) -> SolverState:
    # A zero in a square root would never grow again, so each round starts a little inside the cone.
    mean_eigenvalue = state.matrices.diagonal(0, -2, -1)[..., :-1].mean()
    matrices = with_ridge(state.matrices, min(solver.tol, _LOOSE_TOL) / 10 * mean_eigenvalue)
    smoothed = _Round(objective, matrices, state.smoothing)
    length = _STEPS_IN_ROUND[solver.method] / np.clip(solver.tol / _LOOSE_TOL, 0.01, 1) ** 0.5
    n_steps = min(round(length), solver.max_iter - state.n_steps)
    if solver.method == "lbfgs":
        first = smoothed.first
        roots = SquareRoots(matrices, first.gradient, smoothed.curvature)
        matrices, loss, n_steps = quasi_newton_steps(smoothed, roots, first, n_steps, solver)
    else:
        matrices, loss = _projected_steps(smoothed, n_steps)
    value, n_steps = float(smoothed.exact_values[loss]), state.n_steps + max(n_steps, 1)
    gain, rounding, stop_reason = smoothed.first.smoothed - loss, loss - value, None
    if max(gain, rounding / 4) <= solver.tol * value or value <= objective.negligible:
        stop_reason = "tol"
    elif n_steps >= solver.max_iter:
        stop_reason = "max_iter"
    return SolverState(
        matrices=matrices,
        smoothing=state.smoothing / 2 if gain < rounding / 2 else state.smoothing,
        n_steps=n_steps,
        history=(*state.history, {"objective": value, "C": objective.C, "steps": n_steps}),
        stop_reason=stop_reason,
    )


def quasi_newton_steps(
    smoothed: Callable[[np.ndarray], Terms],
    roots: SquareRoots,
    first: Terms | None,
    n_steps: int,
    solver: Solver,
) -> tuple[np.ndarray, float, int]:
    """Run L-BFGS on square roots of the metrics, from a share of Newton's step.

    `first` holds the terms where the roots start, if they are known.
    """
    start, pull_back = roots(origin := np.zeros(roots.shape))
    known = first or smoothed(start)
    first_gradient = pull_back(known.gradient)

    def evaluate(displacement: np.ndarray) -> tuple[float, np.ndarray]:
        if displacement is origin:
            return known.smoothed, first_gradient
        matrices, pull_back = roots(displacement)
        terms = smoothed(matrices)
        return terms.smoothed, pull_back(terms.gradient)

    length = solver.first_step * float(np.linalg.norm(first_gradient))
    end = lbfgs(evaluate, origin, max_steps=n_steps, tol=solver.tol / 100, first_step=length)
    return symmetric(roots(end.parameters)[0]), end.loss, end.n_steps


def _projected_steps(smoothed: _Round, n_steps: int) -> tuple[np.ndarray, float]:
    """Take the paper's steps, on each matrix in the coordinates that whiten its curvature."""
    whiten = principal_whitening(smoothed.curvature, smoothed.first.gradient)[0]
    whiten *= smoothed.curvature[..., -1:, -1:] ** -0.25
    unwhiten = np.linalg.inv(whiten)
    start = unwhiten.mT @ smoothed.matrices @ unwhiten
    headroom = np.zeros(start.shape[-2:])
    headroom[-1, -1] = _HEADROOM * np.abs(start).max()

    def matrices(point: np.ndarray) -> np.ndarray:
        return symmetric(whiten.mT @ (point - headroom) @ whiten)

    def evaluate(point: np.ndarray) -> tuple[float, np.ndarray]:
        terms = smoothed(matrices(point))
        return terms.smoothed, whiten @ terms.gradient @ whiten.mT

    walk = projected_subgradient(evaluate, start + headroom, n_steps=n_steps, step_size=0.1)
    return matrices(walk.best), walk.best_loss
