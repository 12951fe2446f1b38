"""The classifier that chooses its own learner."""

import logging
import time
from dataclasses import KW_ONLY, dataclass, replace
from inspect import signature
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from distml.app.comparison.candidates import Shape, candidates_for
from distml.app.comparison.folds import sampled_whole
from distml.app.comparison.race import Race, bench_for
from distml.app.comparison.scores import SCORES, score_name
from distml.app.workflow.durations import announce_duration
from distml.app.workflow.parts import sequence_numbers, subset
from distml.app.workflow.steps import joined, steps_of
from distml.app.workflow.training import Preparation, fit_learner, with_names
from distml.core.errors import warn_caller
from distml.core.labels import Classifier, encode_groups, encode_labels
from distml.core.options import check_count
from distml.core.sampling import stratified_sample
from distml.core.stored import Stored
from distml.core.weights import checked_weights
from distml.data.dataset import Dataset
from distml.data.hdf5.rows import lazy_rows
from distml.data.inputs import as_rows
from distml.data.layout import Layout
from distml.data.tables.inputs import table_rows
from distml.learners.gaussian.hmm.sequences import sequence_edges
from distml.runtime.deadline import as_seconds

logger = logging.getLogger(__name__)

# The comparison's share of a time limit, if the winner is then to be fitted.
_COMPARING_SHARE = 0.65

# No rows are left out to save less time than this.
_LEAST_SECONDS = 1.0


def _winner_has(method: str) -> Any:
    return lambda self: (
        not hasattr(self, "best_estimator_") or hasattr(self.best_estimator_, method)
    )


