"""The maximum-likelihood classifier."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax

from distml.core.options import check_count, check_number
from distml.core.stored import Stored
from distml.data.inputs import deliver, fitting, query_rows
from distml.data.rows import Rows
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
from distml.learners.gaussian.likelihood.whitening import cheapest_coordinates
from distml.learners.gaussian.scores.classifier import QuadraticClassifier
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
    random_state: Any = 0

    _stored = Stored(
        "priors_", "weights_", "means_", "covariances_", "n_iter_", earlier={"class_weight": None}
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Estimate the Gaussians from X, of shape (n_rows, n_features), and one label a row.

        A row of `sample_weight` 2 counts as that row given twice.
        """
        check_count("n_components", self.n_components)
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol, zero_allowed=True)
        check_number("prior_rows", self.prior_rows, zero_allowed=True, also=["auto"])
        with fitting(self, X) as rows:
            kept = training_rows(rows.cached(), y, sample_weight, None, type(self).__name__)
            classes = kept.classes
            require_model_room(len(classes), self.n_components, rows.shape[1])
            self._keep_wild_values(kept)
            weights = Weights.of(kept, self.class_weight, classes)
            estimate = self._fit_gaussians if self.n_components == 1 else self._fit_mixtures
            counts, self.means_, self.covariances_ = estimate(kept.rows, kept.codes, weights)
        totals = counts.sum(axis=1) * (1 if weights.classes is None else weights.classes)
        self.classes_, self.priors_ = classes, totals / totals.sum()
        self.weights_ = counts / counts.sum(axis=1, keepdims=True)
        return self

    def _fit_gaussians(self, rows: Rows, codes: np.ndarray, weights: Weights) -> Mixtures:
        """Keep the scores of one Gaussian a class, and return them in the rows' own units."""
        rows, moments, shear = measure(rows, codes, weights.rows)
        counts, means, scatters = moments
        damping = choose_damping(rows, codes, moments) if self.prior_rows == "auto" else 0.0
        coordinates, pooled = cheapest_coordinates(moments, damping)
        gaussians, prior_rows = fit_gaussians(moments, coordinates, pooled, self.prior_rows)
        self._keep(coordinates.after(shear), gaussians.matrices(weights.classes))
        self.n_iter_, basis = 1, coordinates.basis
        if shear is not None:
            return Mixtures(gaussians.counts, *coordinates.after(shear).leave(*gaussians[1:]))
        if basis is None:
            return gaussians._replace(means=means[:, None])
        covariances = shrink(counts, scatters, prior_rows, basis @ basis.T)
        return Mixtures(counts[:, None], means[:, None], covariances[:, None])

    def _fit_mixtures(self, rows: Rows, codes: np.ndarray, weights: Weights) -> Mixtures:
        """The same for several Gaussians a class."""
        options = Likelihood(
            self.n_components, self.random_state, self.prior_rows, self.max_iter, self.tol
        )
        coordinates, mixtures, self.n_iter_ = fit_mixtures(
            rows.cached(), codes, weights.rows, options
        )
        self._keep(coordinates, mixtures.matrices(weights.classes))
        return Mixtures(mixtures.counts, *coordinates.leave(mixtures.means, mixtures.covariances))

    def predict_proba(self, X: Any) -> Any:
        """Return the posteriors, in the shape (n_rows, n_classes); lazily for a dask array."""
        rows = query_rows(self, X)
        return deliver(self._map(rows, _posteriors, tail=self.classes_.shape), X)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the log of `predict_proba`, which stays finite where that underflows."""
        rows = query_rows(self, X)
        return deliver(self._map(rows, _log_posteriors, tail=self.classes_.shape), X)


def _posteriors(scores: np.ndarray) -> np.ndarray:
    return softmax(-scores, axis=1)


def _log_posteriors(scores: np.ndarray) -> np.ndarray:
    return log_softmax(-scores, axis=1)
