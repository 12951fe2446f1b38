"""One round of LMNN: an exact sweep judges the last proposal, and a solver makes the next."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from distml.data.rows import Rows
from distml.learners.metric.lmnn.hinge import Hinge
from distml.learners.metric.lmnn.objective import Whitened, exact_objective
from distml.learners.metric.lmnn.solvers import Allowance, Loss, Proposal, Relaxation
from distml.learners.metric.lmnn.sweep import Keeping, Sweeper, Swept
from distml.learners.preprocessing.linear import project
from distml.optim.rounds import RoundState, run_rounds

_REACH = 1.03
_TOLERATED_RISE = 1.5
_LIGHT_DAMPING = 0.1
_SAMPLE_GROWTH = 4
_SAMPLE_TOL = 0.01
_PAIRS_PER_PARAMETER = 256
_PATIENCE = 3


@dataclass(frozen=True, kw_only=True)
class TrainingState(RoundState):
    """`best` has the lowest penalised objective so far, over one in `n_folds` of the pairs.

    `is_settled` says that more pairs would change it by too little to solve over them.
    """

    proposal: np.ndarray
    best: np.ndarray
    pairs_each: float
    n_folds: int = 1
    best_objective: float = np.inf
    last_objective: float = np.inf
    damping: float = 1.0
    round_steps: float = 6
    n_steps: int = 0
    is_settled: bool = False
    carry: dict[str, Any] = field(default_factory=dict)
    validated: np.ndarray | None = None


def default_tol(sweeper: Sweeper) -> float:
    """Precision costs milliseconds on a small table, and many minutes on a million rows.

    Only fixed triples have an optimum that others can check. Else it is the error that counts,
    which on held-out rows is least some rounds before the objective is.
    """
    n_rows, n_columns = sweeper.rows.shape
    if not sweeper.is_fixed:
        return 5e-2
    if n_rows > 250_000:
        return 1e-2
    return 1e-4 if n_rows * n_columns < 100_000 else 1e-3


def first_fold_count(n_pairs: float, n_parameters: int) -> int:
    """Start on a sample of the pairs if one is large enough to fix the metric."""
    n_folds = 1
    while n_pairs / n_folds >= _SAMPLE_GROWTH * max(_PAIRS_PER_PARAMETER * n_parameters, 2**16):
        n_folds *= _SAMPLE_GROWTH
    return n_folds


@dataclass(eq=False)
class Training:
    """What stays fixed during a fit. `order` is the rows, shuffled.

    A fit that `is_sampled` reports no objective, so no sweep need have scored its last steps.
    """

    sweeper: Sweeper
    space: Whitened
    order: np.ndarray
    C: float
    hinge: Hinge
    solver: Callable[[Relaxation, Allowance, dict[str, Any]], Proposal]
    tol: float
    max_steps: int
    validation_error: Callable[[np.ndarray], float] | None = None
    is_sampled: bool = False
    _samples: dict[int, Sweeper] = field(default_factory=dict, init=False)

    def first_state(self, last: np.ndarray | None, pairs_each: float = 0.0) -> TrainingState:
        """Begin at the start, or at the L of an earlier fit, with about so many impostors a row."""
        start = self.space.first if last is None else last @ self.space.inverse
        state = TrainingState(proposal=start, best=start, pairs_each=pairs_each)
        if self.sweeper.is_fixed:
            return replace(
                state, n_folds=first_fold_count(pairs_each * len(self.order), start.size)
            )
        return state if last is None else replace(state, damping=_LIGHT_DAMPING)

    def run(
        self, state: TrainingState, name: str, options: Any, callback: Any = None
    ) -> TrainingState:
        """Advance to the end. Only a fit with the same `options` resumes."""
        sweeper = self.sweeper
        data = (sweeper.rows, sweeper.codes, sweeper.targets, sweeper.groups, self.order)
        return run_rounds(
            self.advance,
            state,
            name=name,
            identity=(options, *data),
            callback=callback,
            tol=self.tol,
        )

    def components(self, state: TrainingState) -> np.ndarray:
        """Return the L to keep."""
        return (state.best if state.validated is None else state.validated) @ self.space.whitening

    def objective(self, state: TrainingState) -> float | None:
        """Return its pull and push terms, if a sweep of all pairs has scored it."""
        is_scored = state.n_folds == 1 and state.best_objective < np.inf
        if state.validated is not None or self.is_sampled or not is_scored:
            return None
        return state.best_objective - self.space.penalty(state.best)

    def advance(self, state: TrainingState) -> TrainingState:
        if state.is_settled:
            return self._confirm(state)
        relaxation, n_pairs = self._sweep(state)
        state = self._record(state, relaxation.objective, n_pairs)
        state = self._judge(state, relaxation.objective)
        if self.validation_error is not None:
            state = self._validate(state, self.validation_error)
        if state.stop_reason is not None:
            return state
        if relaxation.objective == 0 or self._has_stalled(state):
            return self._finish_stage(state, "converged")
        if state.n_steps >= self.max_steps:
            return self._finish_stage(state, "max_iter")
        if relaxation.objective == np.inf:
            midway = (state.proposal + state.best) / 2
            return replace(state, proposal=midway, n_steps=state.n_steps + 1)
        return self._propose(state, relaxation)

    def _record(self, state: TrainingState, objective: float, n_pairs: int) -> TrainingState:
        record = {"objective": objective, "anchors": len(self.order), "pairs": n_pairs}
        record |= {"steps": state.n_steps} | ({"folds": state.n_folds} if state.n_folds > 1 else {})
        pairs_each = n_pairs * state.n_folds / len(self.order)
        return replace(state, history=(*state.history, record), pairs_each=pairs_each)

    def _sample(self, n_folds: int) -> Sweeper:
        """Return the sweeper of a sample of the pairs. Only the current one is held."""
        if n_folds not in self._samples:
            folds = (self.order % n_folds).astype(np.int32) if n_folds > 1 else None
            self._samples = {n_folds: replace(self.sweeper, folds=folds)}
        return self._samples[n_folds]

    @cached_property
    def _coordinates(self) -> Rows:
        """The rows are whitened before they are rounded to the passes' float32."""
        rows = project(self.sweeper.rows, self.space.whitening, self.sweeper.origin, np.float64)
        return rows.map(
            np.astype, np.float32, tail=rows.shape[1:], dtype=np.float32, rowwise=True
        ).cached()

    def _sweep(self, state: TrainingState) -> tuple[Relaxation, int]:
        weight = self.C * state.n_folds
        pull = 1 / self.C if self.space.pulls is None else 0.0
        limit = _TOLERATED_RISE * state.best_objective / weight
        working_set, swept, n_pairs = self._sample(state.n_folds).working_set(
            state.proposal @ self.space.whitening,
            Keeping(self._coordinates, self.hinge, pull, _REACH, limit),
            state.pairs_each,
        )

        def triples(loss: Loss, parameters: np.ndarray, width: float) -> tuple[float, np.ndarray]:
            hinge = self.hinge if self.hinge.squared else Hinge(False, float(width))
            value, gradient = working_set.reduce(_pass, loss, parameters.astype(np.float32), hinge)
            return weight * value, np.multiply(weight, gradient, dtype=np.float64)

        objective = self.space.quadratic(state.proposal) + weight * swept
        return Relaxation(self.space, triples, state.proposal, float(objective)), n_pairs

    def _has_stalled(self, state: TrainingState) -> bool:
        """Tell whether the last sweeps have gained nothing, if the triples are not fixed.

        Pushing the nearest impostors off lets others in, so a solver may never cease to predict a
        decrease. After a steep rise, a stronger proximal term gets as long again to mend it.
        """
        objectives = [record["objective"] for record in state.history]
        level = state.best_objective * (1 + self.tol)
        earlier = objectives[: -_PATIENCE if objectives[-1] <= level else -2 * _PATIENCE]
        return not self.sweeper.is_fixed and min(earlier, default=np.inf) <= level

    def _judge(self, state: TrainingState, objective: float) -> TrainingState:
        """Weaken the proximal term at a new low, and strengthen it after a rise."""
        if objective == np.inf or objective > state.last_objective * (1 + self.tol):
            state = replace(state, damping=max(4 * state.damping, _LIGHT_DAMPING))
        elif objective <= state.best_objective * (1 + self.tol) < np.inf:
            state = replace(state, damping=state.damping / 3, round_steps=1.3 * state.round_steps)
        if objective < state.best_objective:
            state = replace(state, best=state.proposal, best_objective=objective)
        return replace(state, last_objective=objective) if objective < np.inf else state

    def _propose(self, state: TrainingState, relaxation: Relaxation) -> TrainingState:
        is_sample = state.n_folds > 1
        max_steps = min(int(state.round_steps), self.max_steps - state.n_steps)
        proposal = self.solver(
            relaxation, Allowance(max_steps, state.damping, self.tol), state.carry
        )
        state = replace(state, n_steps=state.n_steps + proposal.n_steps, carry=proposal.carry)
        tol = max(self.tol, _SAMPLE_TOL) if is_sample else self.tol
        # The working set has only some of the triples, each of which adds to the loss. So its
        # minimum bounds the true one from below, and what it cannot gain, the whole cannot.
        if proposal.predicted_decrease > tol * relaxation.objective:
            return replace(state, proposal=proposal.parameters)
        if (is_sample or self.is_sampled) and relaxation.objective <= state.best_objective:
            lowest = relaxation.objective - proposal.predicted_decrease
            state = replace(state, best=proposal.parameters, best_objective=lowest)
        return self._finish_stage(state, "converged")

    def _finish_stage(self, state: TrainingState, reason: str) -> TrainingState:
        if state.n_folds == 1:
            return replace(state, stop_reason=reason)
        objectives = [r["objective"] for r in state.history if r.get("folds") == state.n_folds]
        # A sample's excess falls as one over its size, and so does the gain from growing it.
        next_gain = (objectives[0] - state.best_objective) / _SAMPLE_GROWTH
        has_grown = len(objectives) < len(state.history)
        is_settled = has_grown and reason == "converged" and next_gain <= self.tol * objectives[0]
        state = replace(state, is_settled=is_settled)
        state = replace(state, best_objective=np.inf, last_objective=np.inf)
        return replace(state, proposal=state.best, n_folds=state.n_folds // _SAMPLE_GROWTH)

    def _confirm(self, state: TrainingState) -> TrainingState:
        """Score the metric over all pairs, keeping none."""
        components = state.best @ self.space.whitening
        objective = exact_objective(self._sample(1), components, self.C, self.hinge)
        objective += self.space.penalty(state.best)
        state = self._record(replace(state, n_folds=1), objective, 0)
        return replace(state, best_objective=objective, stop_reason="converged")

    def _validate(
        self, state: TrainingState, error_of: Callable[[np.ndarray], float]
    ) -> TrainingState:
        error = error_of(state.proposal @ self.space.whitening)
        history = (*state.history[:-1], state.history[-1] | {"validation_error": error})
        errors = [record["validation_error"] for record in history]
        state = replace(state, history=history)
        if error <= min(errors):
            return replace(state, validated=state.proposal)
        has_stalled = min(errors[-_PATIENCE:]) > min(errors)
        return replace(state, stop_reason="early_stopping") if has_stalled else state


def _pass(
    pieces: Iterable[Swept], loss: Loss, parameters: np.ndarray, hinge: Hinge
) -> tuple[float, np.ndarray]:
    terms = (loss(piece.triples, parameters, hinge) for piece in pieces if piece.triples)
    value, gradient = next(terms, None) or (0.0, np.zeros_like(parameters))
    for more, more_gradient in terms:
        value, gradient = value + more, np.add(gradient, more_gradient, dtype=np.float64)
    return value, gradient
