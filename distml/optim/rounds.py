"""The round loop. Each round is a pure function of a small state, so a fit can be resumed."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from sklearn.exceptions import ConvergenceWarning

from distml.core.errors import warn_caller
from distml.core.progress import time_left
from distml.optim.checkpoint import Checkpoint
from distml.optim.forecast import rounds_left
from distml.runtime.settings import inside_task

logger = logging.getLogger("distml.progress")


@dataclass(frozen=True, kw_only=True)
class RoundState:
    """Subclasses add arrays and plain values.

    Each round appends a record to `history`, with at least its "objective", and the last one
    sets `stop_reason`. "max_iter" means that the steps ran out.
    """

    history: tuple[dict[str, Any], ...] = ()
    stop_reason: str | None = None


State = TypeVar("State", bound=RoundState)


def run_rounds(
    advance: Callable[[State], State],
    state: State,
    *,
    name: str,
    identity: tuple[Any, ...],
    callback: Callable[[State], Any] | None = None,
    tol: float = 1e-3,
) -> State:
    """Advance until a round gives a reason to stop, or `callback` returns True.

    `identity` holds the rows, labels and options that decide the result. A checkpoint is only
    resumed by a fit with the same identity and starting state. `tol`, the share of the objective
    that a last round gains, only serves to estimate the time left.
    """
    checkpoint = Checkpoint(name, (identity, vars(state)))
    state = replace(state, **checkpoint.load())
    while state.stop_reason is None:
        started = time.monotonic()
        state = advance(state)
        if callback is not None and callback(state) is True and state.stop_reason is None:
            state = replace(state, stop_reason="callback")
        else:
            checkpoint.save(vars(state))
        if not inside_task():  # one of dozens of small fits
            _report(name, state, time.monotonic() - started, tol)
    if state.stop_reason == "max_iter":
        message = f"{name} ran out of steps before it converged; raise max_iter or tol"
        warn_caller(message, ConvergenceWarning)
    return state


def _report(name: str, state: RoundState, seconds: float, tol: float) -> None:
    record = state.history[-1]
    figures = ", ".join(
        f"{key} {value:.6g}" if isinstance(value, float) else f"{key} {value}"
        for key, value in record.items()
    )
    outlook = "done" if state.stop_reason else time_left(seconds * rounds_left(state.history, tol))
    is_last = state.stop_reason is not None
    extra = {"learner": name, "figures": record, "outlook": outlook, "is_last": is_last}
    logger.info("%s round %d: %s; %s", name, len(state.history), figures, outlook, extra=extra)
