"""Choose a GASVM's scaling, metric, kernel width and cost by cross-validation on a sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from distml.core.sampling import stratified_sample, turns
from distml.data.rows import Rows
from distml.kernels.dense import KernelMap, add_rows, central_point, embed, kernel_between
from distml.learners.metric.megm.objective import typical_squared_distance
from distml.learners.svm.metrics import Recipe
from distml.learners.svm.outputs import by_class
from distml.learners.svm.pools import Settings, gram_of
from distml.learners.svm.solver import solve
from distml.optim.rounds import RoundState, run_rounds
from distml.runtime.jobs import side_by_side

_SAMPLE_ROWS, _SAMPLE_CLASSES, _FOLDS = 2000, 50, 4

# Pairs of (g, C) for the kernel exp(-g D / mean D). The first wins a tie.
_SHAPES = ((2.0, 10.0), (0.5, 10.0), (0.5, 1.0), (0.5, 1000.0), (0.125, 10.0), (8.0, 10.0))

# A lead of 1 over the best rival class counts as 2% of an error, and a tie as half.
_STEEPNESS = 4.0

# Outputs this close to the optimum's move a score far less than the draw of the folds does.
_TRIAL_TOL = 0.01


class Shape(NamedTuple):
    """A kernel's gamma, outright or `relative` to the mean squared distance, and the cost C."""

    gamma: float
    relative: bool
    C: float

    def gamma_for(self, mean_squared_distance: float) -> float:
        return self.gamma / mean_squared_distance if self.relative else self.gamma


def shapes_to_try(gamma: float | str, C: float | str) -> list[Shape]:
    """Return the usual shapes, with whichever of gamma and C is not "auto" held fixed."""
    shapes = (
        Shape(
            g if gamma == "auto" else float(gamma), gamma == "auto", c if C == "auto" else float(C)
        )
        for g, c in _SHAPES
    )
    return list(dict.fromkeys(shapes))


class Sample(NamedTuple):
    """Rows, and for each its class, its fold and its bound in every machine at C = 1."""

    rows: np.ndarray
    codes: np.ndarray
    folds: np.ndarray
    bounds: np.ndarray

    @classmethod
    def draw(cls, rows: Rows, codes: np.ndarray, bounds: np.ndarray, seed: int) -> "Sample":
        """Sample the largest classes. A class's only row is in no fold, so it always trains."""
        random = np.random.RandomState(seed)
        classes = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:_SAMPLE_CLASSES])
        members = np.flatnonzero(np.isin(codes, classes))
        picked = members[stratified_sample(codes[members], _SAMPLE_ROWS, random, 2 * _FOLDS)]
        renumbered = np.searchsorted(classes, codes[picked])
        folds = (turns(renumbered, random) + renumbered) % _FOLDS
        folds[np.bincount(renumbered)[renumbered] == 1] = -1
        machines = bounds if len(bounds) == 1 else bounds[classes]
        return cls(rows.select(picked).to_numpy(), renumbered, folds, machines[:, codes[picked]])


class Trial(NamedTuple):
    """A recipe and a shape, and their smoothed error on held-out rows."""

    recipe: Recipe
    shape: Shape
    error: float


@dataclass(frozen=True, kw_only=True)
class _State(RoundState):
    errors: np.ndarray | None = None


class Judge(NamedTuple):
    """Cross-validates recipes, learning each metric again in each fold."""

    sample: Sample
    shapes: Sequence[Shape]
    per_class: bool
    settings: Settings

    def trials(self, recipes: Sequence[Recipe]) -> list[Trial]:
        """Try every recipe with every shape."""

        def advance(_: _State) -> _State:
            jobs = [(self, r, fold) for r in recipes for fold in range(_FOLDS)]
            errors = np.reshape(side_by_side(_fold_errors, jobs), (len(recipes), _FOLDS, -1)).sum(
                axis=1
            )
            history = ({"objective": float(errors.min())},)
            return _State(errors=errors, history=history, stop_reason="converged")

        state = run_rounds(advance, _State(), name="GASVM-choice", identity=(self, recipes))
        assert state.errors is not None
        return [
            Trial(recipe, shape, float(error))
            for recipe, errors in zip(recipes, state.errors, strict=True)
            for shape, error in zip(self.shapes, errors, strict=True)
        ]


def _fold_errors(judge: Judge, recipe: Recipe, fold: int) -> np.ndarray:
    """Return one fold's share of each shape's error."""
    rows, codes, folds, bounds = judge.sample
    held = folds == fold
    if not held.any():
        return np.zeros(len(judge.shapes))
    if judge.per_class and recipe.learner is not None:
        groups = [((own > 0).astype(np.int32), own[None]) for own in bounds]
    else:
        groups = [(codes, bounds)]
    outputs = []
    for labels, own in groups:
        A, _ = recipe.learn(rows[~held], labels[~held])
        outputs.append(_held_out_outputs(judge, embed(rows, A), own, held))
    errors = np.array(
        [smoothed_errors(one, codes[held]) for one in np.concatenate(outputs, axis=1)]
    )
    # Each row counts by its cost in its own class's machine.
    weights = np.abs(bounds[0]) if len(bounds) == 1 else bounds.max(axis=0)
    return errors @ weights[held] / weights[folds >= 0].sum()


def _held_out_outputs(
    judge: Judge, points: np.ndarray, bounds: np.ndarray, held: np.ndarray
) -> np.ndarray:
    """Train on the other points, and return outputs of shape (shapes, machines, held rows)."""
    training = points[~held]
    settings = judge.settings._replace(tol=max(judge.settings.tol, _TRIAL_TOL))
    spread, origin = typical_squared_distance(training), central_point(training)
    gammas = np.array([shape.gamma_for(spread) for shape in judge.shapes])
    outputs = np.empty((len(gammas), len(bounds), held.sum()))
    for gamma in np.unique(gammas):
        kernel_map = KernelMap(origin, gamma**0.5)
        gram = gram_of(training, kernel_map, settings, filled=True)
        across = kernel_between(gram.points, kernel_map.place(points[held], gram.points.dtype))
        for index in np.flatnonzero(gammas == gamma).tolist():
            for row, own in enumerate(bounds[:, ~held] * judge.shapes[index].C):
                support, weights, intercept, _ = solve(gram, own, settings.tol)
                outputs[index, row] = intercept
                add_rows(outputs[index], 0, across, support, np.full_like(support, row), weights)
    return outputs


def smoothed_errors(outputs: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Score outputs of shape (machines, rows): near 1 for a clear error, near 0 for none.

    A count of errors is too coarse to choose by on a few hundred rows.
    """
    outputs = by_class(outputs).T
    is_own = codes[:, None] == np.arange(outputs.shape[1])
    lead = outputs[is_own] - np.where(is_own, -np.inf, outputs).max(axis=1)
    return expit(-_STEEPNESS * lead)
