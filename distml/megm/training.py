"""MEGM's rounds: a few L-BFGS steps each, from one start after another."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from distml.megm.objective import Deformation, LeaveOneOut
from distml.optim.lbfgs import Memory, lbfgs
from distml.optim.rounds import RoundState

_STEPS_PER_ROUND = 15


@dataclass(frozen=True, kw_only=True)
class Progress(RoundState):
    """The descent from start number `attempt`, and the lowest point of any so far."""

    parameters: np.ndarray
    memory: Memory = ()
    attempt: int = 0
    attempt_steps: int = 0
    best: np.ndarray
    best_objective: float = np.inf
    best_converged: bool = False


class Training(NamedTuple):
    """`seeds` has one entry for each restart."""

    error: LeaveOneOut
    space: Deformation
    seeds: list[int]
    max_iter: int
    tol: float

    def advance(self, state: Progress) -> Progress:
        allowed = min(_STEPS_PER_ROUND, self.max_iter - state.attempt_steps)
        descent = lbfgs(
            partial(self.space.objective, self.error),
            state.parameters,
            max_steps=allowed,
            tol=self.tol,
            memory=state.memory,
        )
        n_steps = min(allowed, max(1, descent.n_steps))  # one that found nothing lower counts
        record = {"objective": descent.loss, "start": state.attempt, "steps": n_steps}
        state = replace(
            state,
            parameters=descent.parameters,
            memory=descent.memory,
            attempt_steps=state.attempt_steps + n_steps,
            history=(*state.history, record),
        )
        if descent.loss <= state.best_objective:
            state = replace(
                state,
                best=descent.parameters,
                best_objective=descent.loss,
                best_converged=descent.converged,
            )
        is_over = descent.converged or state.attempt_steps >= self.max_iter
        return self._restart(state) if is_over else state

    def _restart(self, state: Progress) -> Progress:
        if state.attempt == len(self.seeds):
            return replace(state, stop_reason="converged" if state.best_converged else "max_iter")
        start = self.space.random_parameters(self.seeds[state.attempt])
        return replace(
            state, parameters=start, memory=(), attempt=state.attempt + 1, attempt_steps=0
        )
