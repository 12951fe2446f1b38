"""Score a metric, a kernel width and a cost by training SVMs on a sample and holding rows out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from distml.data.rows import Rows
from distml.kernels.dense import typical_squared_distance
from distml.learners.svm.landmarks.descent import train_on_landmarks
from distml.learners.svm.metrics import Learned, Recipe, groups_of
from distml.learners.svm.outputs import Expansion, by_class
from distml.learners.svm.pools import Problem, Settings, joined, solve_pool
from distml.learners.svm.samples import Sample
from distml.optim.checkpoint import remembered
from distml.optim.rounds import RoundState, run_rounds
from distml.runtime.jobs import in_groups, in_order

# A usual lead over the best rival class counts as 0.03% of an error, and a tie as half. Where
# classes are apart, it is from one side of the margin to the other.
_STEEPNESS, _MARGIN = 8.0, 2.0

# Machines this close to the optimum move a score far less than the draw of the rows does.
_EXACT_TOL, _LANDMARK_TOL = 0.01, 0.05

# Up to so many rows, or with so many machines, one filled kernel beats a job for each machine.
_MOST_FILLED_ROWS, _MANY_MACHINES = 4096, 16

# Chance passes for a gain one time in forty.
_STANDARD_ERRORS = 2


class Hyperparameters(NamedTuple):
    """A kernel's gamma, outright or `relative` to the mean squared distance, and the cost C."""

    gamma: float
    relative: bool
    C: float

    def gamma_for(self, mean_squared_distance: float) -> float:
        return self.gamma / mean_squared_distance if self.relative else self.gamma


class Candidate(NamedTuple):
    """A recipe, and for each fold what it learned: one map for all the machines, or one each."""

    recipe: Recipe
    maps: Sequence[Sequence[Learned]]


class Trial(NamedTuple):
    """What was tried, and its weighted shares of the smoothed error, row by row."""

    candidate: Candidate
    hyperparameters: Hyperparameters
    n_landmarks: int | None
    n_rows: int
    shares: np.ndarray

    @property
    def error(self) -> float:
        return float(self.shares.sum())

    def beats(self, other: "Trial") -> bool:
        """Tell whether this errs less on the same rows, by more than chance."""
        gains = other.shares - self.shares
        return bool(gains.sum() > _STANDARD_ERRORS * gains.std() * len(gains) ** 0.5)


@dataclass(frozen=True, kw_only=True)
class _State(RoundState):
    shares: np.ndarray | None = None


