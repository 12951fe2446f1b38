"""The maximum-likelihood classifier."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax

from distml.core.calibration import probabilities
from distml.core.options import check_count, check_flag, check_number
from distml.core.stored import Stored
from distml.data.distinct import Distinct
from distml.data.inputs import deliver, fitting, query_rows
from distml.data.training_rows import training_rows
from distml.learners.gaussian.likelihood.damping import choose_damping
from distml.learners.gaussian.likelihood.em import Likelihood, fit_mixtures
from distml.learners.gaussian.likelihood.gaussians import (
    Mixtures,
    fit_gaussians,
    require_model_room,
)
from distml.learners.gaussian.likelihood.measuring import measure
from distml.learners.gaussian.likelihood.shrinkage import shrink
from distml.learners.gaussian.likelihood.tempering import posterior_sharpness
from distml.learners.gaussian.likelihood.whitening import cheapest_coordinates
from distml.learners.gaussian.scores.classifier import QuadraticClassifier
from distml.learners.gaussian.scores.coordinates import Coordinates
from distml.learners.gaussian.weighting import Weights


@dataclass(eq=False, repr=False)
class GMMClassifier(QuadraticClassifier):
    """Classify by Bayes' rule, with a mixture of full-covariance Gaussians for each class.

    With one component this is quadratic discriminant analysis, fitted in one pass.

    Parameters
    ----------
    n_components : int
        Gaussians for each class. More than one are fitted by EM.
    prior_rows : float or "auto"
        Each covariance is drawn toward the pooled one as if by this many rows. 0 is plain
        maximum likelihood, and so is "auto" for a lone Gaussian of full rank with ten rows a
        column. With fewer, "auto" shrinks it, and the pooled one toward its diagonal.
    max_iter : int
        The most steps of EM.
    tol : float
        EM stops when a step gains less than this in log-likelihood a row.
    class_weight : dict, "balanced" or None
        A factor on each class's prior. "balanced" makes all classes matter equally.
    calibrate : bool
        Whether to flatten the posteriors as far as they are too sure. No label changes.
    random_state : int
        Seeds the k-means that EM starts from.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    priors_ : ndarray of shape (n_classes,)
    weights_ : ndarray of shape (n_classes, n_components)
        Each component's share of its class.
    means_ : ndarray of shape (n_classes, n_components, n_features)
    covariances_ : ndarray of shape (n_classes, n_components, n_features, n_features)
    n_iter_ : int
    set_aside_ : ndarray
        The training rows that were left out for their wild values, such as a sentinel of -9999.
    """

    n_components: int = 1
    _: KW_ONLY
    prior_rows: float | str = "auto"
    max_iter: int = 200
    tol: float = 1e-3
    class_weight: Any = None
    calibrate: bool = True
    random_state: Any = 0

    _stored = Stored(
        "priors_",
        "weights_",
        "means_",
        "covariances_",
        "n_iter_",
        private={"sharpness": "_sharpness"},
        earlier={"class_weight": None, "calibrate": False, "sharpness": 1.0},
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Estimate the Gaussians from X, of shape (n_rows, n_features), and one label a row.

        A row of `sample_weight` 2 counts as that row given twice.
        """
        self._check_options()
        with fitting(self, X) as rows:
            room = partial(
                require_model_room, n_components=self.n_components, n_columns=rows.shape[1]
            )
            kept = training_rows(
                rows, y, sample_weight, None, type(self).__name__, require_room=room
            )
            classes = kept.classes
            self._keep_wild_values(kept)
            weights = Weights.of(kept, self.class_weight, classes)
            estimate = self._fit_gaussians if self.n_components == 1 else self._fit_mixtures
            counts, self.means_, self.covariances_ = estimate(kept, weights)
        totals = counts.sum(axis=1) * (1 if weights.classes is None else weights.classes)
        self.classes_, self.priors_ = classes, totals / totals.sum()
        self.weights_ = counts / counts.sum(axis=1, keepdims=True)
        return self

    def _check_options(self) -> None:
        check_count("n_components", self.n_components)
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol, zero_allowed=True)
        check_number("prior_rows", self.prior_rows, zero_allowed=True, also=["auto"])
        check_flag("calibrate", self.calibrate)

    def _fit_gaussians(self, data: Distinct, weights: Weights) -> Mixtures:
        """Keep the scores of one Gaussian a class, and return them in the rows' own units."""
        rows, moments, shear = measure(data.rows, data.codes, weights.rows)
        counts, means, scatters = moments
        damping = choose_damping(rows, data.codes, moments) if self.prior_rows == "auto" else 0.0
        coordinates, pooled = cheapest_coordinates(moments, damping)
        gaussians, prior_rows = fit_gaussians(moments, coordinates, pooled, self.prior_rows)
        self._keep_gaussians(data, weights, coordinates.after(shear), gaussians, prior_rows)
        self.n_iter_, basis = 1, coordinates.basis
        if shear is not None:
            return Mixtures(gaussians.counts, *coordinates.after(shear).leave(*gaussians[1:]))
        if basis is None:
            return gaussians._replace(means=means[:, None])
        covariances = shrink(counts, scatters, prior_rows, basis @ basis.T)
        return Mixtures(counts[:, None], means[:, None], covariances[:, None])

    def _fit_mixtures(self, data: Distinct, weights: Weights) -> Mixtures:
        """The same for several Gaussians a class."""
        options = Likelihood(
            self.n_components, self.random_state, self.prior_rows, self.max_iter, self.tol
        )
        coordinates, mixtures, self.n_iter_ = fit_mixtures(
            data.rows.cached(), data.codes, weights.rows, options
        )
        prior_rows = options.for_columns(len(coordinates.axes)).prior_rows
        self._keep_gaussians(data, weights, coordinates, mixtures, prior_rows)
        return Mixtures(mixtures.counts, *coordinates.leave(mixtures.means, mixtures.covariances))

    def _keep_gaussians(
        self,
        data: Distinct,
        weights: Weights,
        coordinates: Coordinates,
        gaussians: Mixtures,
        prior_rows: Any,
    ) -> None:
        self._keep(coordinates, gaussians.matrices(weights.classes))
        fitted = self._kept(), gaussians, prior_rows
        self._sharpness = (
            posterior_sharpness(data.rows, data.codes, weights, *fitted) if self.calibrate else 1.0
        )

    def predict_proba(self, X: Any) -> Any:
        """Return probabilities, in the shape (n_rows, n_classes); lazily for a dask array."""
        return self._posteriors(X, probabilities)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the log of `predict_proba`, which stays finite where that underflows."""
        return self._posteriors(X, _log_probabilities)

    def _posteriors(self, X: Any, function: Any) -> Any:
        rows = query_rows(self, X)
        finish = partial(function, sharpness=-self._sharpness)  # the least score wins
        return deliver(self._map(rows, finish, tail=self.classes_.shape), X)


def _log_probabilities(scores: np.ndarray, sharpness: float) -> np.ndarray:
    return log_softmax(sharpness * scores, axis=1)
