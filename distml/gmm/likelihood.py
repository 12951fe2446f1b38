"""The maximum-likelihood classifier."""

from typing import Any, Self

import numpy as np
from scipy.special import log_softmax, softmax

from distml.gmm.mixtures import Likelihood, fit_mixtures
from distml.gmm.scoring import QuadraticClassifier
from distml.inputs import deliver, fitting, query_rows
from distml.labels import encode_labels
from distml.options import check_count, check_number


class GMMClassifier(QuadraticClassifier):
    """Classify by Bayes' rule, with a mixture of full-covariance Gaussians for each class.

    With one component this is quadratic discriminant analysis, fitted in one pass.

    Parameters
    ----------
    n_components : int
        Gaussians for each class. More than one are fitted by EM.
    prior_rows : float or "auto"
        Each covariance is drawn toward the pooled one as if by this many rows. "auto" leaves a
        lone Gaussian of full rank as it is, and gives any other one row for each column.
    max_iter : int
        The most steps of EM.
    tol : float
        EM stops when a step gains less than this in log-likelihood a row.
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
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        prior_rows: float | str = "auto",
        max_iter: int = 200,
        tol: float = 1e-3,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.prior_rows = prior_rows
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Estimate the Gaussians."""
        check_count("n_components", self.n_components)
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol, zero_allowed=True)
        if self.prior_rows != "auto":
            check_number('prior_rows, unless "auto",', self.prior_rows)
        options = Likelihood(**{name: getattr(self, name) for name in Likelihood._fields})
        with fitting(self, X) as rows:
            classes, codes = encode_labels(y, len(rows))
            rows = rows if self.n_components == 1 else rows.cached()
            frame, mixtures, self.n_iter_ = fit_mixtures(rows, codes, options)
            self.classes_, self._frame, self._forms = classes, frame, mixtures.forms()
            self.priors_ = np.bincount(codes) / len(codes)
            self.weights_ = mixtures.counts / mixtures.counts.sum(axis=1, keepdims=True)
            self.means_ = frame.origin + mixtures.means @ frame.basis.T
            self.covariances_ = frame.basis @ mixtures.covariances @ frame.basis.T
        return self

    def predict_proba(self, X: Any) -> Any:
        """Return the posterior of each class; lazily for a dask array."""
        rows = query_rows(self, X)
        return deliver(self._map(rows, _posteriors, softmax, tail=self.classes_.shape), X)

    def predict_log_proba(self, X: Any) -> Any:
        """Return the log of each class's posterior, which stays finite where that underflows."""
        rows = query_rows(self, X)
        return deliver(self._map(rows, _posteriors, log_softmax, tail=self.classes_.shape), X)


def _posteriors(scores: np.ndarray, normalize: Any) -> np.ndarray:
    return normalize(-scores, axis=1)
