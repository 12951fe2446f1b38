"""Fitting candidates on a fold, and what they make of its held-out rows."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, clone

from distml.app.comparison.candidates import Candidate
from distml.app.comparison.folds import Folds
from distml.app.comparison.scores import Score
from distml.app.workflow.parts import sequence_numbers, subset
from distml.app.workflow.retrieval import required_space
from distml.app.workflow.steps import apply, fit_steps, joined, through
from distml.app.workflow.training import Preparation
from distml.catalog import entry_of
from distml.core.errors import is_heard, muted
from distml.core.stored import stored_state
from distml.data.dataset import Dataset
from distml.data.rows import Rows
from distml.learners.retrieval import average_precisions
from distml.runtime.deadline import OutOfTime, finishing_by
from distml.runtime.jobs import count_in_turn, in_order, is_too_small_for_threads
from distml.runtime.settings import inside_task, thread_count

# Fits that run side by side would talk over each other.
logger = logging.getLogger("distml.progress")
logger.addFilter(lambda record: is_heard(record) or not inside_task())

# On more rows than this, a fit that may prove needless costs more than waiting to see.
_FEW_ROWS = 20_000


class Job(NamedTuple):
    """One fit. A `size` of None takes all the rows of the other folds."""

    candidate: Candidate
    fold: int
    size: int | None


class Trial(NamedTuple):
    """Each scored row's predicted class or average precision, or else why there is none."""

    outcomes: np.ndarray | None = None
    n_rows: int = 0
    fit_seconds: float = 0.0
    seconds_per_row: float = 0.0
    n_bytes: int | None = None
    failure: str | None = None


class _Split(NamedTuple):
    """A fold's rows after the shared steps. Of `test`, those at `scored` count."""

    train: Dataset
    test: Dataset
    scored: np.ndarray
    units: np.ndarray
    n_bytes: int
    fit_options: dict[str, Any]


@dataclass(frozen=True)
class Bench:
    """Runs jobs on one data set, whose labels are codes. `units` hold a row's near copies."""

    data: Dataset
    units: np.ndarray
    folds: Folds
    held_out: Sequence[np.ndarray]
    preparation: Preparation
    score: Score
    weights: np.ndarray | None

    def run(self, jobs: Sequence[Job], deadline: float) -> Iterator[list[tuple[Job, Trial]]]:
        """Yield the jobs' trials, a batch at a time, until the deadline."""
        jobs = sorted(jobs, key=self._share, reverse=True)
        count = count_in_turn(self._shape(jobs), list(map(self._share, jobs)))
        try:
            if together := jobs[count:]:
                # The longest first ends soonest, but the shortest first leaves most at a deadline.
                yield self._together(together if deadline == math.inf else together[::-1], deadline)
            yield from self._in_turn(jobs[:count], deadline)
        except OutOfTime:
            return

    def has_cores_for(self, jobs: Sequence[Job]) -> bool:
        """Tell whether some jobs are too short and too few to keep the cores busy."""
        shares, shape = list(map(self._share, jobs)), self._shape(jobs)
        n_threads = 1 if is_too_small_for_threads(shape) else thread_count()
        return shape[0] <= _FEW_ROWS and sum(shares) <= n_threads * max(shares)

    def _n_rows(self, job: Job) -> int:
        return job.size or int(np.count_nonzero(self.folds.numbers))

    def _share(self, job: Job) -> float:
        return job.candidate.cost * self._n_rows(job)

    def _shape(self, jobs: Sequence[Job]) -> tuple[int, int]:
        return max(map(self._n_rows, jobs)), self.data.X.shape[1]

    def _together(self, jobs: Sequence[Job], deadline: float) -> list[tuple[Job, Trial]]:
        alike = {_split_key(job): job for job in jobs}
        splits = {key: self._split(job, deadline) for key, job in alike.items()}
        calls = [
            (job.candidate.steps, *_unpacked(splits[_split_key(job)]), self.score, deadline)
            for job in jobs
        ]
        trials = in_order(_trial_on_arrays, calls, self._shape(jobs))
        return [(job, trial) for job, trial in zip(jobs, trials, strict=True) if trial]

    def _in_turn(self, jobs: Sequence[Job], deadline: float) -> Iterator[list[tuple[Job, Trial]]]:
        jobs = sorted(jobs, key=lambda job: (job.fold, job.candidate.cost))
        for key, job in {_split_key(job): job for job in jobs}.items():
            split = self._split(job, deadline)
            for job in (job for job in jobs if _split_key(job) == key):
                logger.info("trying %s on fold %d", job.candidate.name, job.fold + 1)
                yield [(job, _trial(job.candidate.steps, split, self.score, deadline))]

    def _split(self, job: Job, deadline: float) -> _Split:
        """Fit the steps that come before a learner, on this fold's training rows alone."""
        (candidate, fold, size), scored = job, self.held_out[job.fold]
        if candidate.is_sequential and (sequences := sequence_numbers(self.data)) is not None:
            training = self.folds.whole_sequences(fold, size, sequences)
            is_asked = np.isin(sequences, sequences[scored]) & (self.folds.numbers == fold)
            asked = np.flatnonzero(is_asked)
        else:
            training, asked = self.folds.training(fold, size), scored
        weights = None if self.weights is None else self.weights[training]
        with finishing_by(deadline), muted():
            preparation = candidate.preparation(self.preparation)
            steps, train = preparation.fit(subset(self.data, training), weights)
            train, test = replace(train, X=train.X.cached()), subset(self.data, asked)
            rows = through(steps, test.described(test.X) if self.preparation.encode else test.X)
            test = Dataset(rows.cached(), test.y, lengths=test.lengths)
        units = np.unique(self.units[asked], return_inverse=True)[1]
        options = {} if weights is None else {"sample_weight": weights}
        places = np.searchsorted(asked, scored)
        return _Split(train, test, places, units, _stored_bytes(steps), options)


