"""The path through C on many rows, by local steps and averaging.

In a stage, each share of the rows takes a few steps on its own, and the results are averaged. If
every share is a fair sample, that classifies as well as steps on all the rows at once, for the same
work. The cores then wait for one another twice a stage, and not at every step.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from distml.learners.gaussian.margin.hinge import Terms
from distml.learners.gaussian.margin.near_pairs import Batch
from distml.learners.gaussian.margin.objective import Objective
from distml.learners.gaussian.margin.solvers import STEPS_ON_PATH, Path, Solver, quasi_newton_steps
from distml.learners.gaussian.margin.square_roots import SquareRoots
from distml.learners.gaussian.margin.training_set import Loss
from distml.learners.gaussian.scores.coordinates import symmetric
from distml.optim.rounds import run_rounds

_SMOOTHING = 1.0


def follow_by_averaging(
    objective: Objective,
    values: Sequence[float],
    so_far: Path,
    solver: Solver,
    name: str,
    identity: Any,
) -> Path:
    """Do what `solvers.follow` does, for a loss whose leaves are fair samples."""
    loss, n_steps = objective.loss, min(solver.max_iter, STEPS_ON_PATH["lbfgs"])
    assert isinstance(loss, Loss)
    local = solver._replace(max_iter=n_steps, tol=0.0)
    at_end: dict[int, Terms] = {}  # of a stage, which is where the next one starts

    def advance(path: Path) -> Path:
        current, done = replace(objective, C=values[len(path.stages)]), len(path.stages)
        start = path.stages[-1] if done else current.shrunk_start()
        terms = at_end.pop(done) if done in at_end else loss(start, _SMOOTHING, 2)
        first = current.with_traces(start, terms)
        roots = SquareRoots(start, first.gradient, current.preconditioner(first))
        problem = (loss.terms, current.trace_weights, current.C * loss.n_rows, roots, local)
        end = symmetric(loss.batches.reduce(_local_steps, *problem)) / loss.n_rows
        at_end[done + 1] = terms = loss(end, _SMOOTHING, 2 if done + 1 < len(values) else 0)
        value = current.with_traces(end, terms).exact
        record = {"objective": value, "C": current.C, "steps": n_steps}
        return path.extended(end, record, len(values))

    identity = (identity, objective.trace_weights, values, local, "averaging")
    return run_rounds(advance, so_far, name=name, identity=identity)


def _local_steps(
    batches: Iterable[Batch],
    terms: Callable[..., Terms],
    trace_weights: np.ndarray,
    total_weight: float,
    roots: SquareRoots,
    solver: Solver,
) -> np.ndarray:
    """Descend as if these were all the rows. Return the matrices, times the number of rows."""
    batches = list(batches)
    n_rows = sum(len(batch.codes) for batch in batches)
    own = Objective(partial(terms, batches), np.empty(0), trace_weights, total_weight / n_rows)
    smoothed = partial(own, smoothing=_SMOOTHING)
    return n_rows * quasi_newton_steps(smoothed, roots, None, solver.max_iter, solver)[0]
