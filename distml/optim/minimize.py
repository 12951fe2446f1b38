"""L-BFGS in rounds: all that a learner with a smooth objective needs of a solver."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from distml.optim.lbfgs import Memory, Objective, lbfgs
from distml.optim.rounds import RoundState, run_rounds

_STEPS_PER_ROUND = 15


@dataclass(frozen=True, kw_only=True)
class Minimum(RoundState):
    """The lowest point so far, and what L-BFGS needs to go on from it."""

    parameters: np.ndarray
    loss: float = np.inf
    n_steps: int = 0
    memory: Memory = ()


def minimize(
    objective: Objective,
    start: np.ndarray,
    *,
    max_iter: int,
    tol: float,
    name: str,
    identity: tuple[Any, ...],
    callback: Callable[[Minimum], Any] | None = None,
) -> Minimum:
    """Run `lbfgs` under `run_rounds`. With `max_iter=0`, only score the start."""

    def advance(state: Minimum) -> Minimum:
        allowed = min(_STEPS_PER_ROUND, max_iter - state.n_steps)
        end = lbfgs(objective, state.parameters, max_steps=allowed, tol=tol, memory=state.memory)
        steps = min(allowed, max(1, end.n_steps))  # one that found nothing lower counts
        out_of_steps = "max_iter" if max_iter else "start"
        is_last = state.n_steps + steps == max_iter
        return Minimum(
            parameters=end.parameters,
            loss=end.loss,
            n_steps=state.n_steps + steps,
            memory=end.memory,
            history=(*state.history, {"objective": end.loss, "steps": steps}),
            stop_reason="converged" if end.converged else out_of_steps if is_last else None,
        )

    first = Minimum(parameters=start)
    return run_rounds(advance, first, name=name, identity=identity, callback=callback, tol=tol)
