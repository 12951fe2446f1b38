"""Choose a GASVM's scaling, metric, kernel width, cost and kind of SVM on held-out rows.

Everything is first compared on a small sample. With many rows that is only a start: more rows
favour a richer metric and a narrower kernel, so the best is learned again and tuned on larger ones.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from distml.data.distinct import Distinct
from distml.learners.metric.megm.estimator import MEGM
from distml.learners.svm.metrics import Learned, Recipe, metric_sample
from distml.learners.svm.pools import Settings
from distml.learners.svm.samples import Sampler
from distml.learners.svm.trials import Candidate, Hyperparameters, Trial, Validation

# Past this, a sample cannot fix a metric, and trying costs the square of the columns.
MOST_LEARNED_COLUMNS = 1000

# Pairs of (g, C) for the kernel exp(-g D / mean D) and rows of weight 1. The first wins a tie.
_FIRST_GRID = ((2.0, 10.0), (0.5, 10.0), (0.5, 1.0), (0.5, 1000.0), (0.125, 10.0), (8.0, 10.0))
_GAMMA_STEP, _COST_STEP, _MOST_STEPS = 2, 5, 8

# A learned metric is tried at the Euclidean one's best pairs, and at the others if it then leads.
_LIKELY_POINTS = 3

# A metric that is only to be compared can do with fewer voters.
_ROUGH_MEGM = {"max_voters": 500}

# The rows that train in the first trials, in later exact ones and in those on landmarks.
_FIRST_ROWS, _EXACT_ROWS, _LANDMARK_ROWS, _HELD_OUT_ROWS = 2000, 8000, 32_000, 4000

_TRIAL_LANDMARKS, _MOST_LANDMARKS, _ROWS_PER_LANDMARK = 1024, 4096, 10

# Each misplaced row is a support vector, so exact SVMs take time with the rows times their number.
_MOST_EXACT_PAIRS = 10**9

# A class needs some landmarks. With its own metric it has a basis to itself, which can be smaller.
_FEWEST_CLASS_LANDMARKS, _PER_CLASS_SAVING = 8, 4


class Choice(NamedTuple):
    """`learned` is the map for all the machines, if it is known already. `rows` are a sample."""

    recipe: Recipe
    learned: Learned | None
    hyperparameters: Hyperparameters
    n_landmarks: int | None
    rows: np.ndarray


@dataclass(kw_only=True)
class Chooser:
    """The training rows, and the options as the user gave them. `tried` gathers every trial."""

    data: Distinct
    bounds: np.ndarray
    learner: Any
    per_class: bool
    gamma: float | str
    C: float | str
    n_landmarks: int | str | None
    metric_rows: int | None
    settings: Settings
    seed: int
    tried: list[Trial] = field(default_factory=list)

    def choose(self, scalings: list[Recipe]) -> Choice:
        """Choose among some scalings, and all else that is open."""
        sampler = Sampler(self.data, self.bounds, self.seed)
        if sampler.n_rows > _EXACT_ROWS:
            return self._choose_for_many_rows(sampler, scalings)
        first = Validation(sampler.folded(_FIRST_ROWS), self.settings)
        n_landmarks = None if isinstance(self.n_landmarks, str) else self.n_landmarks
        grid, recipe = self._first_grid(self.gamma), scalings[0]._replace(learner=self.learner)
        is_settled = self.learner is not None and len(grid) == len(scalings) == 1
        if is_settled or not first.sample.held_out():
            return Choice(recipe, None, grid[0], n_landmarks, first.sample.rows)
        best = _best(self._screen(first, scalings))
        if n_landmarks:
            best = self._climb(first._replace(n_landmarks=self._trial_landmarks()), best)
        recipe = best.candidate.recipe
        return Choice(recipe, None, best.hyperparameters, n_landmarks, first.sample.rows)

    def _choose_for_many_rows(self, sampler: Sampler, scalings: list[Recipe]) -> Choice:
        training, held_out = sampler.split()
        held_out = sampler.draw(held_out, _HELD_OUT_ROWS)

        def validation(size: int, n_landmarks: int | None = None, step: int = 1) -> Validation:
            sample = sampler.with_held_out(sampler.draw(training, size), held_out[::step])
            return Validation(sample, self.settings, n_landmarks)

        first = validation(_FIRST_ROWS, step=2)
        trials = self._screen(first, scalings)
        plain = [trial for trial in trials if trial.candidate.recipe.learner is None]
        best = _best(plain) if plain and not _best(trials).beats(_best(plain)) else _best(trials)
        exact = validation(min(_EXACT_ROWS, sampler.n_rows // 3))
        if self._needs_landmarks(best):
            larger = validation(_LANDMARK_ROWS, self._trial_landmarks())
            best = self._climb(larger, self._relearned(larger, training, best, scalings[0]))
            best = self._exact_if_better(exact, best, _best(trials).hyperparameters)
        elif best.candidate.recipe.learner is None:
            best = self._climb(exact, best)
        else:
            best = self._climb(exact, self._relearned(exact, training, best, scalings[0]))
        recipe, (maps,) = best.candidate
        n_landmarks = self._final_landmarks() if best.n_landmarks else None
        learned = None if self.per_class else maps[0]
        return Choice(recipe, learned, best.hyperparameters, n_landmarks, first.sample.rows)

    def _screen(self, validation: Validation, scalings: list[Recipe]) -> list[Trial]:
        """Choose the scaling under the Euclidean metric, and return the trials of the learners."""
        start, grid, plain = scalings[0], self._first_grid(self.gamma), []
        if self.learner is None or len(scalings) > 1:
            # A gamma that comes with a learner says nothing about the Euclidean metric.
            own_grid = grid if self.learner is None else self._first_grid("auto")
            plain = self._try(validation, validation.candidates(scalings, False), own_grid)
            start = _best(plain).candidate.recipe
        recipes = [start._replace(learner=learner) for learner in self._learners()]
        if self.learner is not None:
            return self._try(validation, validation.candidates(recipes, self.per_class), grid)
        candidates = validation.candidates(recipes, self.per_class, **_ROUGH_MEGM)
        ranked = sorted(plain, key=attrgetter("error"))
        points = [trial.hyperparameters for trial in ranked if trial.candidate.recipe is start]
        trials = plain + self._try(validation, candidates, points[:_LIKELY_POINTS])
        if (best := _best(trials)).candidate.recipe.learner is not None:
            trials += self._try(validation, [best.candidate], points[_LIKELY_POINTS:])
        return trials

    def _learners(self) -> list[Any]:
        """The first gains most from more rows."""
        if self.learner is not None:
            return [self.learner]
        if self.data.rows.shape[1] > MOST_LEARNED_COLUMNS:
            return []
        return [MEGM(), MEGM(diagonal=True, alpha=0.0, sparsity=1.0)]

    def _relearned(
        self, validation: Validation, training: np.ndarray, best: Trial, start: Recipe
    ) -> Trial:
        """Learn the best metric again from more rows, and the richest, and return the better.

        The richest begins at `start`, as enough rows find a use for columns that raw units hide.
        """
        if self.per_class:
            return best
        winner = best.candidate.recipe
        given = metric_sample(self.data, training, self.metric_rows, self.seed)
        richest = [start._replace(learner=learner) for learner in self._learners()[:1]]
        recipes = {(one.scaling, repr(one.learner)): one for one in (winner, *richest)}.values()
        candidates = [Candidate(recipe, [[recipe.learn(*given)]]) for recipe in recipes]
        # On few overlapping rows a hinge prefers a far wider kernel than landmarks do.
        usual = self._first_grid(self.gamma)[:1] if validation.n_landmarks else []
        point = max([best.hyperparameters, *usual], key=attrgetter("gamma"))
        if len(candidates) == 1:
            return best._replace(candidate=candidates[0], hyperparameters=point)
        return _best(self._try(validation, candidates, [point]))

    def _climb(self, validation: Validation, best: Trial) -> Trial:
        """Move gamma or C a step at a time, for as long as held-out rows clearly gain."""
        is_scored = (best.n_rows, best.n_landmarks) == (validation.n_rows, validation.n_landmarks)
        known = {best.hyperparameters: best} if is_scored else {}
        for _ in range(_MOST_STEPS):
            near = [best.hyperparameters, *self._neighbors(best.hyperparameters)]
            grid = [point for point in near if point not in known]
            known |= zip(grid, self._try(validation, [best.candidate], grid), strict=True)
            here, best = known[near[0]], _best([known[point] for point in near])
            if not best.beats(here):
                return here
        return best

    def _exact_if_better(self, exact: Validation, best: Trial, first: Hyperparameters) -> Trial:
        """Where exact SVMs can be afforded, take them if they do clearly better."""
        if self.n_landmarks != "auto" or best.error * len(self.data.rows) ** 2 > _MOST_EXACT_PAIRS:
            return best
        # Fine detail may only begin to show on these rows, and under a narrower kernel still.
        is_narrowest = first.relative and first.gamma == max(_FIRST_GRID)[0]
        narrower = self._neighbors(first)[:1] if is_narrowest else []
        grid = list(dict.fromkeys([best.hyperparameters, first, *narrower]))
        rival = _best(self._try(exact, [best.candidate], grid))
        same_rows = exact._replace(n_landmarks=best.n_landmarks)
        if not rival.beats(*self._try(same_rows, [best.candidate], grid[:1])):
            return best
        return self._climb(exact, rival)

    def _needs_landmarks(self, best: Trial) -> bool:
        if self.n_landmarks != "auto":
            return self.n_landmarks is not None
        has_enough = len(self.bounds) * _FEWEST_CLASS_LANDMARKS <= _MOST_LANDMARKS
        return has_enough and best.error * len(self.data.rows) > _MOST_LANDMARKS

    def _final_landmarks(self) -> int:
        if not isinstance(self.n_landmarks, str | None):
            return self.n_landmarks
        count = max(
            len(self.data.rows) // _ROWS_PER_LANDMARK, _FEWEST_CLASS_LANDMARKS * len(self.bounds)
        )
        return self._for_each_basis(int(np.clip(count, _TRIAL_LANDMARKS, _MOST_LANDMARKS)))

    def _trial_landmarks(self) -> int:
        return min(self._final_landmarks(), self._for_each_basis(_TRIAL_LANDMARKS))

    def _for_each_basis(self, count: int) -> int:
        return count // _PER_CLASS_SAVING if self.per_class else count

    def _try(
        self, validation: Validation, candidates: list[Candidate], grid: list[Hyperparameters]
    ) -> list[Trial]:
        trials = validation.trials(candidates, grid) if candidates and grid else []
        self.tried += trials
        return trials

    def _first_grid(self, gamma: float | str) -> list[Hyperparameters]:
        """Return the usual pairs, with whichever of gamma and C is not "auto" held fixed."""
        is_open, usual_weight = gamma == "auto", np.median(self.data.row_weights)
        points = (
            Hyperparameters(
                g if is_open else float(gamma),
                is_open,
                _shortened(c / usual_weight) if self.C == "auto" else float(self.C),
            )
            for g, c in _FIRST_GRID
        )
        return list(dict.fromkeys(points))

    def _neighbors(self, point: Hyperparameters) -> list[Hyperparameters]:
        gammas = [point.gamma * _GAMMA_STEP, point.gamma / _GAMMA_STEP] * (self.gamma == "auto")
        costs = [point.C * _COST_STEP, point.C / _COST_STEP] * (self.C == "auto")
        wider = [point._replace(gamma=g) for g in gammas]
        return wider + [point._replace(C=_shortened(cost)) for cost in costs]


def _shortened(cost: float) -> float:
    """Drop the last digits, so that a step back returns to the same cost."""
    return float(f"{cost:.6g}")


def _best(trials: Sequence[Trial]) -> Trial:
    return min(trials, key=attrgetter("error"))