def _split_key(job: Job) -> tuple[Any, ...]:
    return job.fold, job.size, job.candidate.is_sequential, job.candidate.standardize


def _unpacked(split: _Split) -> tuple[Rows, Rows, _Split]:
    """Rows travel as arguments of their own, and no more than their length stays in the split."""
    train, test = (
        replace(data, X=np.empty((len(data.X), 0)), feature_names=None) for data in split[:2]
    )
    return split.train.X, split.test.X, split._replace(train=train, test=test)


def _trial_on_arrays(
    steps: Sequence[Any],
    training: np.ndarray,
    asked: np.ndarray,
    split: _Split,
    score: Score,
    deadline: float,
) -> Trial | None:
    train = replace(split.train, X=Rows.from_array(training))
    test = replace(split.test, X=Rows.from_array(asked))
    try:
        return _trial(steps, split._replace(train=train, test=test), score, deadline)
    except OutOfTime:
        return None


def _trial(steps: Sequence[Any], split: _Split, score: Score, deadline: float) -> Trial:
    (train, test, scored, _, n_bytes, options), steps = split, [clone(step) for step in steps]
    n_rows, codes = len(train.X), np.asarray(train.y)
    if np.ptp(codes) == 0 and not score.is_retrieval:  # the other classes are all held out
        return Trial(np.full(len(scored), codes[0]), n_rows)
    try:
        with finishing_by(deadline), muted():
            started = time.perf_counter()
            fit_steps(steps, train.X, train, **options)
            fitted = time.perf_counter()
            outcomes = _outcomes(joined(steps), split, score)
            seconds_per_row = (time.perf_counter() - fitted) / len(test.X)
    except (ValueError, MemoryError) as error:
        return Trial(n_rows=n_rows, failure=str(error))
    size = n_bytes + _stored_bytes(steps) if all(map(entry_of, steps)) else None
    return Trial(outcomes, n_rows, fitted - started, seconds_per_row, size)


def _outcomes(model: Any, split: _Split, score: Score) -> np.ndarray:
    if not score.is_retrieval:
        return apply(model, "predict", split.test).to_numpy()[split.scored]
    space, codes = required_space(model, split.test.X).cached(), np.asarray(split.test.y)
    return average_precisions(space.queries(), space.gallery, codes, split.units, space.metric)


def _stored_bytes(value: Any) -> int:
    """Count the bytes of the arrays that a model file would hold."""
    if isinstance(value, BaseEstimator):
        value = stored_state(value)
    if isinstance(value, dict | list | tuple):
        return sum(map(_stored_bytes, value.values() if isinstance(value, dict) else value))
    return value.nbytes if isinstance(value, np.ndarray | Rows) else 0
