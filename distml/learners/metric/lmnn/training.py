"""One round of LMNN: an exact sweep judges the last proposal, and a solver makes the next."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from distml.learners.metric.lmnn.hinge import Hinge
from distml.learners.metric.lmnn.objective import Push, Whitened, push_pass
from distml.learners.metric.lmnn.solvers import Allowance, Proposal, Relaxation
from distml.learners.metric.lmnn.sweep import Sweeper
from distml.optim.rounds import RoundState, run_rounds

_REACH = 1.03
_TOLERATED_RISE = 1.5
_SAMPLE_GROWTH = 4
_SAMPLE_TOL = 0.01
_PATIENCE = 3


@dataclass(frozen=True, kw_only=True)
class Progress(RoundState):
    """`best` has the lowest penalised objective so far, over the first `n_anchors` anchors.

    `is_settled` says that more anchors would change it by too little to solve over them.
    """

    proposal: np.ndarray
    n_anchors: int
    best: np.ndarray
    best_objective: float = np.inf
    last_objective: float = np.inf
    damping: float = 1.0
    round_steps: float = 6
    n_steps: int = 0
    is_settled: bool = False
    carry: dict[str, Any] = field(default_factory=dict)
    validated: np.ndarray | None = None


def default_tol(shape: tuple[int, ...]) -> float:
    """Precision costs milliseconds on a small table, and many minutes on a million rows."""
    if shape[0] > 250_000:
        return 1e-2
    return 1e-4 if shape[0] * shape[1] < 100_000 else 1e-3


def first_sample_size(n_rows: int, n_parameters: int) -> int:
    """Start on a sample of anchors if one is large enough to fix the metric."""
    n_anchors = n_rows
    while n_anchors >= _SAMPLE_GROWTH * max(8 * n_parameters, 4096):
        n_anchors = -(-n_anchors // _SAMPLE_GROWTH)
    return n_anchors


@dataclass(eq=False)
class Training:
    """What stays fixed during a fit. `order` is the anchors, shuffled."""

    sweeper: Sweeper
    space: Whitened
    order: np.ndarray
    C: float
    hinge: Hinge
    solver: Callable[[Relaxation, Allowance, dict[str, Any]], Proposal]
    tol: float
    max_steps: int
    validation_error: Callable[[np.ndarray], float] | None = None

    def run(self, start: np.ndarray, name: str, options: Any, callback: Any = None) -> Progress:
        """Advance from some parameters to the end. Only a fit with the same `options` resumes."""
        n_anchors, sweeper = first_sample_size(len(self.order), start.size), self.sweeper
        return run_rounds(
            self.advance,
            Progress(proposal=start, best=start, n_anchors=n_anchors),
            name=name,
            identity=(options, sweeper.rows, sweeper.codes, sweeper.targets, self.order),
            callback=callback,
        )

    def advance(self, state: Progress) -> Progress:
        if state.is_settled:
            return self._confirm(state)
        relaxation, n_pairs = self._sweep(state)
        record = {"objective": relaxation.objective, "anchors": state.n_anchors, "pairs": n_pairs}
        state = replace(state, history=(*state.history, record | {"steps": state.n_steps}))
        state = self._judge(state, relaxation.objective)
        if self.validation_error is not None:
            state = self._validate(state, self.validation_error)
        if state.stop_reason is not None:
            return state
        if relaxation.objective == 0:
            return self._finish_stage(state, "converged")
        if state.n_steps >= self.max_steps:
            return self._finish_stage(state, "max_iter")
        if relaxation.objective == np.inf:
            midway = (state.proposal + state.best) / 2
            return replace(state, proposal=midway, n_steps=state.n_steps + 1)
        return self._propose(state, relaxation)

    def _sweep(self, state: Progress) -> tuple[Relaxation, int]:
        weight = self.C * len(self.order) / state.n_anchors
        working_set, pushed, n_pairs = self.sweeper.working_set(
            self.sweeper.shards(self.order[: state.n_anchors], self._expected_pairs(state)),
            state.proposal,
            self.space.whitening,
            self.hinge,
            _REACH,
            limit=_TOLERATED_RISE * state.best_objective / weight,
        )

        def push(kernel: Push, components: np.ndarray, width: float) -> tuple[float, np.ndarray]:
            hinge = self.hinge if self.hinge.squared else Hinge(False, float(width))
            loss, gradient = push_pass(working_set, kernel, components, hinge)
            return weight * loss, np.multiply(weight, gradient, dtype=np.float64)

        objective = self.space.quadratic(state.proposal) + weight * pushed
        return Relaxation(self.space, push, state.proposal, float(objective)), n_pairs

    @staticmethod
    def _expected_pairs(state: Progress) -> float:
        last = state.history[-1] if state.history else {"pairs": 0, "anchors": 1}
        return last["pairs"] / last["anchors"] * state.n_anchors

    def _judge(self, state: Progress, objective: float) -> Progress:
        """Loosen the spring at a new low, and tighten it after a rise."""
        if objective == np.inf or objective > state.last_objective * (1 + self.tol):
            state = replace(state, damping=max(4 * state.damping, 0.1))
        elif objective <= state.best_objective * (1 + self.tol) < np.inf:
            state = replace(state, damping=state.damping / 3, round_steps=1.3 * state.round_steps)
        if objective < state.best_objective:
            state = replace(state, best=state.proposal, best_objective=objective)
        return replace(state, last_objective=objective) if objective < np.inf else state

    def _propose(self, state: Progress, relaxation: Relaxation) -> Progress:
        is_sample = state.n_anchors < len(self.order)
        max_steps = min(int(state.round_steps), self.max_steps - state.n_steps)
        proposal = self.solver(
            relaxation, Allowance(max_steps, state.damping, self.tol), state.carry
        )
        state = replace(state, n_steps=state.n_steps + proposal.n_steps, carry=proposal.carry)
        tol = max(self.tol, _SAMPLE_TOL) if is_sample else self.tol
        if proposal.promise <= tol * relaxation.objective:
            return self._finish_stage(state, "converged")
        return replace(state, proposal=proposal.parameters)

    def _finish_stage(self, state: Progress, reason: str) -> Progress:
        if state.n_anchors == len(self.order):
            return replace(state, stop_reason=reason)
        n_anchors = min(_SAMPLE_GROWTH * state.n_anchors, len(self.order))
        objectives = [r["objective"] for r in state.history if r["anchors"] == state.n_anchors]
        # A sample's excess falls as one over its size, and so does the gain from growing it.
        next_gain = (objectives[0] - state.best_objective) / _SAMPLE_GROWTH
        has_grown = len(objectives) < len(state.history)
        is_settled = has_grown and reason == "converged" and next_gain <= self.tol * objectives[0]
        state = replace(state, is_settled=is_settled)
        state = replace(state, best_objective=np.inf, last_objective=np.inf)
        return replace(state, proposal=state.best, n_anchors=n_anchors)

    def _confirm(self, state: Progress) -> Progress:
        """Score the metric with every anchor, keeping no pairs."""
        components = state.best @ self.space.whitening
        pushed = self.sweeper.push_losses(self.sweeper.shards(), components, self.hinge, np.ones(1))
        objective = self.space.quadratic(state.best) + self.C * float(pushed[0])
        record = {
            "objective": objective,
            "anchors": len(self.order),
            "pairs": 0,
            "steps": state.n_steps,
        }
        state = replace(state, history=(*state.history, record), n_anchors=len(self.order))
        return replace(state, best_objective=objective, stop_reason="converged")

    def _validate(self, state: Progress, error_of: Callable[[np.ndarray], float]) -> Progress:
        error = error_of(state.proposal @ self.space.whitening)
        history = (*state.history[:-1], state.history[-1] | {"validation_error": error})
        errors = [record["validation_error"] for record in history]
        state = replace(state, history=history)
        if error <= min(errors):
            return replace(state, validated=state.proposal)
        has_stalled = min(errors[-_PATIENCE:]) > min(errors)
        return replace(state, stop_reason="early_stopping") if has_stalled else state
