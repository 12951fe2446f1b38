"""Rounds that lower a large-margin objective."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from distml.gmm.chart import Chart
from distml.gmm.objective import Objective, semidefinite, with_ridge
from distml.optim.lbfgs import lbfgs
from distml.optim.rounds import RoundState, run_rounds
from distml.optim.subgradient import projected_subgradient

_LBFGS_STEPS = 12
_SUBGRADIENT_STEPS = 250

# How long each method stays at one value of C, on a path through several.
STEPS_ON_PATH = {"lbfgs": 5, "subgradient": 50}

# The share of the traces that a round adds back, as a zero in a square root would never grow.
_REVIVAL = 1e-4


class Solver(NamedTuple):
    """How to descend. A `rough` descent is only a guide, so it may run out of steps silently."""

    method: str
    max_iter: int
    tol: float
    rough: bool = False


@dataclass(frozen=True, kw_only=True)
class Progress(RoundState):
    forms: np.ndarray
    smoothing: float = 1.0
    step_size: float | None = None
    n_steps: int = 0


def descend(
    objective: Objective, start: Progress, solver: Solver, name: str, identity: Any
) -> Progress:
    """Run rounds until one gains less than `solver.tol` of the objective."""
    advance = _lbfgs_round if solver.method == "lbfgs" else _subgradient_round
    identity = (identity, objective.trace_weights, objective.C, solver)
    return run_rounds(partial(advance, objective, solver), start, name=name, identity=identity)


def _lbfgs_round(objective: Objective, solver: Solver, state: Progress) -> Progress:
    """Take quasi-Newton steps on the smoothed hinge, and sharpen it once that gains more."""
    forms = with_ridge(state.forms, _REVIVAL * _mean_eigenvalue(state.forms))
    first = objective(forms, state.smoothing, True)
    # A few rows from everywhere stand in for those that are not at a corner of the hinge yet.
    prior = objective.C * forms.shape[-1] * np.eye(forms.shape[-1])
    chart = Chart(forms, first.gradient, first.curvature + prior)
    exact_values = {}

    def evaluate(displacement: np.ndarray) -> tuple[float, np.ndarray]:
        has_moved = displacement.any()
        terms = objective(chart.forms(displacement), state.smoothing) if has_moved else first
        exact_values[terms.smoothed] = terms.exact
        return terms.smoothed, chart.pull_back(displacement, terms.gradient)

    origin = np.zeros(forms.shape)
    newton_step = float(np.linalg.norm(evaluate(origin)[1]))
    n_steps = min(_LBFGS_STEPS, solver.max_iter - state.n_steps)
    end = lbfgs(evaluate, origin, max_steps=n_steps, tol=solver.tol / 30, first_step=newton_step)
    value, gain = exact_values[end.loss], first.smoothed - end.loss
    blur = end.loss - value
    smoothing = state.smoothing / 2 if gain < 4 * blur else state.smoothing
    state = replace(state, forms=chart.forms(end.parameters), smoothing=smoothing)
    return _recorded(state, objective, solver, value, max(gain, blur / 4), max(end.n_steps, 1))


def _subgradient_round(objective: Objective, solver: Solver, state: Progress) -> Progress:
    """Take the paper's steps. Each round starts with a fresh step size, as corners wear it down."""

    def evaluate(forms: np.ndarray) -> tuple[float, np.ndarray]:
        terms = objective(forms, 0.0)
        return terms.exact, terms.gradient

    forms = state.forms
    if not state.history:
        forms = semidefinite(forms, objective.trace_weights, objective.negligible)
    n_steps = min(_SUBGRADIENT_STEPS, solver.max_iter - state.n_steps)
    walk = projected_subgradient(evaluate, forms, n_steps=n_steps)
    gain = state.history[-1]["objective"] - walk.best_loss if state.history else np.inf
    state = replace(state, forms=walk.best)
    return _recorded(state, objective, solver, walk.best_loss, gain, n_steps)


def _recorded(
    state: Progress, objective: Objective, solver: Solver, value: float, gain: float, n_steps: int
) -> Progress:
    """Note a round's result, and decide whether it is the last."""
    n_steps, stop_reason = state.n_steps + n_steps, None
    if gain <= solver.tol * value or value <= objective.negligible:
        stop_reason = "tol"
    elif n_steps >= solver.max_iter:
        stop_reason = "enough" if solver.rough else "max_iter"
    history = (*state.history, {"objective": value, "C": objective.C, "steps": n_steps})
    return replace(state, n_steps=n_steps, history=history, stop_reason=stop_reason)


def _mean_eigenvalue(forms: np.ndarray) -> float:
    return float(forms.diagonal(0, -2, -1)[..., :-1].mean())
