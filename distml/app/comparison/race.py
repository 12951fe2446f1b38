"""The rounds of a comparison, in which hopeless candidates drop out, and its table.

Candidates are tried on samples of one fold's training rows, if those are many, then on that whole
fold, and the few that remain on every fold. No choice depends on how long anything took, so
without a deadline the result is the same wherever it runs.
"""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from distml.app.comparison.candidates import Candidate
from distml.app.comparison.folds import MOST_SCORED_ROWS, Folds
from distml.app.comparison.scores import Losses, Score
from distml.app.comparison.trials import Bench, Job, Trial
from distml.app.workflow.parts import inseparable, merged
from distml.app.workflow.training import Preparation
from distml.core.names import listed
from distml.data.dataset import Dataset
from distml.learners.retrieval import count_classmates
from distml.optim.checkpoint import Checkpoint

logger = logging.getLogger("distml.progress")

# Each sample is this many times the last. Candidates drop out on the last two.
_GROWTH, _DECIDING_SAMPLES = 4, 2
_FEWEST_ROWS, _ROWS_PER_CLASS, _ROWS_PER_COLUMN = 500, 10, 2

# A hopeless candidate lags by this many standard errors. On a sample it lags by a further share of
# the leader's loss, as more rows may let it catch up.
_HOPELESS_ERRORS, _CATCHING_UP = 2.0, 0.15

# The favourite wins unless it lags by this many. On few rows, the least loss is mostly luck.
_UPSET_ERRORS = 1.5

# With n times the rows, a learner's loss is taken to fall by this power of n. Most fall faster.
_LEARNING_POWER = 0.15

# A fit's time is taken to grow as this power of its rows, which is more than most do.
_TIME_POWER = 1.3


def bench_for(
    data: Dataset,
    weights: np.ndarray | None,
    preparation: Preparation,
    score: Score,
    n_folds: int,
    seed: int,
) -> Bench:
    """Lay out the folds of data whose labels are codes."""
    codes, units = np.asarray(data.y), inseparable(data)
    if data.groups is None and data.lengths is not None:  # for the learners' own choices
        data = replace(data, groups=units)
    # If a fold would hold few of a query's classmates, retrieval is scored on whole classes.
    share = min(1 / n_folds, MOST_SCORED_ROWS / len(codes))
    is_by_class = score.is_retrieval and share * np.median(np.bincount(codes)[codes]) < 3
    is_by_class = is_by_class and (classes := merged(units, codes)).max() >= 2 * n_folds
    if not count_classmates(codes, units).any():
        raise ValueError(
            "each class is a single row, group or sequence, so nothing can be learned of a "
            "held-out row's class; are --label and --groups the right columns?"
        )
    folds = Folds(codes, classes if is_by_class else units, n_folds, seed)
    held_out = [folds.held_out(f, whole_units=is_by_class) for f in range(folds.n_scored)]
    return Bench(data, units, folds, held_out, preparation, score, weights)


