"""The large-margin hidden Markov model."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from distml.core.calibration import probabilities
from distml.core.labels import accuracy, encode_groups, encode_labels
from distml.core.stored import Stored
from distml.data.inputs import deliver, fitting, query_rows
from distml.data.rows import Rows
from distml.data.wild import ordinary_rows
from distml.learners.gaussian.hmm.sequences import require_room, sequence_edges
from distml.learners.gaussian.hmm.training_set import SequenceSet
from distml.learners.gaussian.hmm.viterbi import best_paths, decode, max_marginals, plausible_radius
from distml.learners.gaussian.likelihood.gaussians import require_model_room
from distml.learners.gaussian.margin.base import MarginModel


@dataclass(eq=False, repr=False)
class LargeMarginHMM(MarginModel):
    """A hidden Markov model whose true paths beat the others by their Hamming distance.

    Each class is a state that emits by a Gaussian mixture. Transitions are counted from the
    labels. Starting from maximum likelihood, the emissions lower their traces plus C times the
    sum, over sequences, of `max(0, log sum exp(hamming + rival path's score) - true path's score)`.

    Parameters
    ----------
    C : float or "auto"
        The weight of the hinges. A number is solved to the optimum. "auto" lets the phone errors
        on held-out training sequences choose C and when to stop, and keeps maximum likelihood
        unless that is beaten.
    n_components : int
        Components for each state.
    prior_rows : float or "auto"
        Shrinks the maximum-likelihood covariances, as in `GMMClassifier`. 0 leaves them plain.
    solver : {"lbfgs", "subgradient"}
        Preconditioned L-BFGS, or the much slower projected subgradient.
    whiten : bool
        Whether the traces are taken on whitened rows, so that the columns' units do not matter.
    max_iter : int
        The most steps at one C. With 0 the model is the maximum-likelihood HMM.
    tol : float or "auto"
        Stop when a round of steps gains less than this share of the objective. "auto" grows with
        the data, from 0.0001 up to 10,000 rows to 0.01 from a million.
    random_state : int
        Seeds the samples, the held-out sequences and the start of EM.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    startprob_ : ndarray of shape (n_classes,)
    transmat_ : ndarray of shape (n_classes, n_classes)
        The probability of going from the row's state to the column's.
    matrices_ : ndarray of shape (n_classes, n_components, n_features + 1, n_features + 1)
        A state's log emission of x is `log sum exp(-v'Av)` over its A, where `v = [x, 1]`.
    objective_, C_, blend_ : float
        As in `LargeMarginGMM`.
    history_ : list of dict
        The objective, C and step count after each round.
    n_iter_ : int
        The steps taken, and 1 for the maximum-likelihood model.
    set_aside_ : ndarray
        The training rows that were left out for their wild values, such as a sentinel of -9999.
    """

    __metadata_request__fit: ClassVar = {"groups": True, "lengths": True}
    __metadata_request__predict: ClassVar = {"lengths": True}
    __metadata_request__predict_proba: ClassVar = {"lengths": True}
    __metadata_request__score: ClassVar = {"lengths": True}

    C: float | str = "auto"
    _: KW_ONLY
    n_components: int = 1
    prior_rows: float | str = "auto"
    solver: str = "lbfgs"
    whiten: bool = True
    max_iter: int = 10_000
    tol: float | str = "auto"
    random_state: Any = 0

    _stored = Stored(
        "transmat_", "startprob_", private={"radius": "_radius"}, earlier={"radius": np.inf}
    )

    def fit(self, X: Any, y: Any, lengths: Any = None, groups: Any = None) -> Self:
        """Learn from X, of shape (n_rows, n_features), and one label a row.

        `lengths` gives the rows of each consecutive sequence; by default they form one. Rows of
        one group, such as a speaker, are held out together.
        """
        likelihood = self._checked_likelihood()
        with fitting(self, X) as rows:
            classes, codes = encode_labels(y, len(rows))
            require_model_room(len(classes), self.n_components, rows.shape[1])
            edges, groups = sequence_edges(lengths, len(rows)), encode_groups(groups, len(rows))
            require_room(edges, rows.shape[1] + 4 * len(classes) * self.n_components)
            kept = ordinary_rows(rows.cached(), codes, type(self).__name__)
            self._keep_wild_values(kept)
            edges = np.unique(edges - np.searchsorted(kept.set_aside, edges))
            data = SequenceSet.of(kept.rows, kept.codes, likelihood, edges=edges)
            self._fit_matrices(data, kept.of(groups))
        self._radius = plausible_radius(data.baseline)
        self.classes_ = classes
        self.transmat_, self.startprob_ = data.transitions[:-1], data.transitions[-1]
        return self

    def predict(self, X: Any, lengths: Any = None) -> Any:
        """Return the states of the best paths, in the shape (n_rows,); lazily for a dask array."""
        states, classes = self._decode(best_paths, X, lengths, (), np.intp), self.classes_
        return deliver(states.map(classes.take, tail=(), dtype=classes.dtype, rowwise=True), X)

    def predict_proba(self, X: Any, lengths: Any = None) -> Any:
        """Return each row's probabilities given its sequence, in the shape (n_rows, n_classes).

        They come from the best path through each state, so `predict` gives the most probable.
        """
        check_is_fitted(self)
        tail = self.classes_.shape
        logs = self._decode(max_marginals, X, lengths, tail, float)
        return deliver(
            logs.map(probabilities, self._sharpness, tail=tail, dtype=float, rowwise=True), X
        )

    def _decode(
        self, decoder: Any, X: Any, lengths: Any, tail: tuple[int, ...], dtype: Any
    ) -> Rows:
        rows = self._imputed(query_rows(self, X))
        edges = sequence_edges(lengths, len(rows))
        require_room(edges, (4 if tail else 2) * len(self.classes_))
        transitions = np.vstack([self.transmat_, self.startprob_])
        return decode(decoder, rows, edges, *self._kept(), transitions, self._radius, tail, dtype)

    def score(  # type: ignore[override]
        self, X: Any, y: Any, lengths: Any = None, sample_weight: Any = None
    ) -> float:
        """Return the share of rows whose label is predicted."""
        return accuracy(y, self.predict(X, lengths), sample_weight)