class Validation(NamedTuple):
    """Trials on one sample: of exact SVMs, or of SVMs on `n_landmarks`."""

    sample: Sample
    settings: Settings
    n_landmarks: int | None = None

    @property
    def n_rows(self) -> int:
        """How many rows train, in the first fold."""
        return int(np.sum(~self.sample.held_out()[0]))

    def fills_kernel(self, n_rows: int) -> bool:
        """Tell whether the machines on so many rows share one whole kernel."""
        many = len(self.sample.bounds) >= _MANY_MACHINES
        return n_rows <= _MOST_FILLED_ROWS or many

    def candidates(
        self, recipes: Sequence[Recipe], per_class: bool, **options: Any
    ) -> list[Candidate]:
        """Learn each recipe's maps again in each fold, with some `options` of the learners set."""
        rows, codes, _, groups, _, bounds = self.sample
        labelings = [(own > 0)[codes].astype(np.int32) for own in bounds] if per_class else [codes]
        folds = self.sample.held_out()
        learners = [r.with_options(options) for r in recipes if r.learner is not None]
        jobs = [(r, rows, y, groups, held) for r in learners for held in folds for y in labelings]

        def learn() -> list[Learned]:
            if len(jobs) == len(learners):  # a lone fit for each can use all the cores itself
                return [_learned(*job) for job in jobs]
            return in_order(_learned, jobs, rows.shape)

        learned = iter(remembered("GASVM-maps", jobs, learn) if jobs else ())
        return [
            Candidate(recipe, [[next(learned) for _ in labelings] for _ in folds])
            if recipe.learner is not None
            else Candidate(recipe, [[(recipe.factors, [])] for _ in folds])
            for recipe in recipes
        ]

    def trials(
        self, candidates: Sequence[Candidate], grid: Sequence[Hyperparameters]
    ) -> list[Trial]:
        """Try every candidate at every point of a grid."""

        def advance(_: _State) -> _State:
            shares = self._shares(self._outputs(candidates, grid))
            history = ({"objective": float(shares.sum(axis=-1).min())},)
            return _State(shares=shares, history=history, stop_reason="converged")

        identity = (self, [[A for fold in c.maps for A, _ in fold] for c in candidates], grid)
        state = run_rounds(advance, _State(), name="GASVM-choice", identity=identity)
        assert state.shares is not None
        return [
            Trial(candidate, point, self.n_landmarks, self.n_rows, own)
            for candidate, shares in zip(candidates, state.shares, strict=True)
            for point, own in zip(grid, shares, strict=True)
        ]

    def _outputs(
        self, candidates: Sequence[Candidate], grid: Sequence[Hyperparameters]
    ) -> np.ndarray:
        """Return shape (candidates, grid, machines, rows held out)."""
        folds, bounds = self.sample.folds, self.sample.bounds
        work = [
            (index, held, *shared)
            for index, candidate in enumerate(candidates)
            for held, maps in zip(self.sample.held_out(), candidate.maps, strict=True)
            for shared in self._shared_work(grid, maps, int(np.sum(~held)))
        ]
        n_machines, places, jobs = sum(len(pairs) for *_, pairs in work), [], []
        for index, held, A, pairs in work:
            # Threads that would be idle fill the same kernel again, for a part of its machines.
            for part in [pairs] if self.n_landmarks else in_groups(pairs, len(pairs) / n_machines):
                points, machines = np.transpose(part)
                costs = np.array([grid[point].C for point in points])[:, None]
                places.append((index, points[:, None], machines[:, None], held[folds >= 0]))
                jobs.append((self, held, A, grid[points[0]], costs * bounds[machines]))
        outputs = np.empty((len(candidates), len(grid), len(bounds), int(np.sum(folds >= 0))))
        # The longest have many machines, or a narrow kernel.
        turns = sorted(range(len(jobs)), key=lambda i: (-len(jobs[i][-1]), -jobs[i][-2].gamma))
        found = in_order(_held_out_outputs, [jobs[turn] for turn in turns], self.sample.rows.shape)
        for turn, values in zip(turns, found, strict=True):
            outputs[places[turn]] = values
        return outputs

    def _shared_work(
        self, grid: Sequence[Hyperparameters], maps: Sequence[Learned], n_rows: int
    ) -> Iterator[tuple[np.ndarray, list[tuple[int, int]]]]:
        """Yield a map, and the pairs of a grid's point and a machine that can share its kernel."""
        machines = list(range(len(self.sample.bounds)))
        order = sorted(range(len(grid)), key=lambda point: grid[point].gamma)
        by_width = not self.n_landmarks and self.fills_kernel(n_rows)
        is_shared = len(maps) == 1 and (by_width or self.n_landmarks)
        for _, points in groupby(order, lambda point: grid[point].gamma if by_width else point):
            own = list(points)
            for group in [machines] if is_shared else [[machine] for machine in machines]:
                yield maps[group[0] % len(maps)][0], list(product(own, group))

    def _shares(self, outputs: np.ndarray) -> np.ndarray:
        """Each row counts by its cost in its own class's machine."""
        _, codes, row_weights, _, folds, bounds = self.sample
        codes = codes[folds >= 0]
        weights = (np.abs(bounds[0]) if len(bounds) == 1 else bounds.max(axis=0))[codes]
        weights *= row_weights[folds >= 0]
        # Many rows are worth measuring the usual lead on, as it differs with the cost and the loss.
        usual_lead = _MARGIN if folds.max() > 0 else None
        errors = [[smoothed_errors(one, codes, usual_lead) for one in own] for own in outputs]
        return np.array(errors) * weights / weights.sum()


def _learned(
    recipe: Recipe,
    rows: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray | None,
    held: np.ndarray,
) -> Learned:
    return recipe.learn(rows[~held], labels[~held], groups_of(groups, ~held))


def _held_out_outputs(
    validation: Validation,
    held: np.ndarray,
    A: np.ndarray,
    width: Hyperparameters,
    bounds: np.ndarray,
) -> np.ndarray:
    """Train on the other rows, and return outputs of shape (machines, rows held out)."""
    (rows, codes, row_weights, *_), settings, n_landmarks = validation
    training, labels = rows[~held], (codes[~held], row_weights[~held])
    metric = A * width.gamma_for(typical_squared_distance(training, A)) ** 0.5
    if n_landmarks:
        listed = Rows.from_array(training), *labels, np.arange(len(training))
        basis = train_on_landmarks(*listed, bounds, metric, n_landmarks, _LANDMARK_TOL, seed=0)
        return Expansion.of(*basis, metric).rounded(1e-4).outputs(rows[held])
    problem = Problem(bounds, metric, settings._replace(tol=max(settings.tol, _EXACT_TOL)))
    is_filled = validation.fills_kernel(len(training))
    support, _, weights, intercepts = joined(solve_pool(training, *labels, problem, is_filled))
    if is_filled:  # on all the rows, so that it does not matter which machines share the job
        weights, used = np.zeros((len(bounds), len(training))), weights
        weights[:, support] = used
    vectors = training if is_filled else training[support]
    expansion = Expansion.of(vectors, weights, intercepts, metric, apart=True)
    return expansion.rounded(1e-4).outputs(rows[held])


def smoothed_errors(
    outputs: np.ndarray, codes: np.ndarray, usual_lead: float | None = None
) -> np.ndarray:
    """Score outputs of shape (machines, rows): near 1 for a clear error, near 0 for none.

    A count of errors is too coarse to choose by on a few hundred rows.
    """
    outputs, rows = by_class(outputs).copy(), np.arange(len(codes))
    own, outputs[codes, rows] = outputs[codes, rows], -np.inf
    leads = own - outputs.max(axis=0)
    return expit(-_STEEPNESS * leads / (usual_lead or np.abs(leads).mean() or 1.0))