class Race:
    """The favourite is the first of the candidates that is still in."""

    def __init__(self, bench: Bench, candidates: Sequence[Candidate], deadline: float) -> None:
        self.bench, self.candidates, self.deadline = bench, list(candidates), deadline
        self.alive = list(candidates)
        # Each candidate's trials in its last round, by fold.
        self.latest: dict[str, dict[int, Trial]] = {}
        self.failures: dict[str, str] = {}
        self._stand_in: Candidate | None = None
        data, folds = bench.data, bench.folds
        identity = [data.X, data.y, data.groups, data.lengths, data.schema, folds.count, folds.seed]
        identity += [bench.preparation, bench.score.is_retrieval, [c[:3] for c in candidates]]
        identity += [bench.weights]
        self._checkpoint = Checkpoint("compare", identity)
        self._trials = {key: Trial(*trial) for key, trial in self._checkpoint.load().items()}

    def run(self, *, drop_early: bool) -> None:
        """Run the rounds, and raise if no candidate comes through them."""
        sizes, folds = self._sample_sizes(), range(self.bench.folds.n_scored)
        deciding = sizes[-_DECIDING_SAMPLES:] if drop_early else []
        if self.deadline < math.inf:  # so that there is an answer, however short the time
            self._any_answer(sizes[0] if sizes else None)
            for size in sizes[: len(sizes) - len(deciding)]:
                self._round(self._on_sample(size))
        else:
            self._run_ahead(deciding)
        for size in deciding:
            if len(jobs := self._on_sample(size)) > 1 and self._round(jobs):
                self._drop_hopeless(jobs, _CATCHING_UP)
        if drop_early and len(folds) > 1 and self.alive:
            # The favourite stays in whatever happens, so its other folds can keep more cores busy.
            favourite, rivals = self.alive[0], [Job(rival, 0, None) for rival in self.alive[1:]]
            if self._round([Job(favourite, fold, None) for fold in folds] + rivals):
                self._drop_hopeless([Job(favourite, 0, None), *rivals], spared=favourite)
                self._drop_slow_behind(favourite)
        self._round([Job(candidate, fold, None) for candidate in self.alive for fold in folds])
        if not any(candidate.name in self.latest for candidate in self.alive):
            raise ValueError(f"no learner could be fitted: {next(iter(self.failures.values()))}")

    def affordable_rows(self, candidate: Candidate, seconds: float) -> int:
        """Count the rows that a candidate can be expected to take in some time."""
        trial = self._typical_trial(candidate.name)
        ratio = max(seconds / max(trial.fit_seconds, 1e-3), 1)
        return int(min(trial.n_rows * ratio ** (1 / _TIME_POWER), len(self.bench.data.X)))

    def allow_for_refit(self, seconds: float) -> None:
        """Let a quicker learner win, if the further rows that it has time for outweigh its lag."""
        winner = self.winner()
        scored = [c for c in self.candidates if 0 in self.latest.get(c.name, ())]
        tried = {c.name: self._typical_trial(c.name).n_rows for c in scored}
        allowed = {c.name: self.affordable_rows(c, seconds) for c in scored}

        def expected_loss(candidate: Candidate) -> float:
            growth = allowed[candidate.name] / tried[candidate.name]
            return self._losses(candidate, [0]).mean / growth**_LEARNING_POWER

        if winner.name in tried:
            # A loss on a much smaller sample says too little.
            rivals = [c for c in scored if 2 * tried[c.name] > tried[winner.name]]
            quicker = [c for c in rivals if allowed[c.name] > allowed[winner.name]]
            if (best := min([winner, *quicker], key=expected_loss)) is not winner:
                self._stand_in = best

    def winner(self) -> Candidate:
        """Return the favourite among those still in, unless the best of them is clearly better."""
        if self._stand_in:
            return self._stand_in
        finalists = [candidate for candidate in self.alive if candidate.name in self.latest]
        favourite, best = finalists[0], min(finalists, key=lambda c: self._losses(c).mean)
        if not (folds := self.latest[favourite.name].keys() & self.latest[best.name].keys()):
            return best
        lag, error = self._losses(favourite, folds).lag(self._losses(best, folds))
        return best if lag > _UPSET_ERRORS * error else favourite

    def table(self) -> list[dict[str, Any]]:
        """Return a record for each candidate: the winner, the other finalists, then the rest."""
        winner, ranks = self.winner(), ["winner", "finalist", "out of time", "dropped", "failed"]
        rows = []
        for candidate in self.candidates:
            status = "winner" if candidate is winner else self._status(candidate)
            loss = self._losses(candidate).mean if candidate.name in self.latest else math.inf
            record = {"learner": candidate.name, "status": status} | self._figures(candidate)
            rows.append((ranks.index(status), loss, record))
        return [record for *_, record in sorted(rows, key=lambda row: row[:2])]

    def seconds(self) -> dict[str, dict[str, float]]:
        return {
            name: {"fit_seconds": t.fit_seconds, "predict_seconds_per_row": t.seconds_per_row}
            for name, t in ((name, self._typical_trial(name)) for name in self.latest)
        }

    def _typical_trial(self, name: str) -> Trial:
        """Return the least times among the folds that needed a fit, as a first loads kernels."""
        trials = [trial for _, trial in sorted(self.latest[name].items())]
        trials = [trial for trial in trials if trial.fit_seconds] or trials
        return trials[0]._replace(
            fit_seconds=min(trial.fit_seconds for trial in trials),
            seconds_per_row=min(trial.seconds_per_row for trial in trials),
        )

    def _sample_sizes(self) -> list[int]:
        folds, n_columns = self.bench.folds, self.bench.data.X.shape[1]
        n_classes, size = int(folds.codes.max()) + 1, np.count_nonzero(folds.numbers)
        fewest = max(
            _FEWEST_ROWS, _ROWS_PER_CLASS * n_classes, _ROWS_PER_COLUMN * min(n_columns, 500)
        )
        sizes: list[int] = []
        while (size := size // _GROWTH) >= fewest:
            sizes.insert(0, int(size))
        return sizes

    def _on_sample(self, size: int) -> list[Job]:
        return [Job(c, 0, size) for c in self.alive if size >= c.fewest_rows]

    def _any_answer(self, size: int | None) -> None:
        for candidate in sorted(self.alive, key=lambda candidate: candidate.cost):
            if not self.latest:
                self._round([Job(candidate, 0, size)], math.inf)

    def _run_ahead(self, sizes: list[int]) -> None:
        """With a core for every job that the rounds might ask for, run all of those at once."""
        folds = range(self.bench.folds.n_scored)
        jobs = [Job(candidate, fold, None) for candidate in self.alive for fold in folds]
        jobs += [job for size in sizes for job in self._on_sample(size)]
        if self.bench.has_cores_for(jobs):
            self._run(jobs, math.inf)

    def _run(self, jobs: list[Job], deadline: float) -> None:
        pending = [job for job in jobs if _key(job) not in self._trials]
        if pending and time.time() < deadline:
            names = listed(list(dict.fromkeys(job.candidate.name for job in pending)))
            size = pending[0].size
            logger.info("comparing on %s: %s", f"{size:,} rows" if size else "whole folds", names)
            for batch in self.bench.run(pending, deadline):
                self._trials |= {_key(job): trial for job, trial in batch}
                self._checkpoint.save({key: tuple(t) for key, t in self._trials.items()})

    def _round(self, jobs: list[Job], deadline: float | None = None) -> bool:
        """Take in the results of jobs of one size, and tell whether there was time for all."""
        self._run(jobs, deadline or self.deadline)
        done = [job for job in jobs if _key(job) in self._trials]
        for name, (candidate, _, size) in {job.candidate.name: job for job in done}.items():
            own = {job.fold: self._trials[_key(job)] for job in done if job.candidate.name == name}
            self._record(candidate, own, size)
        return len(done) == len(jobs)

    def _record(self, candidate: Candidate, trials: dict[int, Trial], size: int | None) -> None:
        """A failure on a sample may be for want of rows, and so is forgiven."""
        failures = [trial.failure for trial in trials.values() if trial.failure is not None]
        if not failures:
            self.latest[candidate.name] = trials
            return
        self.failures[candidate.name] = failures[0]
        self.latest.pop(candidate.name, None)
        if size is None:
            self.alive.remove(candidate)

    def _drop_hopeless(
        self, jobs: list[Job], allowance: float = 0, spared: Candidate | None = None
    ) -> None:
        losses = [(c, self._losses(c, [0])) for c, _, _ in jobs if c.name in self.latest]
        for candidate, own in losses:
            leader = min((other for _, other in losses), key=lambda other: other.mean)
            lag, error = own.lag(leader)
            most = _HOPELESS_ERRORS * error + allowance * min(leader.mean, 1 - leader.mean)
            if lag > most and candidate is not spared:
                self.alive.remove(candidate)

    def _drop_slow_behind(self, favourite: Candidate) -> None:
        """A rival that does not lead on one fold hardly ever leads clearly on all."""
        if favourite.name in self.latest:
            bar, rivals = self._losses(favourite, [0]).mean, self.alive[1:]
            kept = [c for c in rivals if c.is_quick or self._losses(c).mean < bar]
            self.alive = [favourite, *kept]

    def _losses(self, candidate: Candidate, folds: Any = None) -> Losses:
        trials, bench = self.latest[candidate.name], self.bench
        folds = sorted(folds or trials)
        rows = np.concatenate([bench.held_out[fold] for fold in folds])
        outcomes = np.concatenate([np.asarray(trials[fold].outcomes) for fold in folds])
        weights, is_scored = bench.folds.weights(folds, rows), ~np.isnan(outcomes)
        weights = weights if bench.weights is None else weights * bench.weights[rows]
        rows, outcomes, weights = rows[is_scored], outcomes[is_scored], weights[is_scored]
        truth = bench.folds.codes[rows]
        units = np.unique(bench.folds.units[rows], return_inverse=True)[1]
        return Losses(bench.score.losses(truth, outcomes, weights), truth, units)

    def _status(self, candidate: Candidate) -> str:
        name, folds = candidate.name, range(self.bench.folds.n_scored)
        if candidate not in self.alive:
            return "dropped" if name in self.latest else "failed"
        is_done = all(_key(Job(candidate, fold, None)) in self._trials for fold in folds)
        return "finalist" if is_done and not self._stand_in else "out of time"

    def _figures(self, candidate: Candidate) -> dict[str, Any]:
        if (trials := self.latest.get(candidate.name)) is None:
            return {"score": None, "interval": None, "failure": self.failures.get(candidate.name)}
        score, losses = self.bench.score, self._losses(candidate)
        first = self._typical_trial(candidate.name)
        low, high = losses.interval(score, len(trials), len(self.candidates))
        return {
            "score": 1 - losses.mean if score.is_gain else losses.mean,
            "interval": [1 - high, 1 - low] if score.is_gain else [low, high],
            "folds": len(trials),
            "training_rows": first.n_rows,
            "scored_rows": len(losses.values),
            "model_bytes": first.n_bytes,
        }


def _key(job: Job) -> str:
    return f"{job.candidate.name}, fold {job.fold}, {job.size or 'all'} rows"
