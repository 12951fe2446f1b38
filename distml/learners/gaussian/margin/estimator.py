"""The large-margin classifier."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, ClassVar, Self

from distml.core.calibration import probabilities
from distml.core.stored import Stored
from distml.data.inputs import deliver, fitting, query_rows
from distml.data.training_rows import training_rows
from distml.learners.gaussian.likelihood.gaussians import require_model_room
from distml.learners.gaussian.margin.base import MarginModel
from distml.learners.gaussian.margin.training_set import TrainingSet
from distml.learners.gaussian.scores.classifier import QuadraticClassifier
from distml.learners.gaussian.weighting import Weights


@dataclass(eq=False, repr=False)
class LargeMarginGMM(MarginModel, QuadraticClassifier):
    """Gaussian mixtures whose classes are kept apart by a margin.

    A component scores the row x by `v'Av`, where `v = [x, 1]`, and the class of least score wins.
    Starting from maximum likelihood, the fit lowers the traces of the components' metrics plus C
    times the sum, over rows and rival classes, of `max(0, 1 + own score - rival's score)`.

    Parameters
    ----------
    C : float or "auto"
        The weight of the hinges. A number is solved to the optimum. "auto" follows a path of
        falling C as far as held-out training rows advise, and keeps maximum likelihood unless
        that is clearly beaten.
    n_components : int
        Components for each class.
    prior_rows : float or "auto"
        Shrinks the maximum-likelihood covariances, as in `GMMClassifier`. 0 leaves them plain.
    solver : {"lbfgs", "subgradient"}
        Preconditioned L-BFGS, or the paper's much slower projected subgradient.
    whiten : bool
        Whether the traces are taken on whitened rows, so that the columns' units do not matter.
    outlier_weights : bool
        Whether to divide each row's loss by its loss under maximum likelihood, if that is above 1.
    max_iter : int
        The most steps at one C. With 0 the model stays at maximum likelihood.
    tol : float or "auto"
        Stop when a round of steps gains less than this share of the objective. "auto" grows with
        the data, from 0.0001 up to 10,000 rows to 0.01 from a million.
    class_weight : dict, "balanced" or None
        A factor on each class's hinges and prior. "balanced" makes all classes matter equally.
    random_state : int
        Seeds the held-out rows and the start of EM.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    matrices_ : ndarray of shape (n_classes, n_components, n_features + 1, n_features + 1)
        The positive semidefinite A, for rows as they were given.
    objective_ : float
        The objective of `matrices_` at `C_`, over every row and rival, in float64.
    C_ : float
        With `C="auto"`, where the path stopped.
    blend_ : float
        The multiple of the starting matrices that `C="auto"` added to the learned ones.
        It is 1 if the model is the maximum-likelihood one.
    history_ : list of dict
        The objective, C and step count after each round.
    n_iter_ : int
        The steps taken, and 1 for the maximum-likelihood model.
    set_aside_ : ndarray
        The training rows that were left out for their wild values, such as a sentinel of -9999.
    """

    __metadata_request__fit: ClassVar = {"groups": True}

    C: float | str = "auto"
    _: KW_ONLY
    n_components: int = 1
    prior_rows: float | str = "auto"
    solver: str = "lbfgs"
    whiten: bool = True
    outlier_weights: bool = False
    max_iter: int = 10_000
    tol: float | str = "auto"
    class_weight: Any = None
    random_state: Any = 0

    _stored = Stored(earlier={"class_weight": None})

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Learn the matrices from X, of shape (n_rows, n_features), and one label a row.

        Rows with the same value in `groups`, such as one speaker's, are held out together. A row
        of `sample_weight` 2 counts as that row given twice.
        """
        likelihood = self._checked_likelihood()
        with fitting(self, X) as rows:
            room = partial(
                require_model_room, n_components=self.n_components, n_columns=rows.shape[1]
            )
            kept = training_rows(
                rows, y, sample_weight, groups, type(self).__name__, require_room=room
            )
            classes, groups = kept.classes, kept.groups
            self._keep_wild_values(kept)
            data = TrainingSet.of(
                kept.rows,
                kept.codes,
                likelihood,
                weights=Weights.of(kept, self.class_weight, classes),
                weighs_outliers=self.outlier_weights,
            )
            self._fit_matrices(data, groups)
            self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> Any:
        """Return probabilities that were calibrated on held-out rows: (n_rows, n_classes)."""
        rows = query_rows(self, X)
        finish = partial(probabilities, sharpness=-self._sharpness)  # the least score wins
        return deliver(self._map(rows, finish, tail=self.classes_.shape), X)