@dataclass(eq=False, repr=False)
class AutoClassifier(Classifier, BaseEstimator):
    """Cross-validate the learners that suit the data, and fit the winner on all the rows.

    Parameters
    ----------
    learners : "auto", list of str or dict
        Which to compare, by their names in `distml train`, as in "lmnn,gasvm". The first wins
        unless another is clearly better. In Python, a dict gives names to your own estimators.
    scoring : {"error", "balanced_error", "macro_f1", "map_at_r"}
        What the winner is best at.
    n_folds : int
        How many parts the rows are cut into. Each is held out in turn.
    drop_early : bool
        Whether learners that are clearly behind drop out, after a sample or one fold.
    time_limit : float, str or None
        Seconds, or a time such as 10m, for the whole. The result then depends on the machine.
    standardize, normalize : bool
        These and `pca` are the steps of `distml train`, and come before every learner. So does a
        `TableEncoder` if the table needs one. All are fitted inside each fold.
    pca : int, float or None
        The principal components to keep, or their share of the variance. None keeps 0.95 above
        500 columns, and 0 keeps the columns as they are.
    refit : bool
        Whether to fit the winner. Without that there is only the table.
    random_state : int, RandomState or None
        Seeds the folds, the samples and the learners.

    Attributes
    ----------
    winner_ : str
        The winner's name.
    best_estimator_ : estimator
        The winner after its steps, fitted on all the rows.
    sample_indices_ : ndarray or None
        The rows that it was fitted on, if some had no weight or a time limit left no room for all.
    results_ : list of dict
        The table, with the winner first. Each has the "learner", its "status", its "score" and
        that score's "interval", and from the last fits its "folds", "training_rows",
        "scored_rows" and "model_bytes".
    seconds_ : dict
        Each learner's "fit_seconds" and "predict_seconds_per_row". Times differ from run to run,
        so they are no part of a saved model.
    classes_ : ndarray of shape (n_classes,)
    """

    __metadata_request__fit = dict.fromkeys(["groups", "lengths"], True)

    learners: Any = "auto"
    _: KW_ONLY
    scoring: str = "error"
    n_folds: int = 3
    drop_early: bool = True
    time_limit: float | str | None = None
    standardize: bool = False
    pca: float | None = None
    normalize: bool = False
    refit: bool = True
    random_state: Any = 0

    _stored = Stored(
        "winner_",
        "best_estimator_",
        "sample_indices_",
        "results_",
        "classes_",
        unsaved=("seconds_",),
    )

    def fit(
        self, X: Any, y: Any, groups: Any = None, lengths: Any = None, *, sample_weight: Any = None
    ) -> Self:
        """Compare the learners, and fit the winner.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A frame may have gaps, categories and dates.
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), optional
            No group, such as a speaker, has rows in two folds.
        lengths : array-like of shape (n_sequences,), optional
            Of the consecutive sequences that the rows form. None is split between folds.
        sample_weight : array-like of shape (n_samples,), optional
            Weighs the rows in the fits and in the scores. Only learners that take weights compete.

        Returns
        -------
        self
        """
        is_table = hasattr(X, "columns") or lazy_rows(X) is not None
        rows = table_rows(X, Layout()) if is_table else as_rows(X, self)
        classes, codes = encode_labels(y, len(rows), any_number=True)
        table = Dataset(
            replace(rows, names=None, schema=None),
            classes[codes],
            encode_groups(groups, len(rows)),
            None if lengths is None else np.diff(sequence_edges(lengths, len(rows))),
            None if rows.names is None else np.array(rows.names),
            schema=rows.schema,
        )
        preparation = Preparation(self.standardize, self.pca, self.normalize)
        weights = checked_weights(sample_weight, len(rows))
        return self._fit(*preparation.suited_to(table), time.time(), weights)

    def predict(self, X: Any, lengths: Any = None) -> Any:
        """Return the winner's labels. Only a learner of sequences uses `lengths`."""
        return self._ask("predict", X, lengths)

    @available_if(_winner_has("predict_proba"))
    def predict_proba(self, X: Any, lengths: Any = None) -> Any:
        """Return the winner's probabilities, if it has any."""
        return self._ask("predict_proba", X, lengths)

    @available_if(lambda self: SCORES[score_name(self.scoring)].is_retrieval)
    def transform(self, X: Any) -> Any:
        """With the score "map_at_r", map rows to where the winner searches them."""
        self._require_winner()
        steps = [step for step in steps_of(self) if hasattr(step, "transform")]
        return joined(steps).transform(X) if steps else X

    def _require_winner(self) -> None:
        unfitted = None if self.refit else "with refit=False there is a table, but no model"
        check_is_fitted(self, "best_estimator_", msg=unfitted)

    def _ask(self, name: str, X: Any, lengths: Any) -> Any:
        self._require_winner()
        takes_lengths = "lengths" in signature(getattr(steps_of(self)[-1], name)).parameters
        return getattr(self.best_estimator_, name)(
            X, **{"lengths": lengths} if takes_lengths else {}
        )

    def _check_options(self) -> None:
        as_seconds("time_limit", self.time_limit)
        check_count("n_folds", self.n_folds, minimum=2)
        score_name(self.scoring)

    def _fit(
        self,
        preparation: Preparation,
        table: Dataset,
        started: float,
        sample_weight: np.ndarray | None = None,
    ) -> Self:
        """Fit on a table that the preparation has been suited to. The time limit has `started`."""
        self._check_options()
        limit = as_seconds("time_limit", self.time_limit)
        for name in vars(self).keys() & {"best_estimator_", "feature_names_in_"}:
            delattr(self, name)
        weights, kept = sample_weight, None
        if weights is not None and not weights.all():
            kept = np.flatnonzero(weights)
            table, weights = subset(table, kept), weights[kept]
        table = table if table.X.in_place else replace(table, X=table.X.cached())
        comparing = limit * (_COMPARING_SHARE if self.refit else 1)
        race = self._compare(preparation, table, weights, started + comparing)
        if self.refit:
            seconds = max(started + limit - time.time(), _LEAST_SECONDS)
            race.allow_for_refit(seconds)
            sample = _affordable_sample(race, seconds)
            self._fit_winner(race, replace(table, groups=race.bench.data.groups), sample)
            self.sample_indices_ = (
                sample if kept is None else kept[... if sample is None else sample]
            )
        self.winner_, self.results_, self.seconds_ = (
            race.winner().name,
            race.table(),
            race.seconds(),
        )
        self.n_features_in_ = table.X.shape[1]
        with_names([self], table)
        table.X.verify()
        return self

    def _compare(
        self, preparation: Preparation, table: Dataset, weights: np.ndarray | None, deadline: float
    ) -> Race:
        score, seed = SCORES[score_name(self.scoring)], self._seed()
        self.classes_, codes = encode_labels(table.y, len(table.X), any_number=True)
        data = replace(table, y=codes, ids=None)
        bench = bench_for(data, weights, preparation, score, self.n_folds, seed)
        shape, is_weighted = Shape.of(bench.data, preparation), weights is not None
        candidates = candidates_for(self.learners, shape, score, seed, is_weighted=is_weighted)
        race = Race(bench, candidates, deadline)
        race.run(drop_early=self.drop_early)
        return race

    def _fit_winner(self, race: Race, table: Dataset, sample: np.ndarray | None) -> None:
        winner, weights = race.winner(), race.bench.weights
        logger.info("%s wins, and is now fitted", winner.name)
        if sample is not None:
            table, weights = subset(table, sample), None if weights is None else weights[sample]
        before, data = winner.preparation(race.bench.preparation).fit(table, weights)
        announce_duration(steps := [clone(step) for step in winner.steps], data)
        fit_learner(steps, data, **{} if weights is None else {"sample_weight": weights})
        self.best_estimator_ = joined(with_names([*before, *steps], table))

    def _seed(self) -> int:
        """A number is passed on as it is, so that `distml train` can repeat the winner's fit."""
        random, given = check_random_state(self.random_state), self.random_state
        return int(given if isinstance(given, Integral) else random.randint(2**31))


def _affordable_sample(race: Race, seconds: float) -> np.ndarray | None:
    """Return the rows that the winner can be expected to take in the time, unless it is all."""
    winner, data = race.winner(), race.bench.data
    if (size := race.affordable_rows(winner, seconds)) == (n_rows := len(data.X)):
        return None
    random, sequences = np.random.default_rng(0), sequence_numbers(data)
    if winner.is_sequential and sequences is not None:
        indices = sampled_whole(sequences, size, random)
    else:
        indices = stratified_sample(np.asarray(data.y), size, random)
    if len(indices) == n_rows:
        return None
    warn_caller(
        f"the time limit leaves room to fit {winner.name} on {len(indices):,} of the "
        f"{n_rows:,} rows; `distml train {winner.name}` would take all"
    )
    return indices
