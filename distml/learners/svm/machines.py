"""What both SVM estimators share: costs, the fitted machines, and prediction."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import block_diag
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from distml.core.labels import Classifier
from distml.core.options import check_number
from distml.core.stored import Stored
from distml.core.weights import class_weights
from distml.data.distinct import Distinct
from distml.data.inputs import deliver, query_rows
from distml.data.rows import Rows
from distml.data.wild import Fences
from distml.kernels.dense import Metric, queries_per_call
from distml.learners.svm.landmarks.descent import train_on_landmarks
from distml.learners.svm.outputs import Predictor, decision_values, winners
from distml.learners.svm.pools import Settings, joined
from distml.learners.svm.probabilities import Support, calibrated, from_squared_hinge
from distml.learners.svm.training import train
from distml.runtime.blas import single_blas_thread

# Made at a model's first prediction, and kept apart so that they are never saved or pickled.
_predictors: WeakKeyDictionary["KernelMachines", Predictor] = WeakKeyDictionary()
_sharpness: WeakKeyDictionary["KernelMachines", float] = WeakKeyDictionary()


class KernelMachines(Classifier, BaseEstimator):
    """One RBF SVM a class, or a single one for two classes, on one store of support vectors."""

    class_weight: str | dict[Any, float] | None
    tol: float
    cache_size: float
    random_state: Any
    classes_: np.ndarray
    _support: Any

    _stored = Stored(
        "classes_",
        "support_",
        "support_vectors_",
        "dual_coef_",
        "intercept_",
        "set_aside_",
        private={"metrics": "_metrics", "fences": "_fences", "support": "_support"},
        earlier={"set_aside_": (), "fences": (), "n_landmarks": None, "support": None},
    )

    def decision_function(self, X: Any) -> Any:
        """Return each class's output, computed in float64.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes), or (n_samples,) for two classes
            With two classes, a positive value means `classes_[1]`. Lazy for a dask array.
        """
        rows = query_rows(self, X)
        tail = self.intercept_.shape if len(self.classes_) > 2 else ()
        return deliver(self._applied(rows, decision_values, tail=tail, dtype=np.float64), X)

    def predict(self, X: Any) -> Any:
        """Return the class with the highest output.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
            Lazy for a dask array.
        """
        rows, classes = query_rows(self, X), self.classes_
        return deliver(self._applied(rows, winners, classes, tail=(), dtype=classes.dtype), X)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability. The highest is that of the predicted class.

        For exact SVMs the first call calibrates them, which takes about as long as a few fits.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Lazy for a dask array.
        """
        rows = query_rows(self, X)
        if self._support is None:
            raise ValueError("this model was saved without what probabilities need; fit it again")
        if self._support and self not in _sharpness:
            with single_blas_thread():
                model = self.support_vectors_, self._predictor(), self._metrics, self._settings()
                _sharpness[self] = Support(*self._support).sharpness(*model)
        how: Any = (calibrated, _sharpness[self]) if self._support else (from_squared_hinge,)
        return deliver(self._applied(rows, *how, tail=self.classes_.shape, dtype=np.float64), X)

    def _predictor(self) -> Predictor:
        if self not in _predictors:
            with single_blas_thread():
                _predictors[self] = Predictor.of(
                    self.support_vectors_, self.dual_coef_, self.intercept_, self._metrics
                )
        return _predictors[self]

    def _applied(self, rows: Rows, function: Callable, *arguments: Any, **result: Any) -> Rows:
        leaf_rows = queries_per_call(len(self.support_vectors_))
        rows = Fences(*self._fences).impute(rows)
        return rows.map(function, self._predictor(), *arguments, leaf_rows=leaf_rows, **result)

    def _check_options(self) -> None:
        check_number("tol", self.tol)
        check_number("cache_size", self.cache_size)

    def _settings(self) -> Settings:
        return Settings(float(self.tol), max(1, int(self.cache_size * 2**20)))

    def _unit_bounds(self, data: Distinct) -> np.ndarray:
        """Return the bounds at C = 1, with a row for each machine and a column for each class."""
        is_own = np.eye(len(self.classes_), dtype=bool)[int(len(self.classes_) == 2) :]
        totals = np.bincount(data.codes, data.weights)
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            own = (is_own @ totals)[:, None]
            return totals.sum() / 2 / np.where(is_own, own, own - totals.sum())
        return np.where(is_own, 1.0, -1.0) * class_weights(self.class_weight, self.classes_, totals)

    def _fit_machines(
        self,
        data: Distinct,
        bounds: np.ndarray,
        metrics: Sequence[Metric],
        n_landmarks: int | None,
        seed: int,
    ) -> None:
        """Train with the kernels `exp(-|A a - A b|^2)`, given one A for all or one a machine."""
        _predictors.pop(self, None)
        _sharpness.pop(self, None)
        self._metrics, self._fences = list(metrics), tuple(data.fences)
        self.set_aside_ = data.set_aside
        if n_landmarks is None:
            self._fit_exactly(data, bounds)
        else:
            self._fit_on_landmarks(data, bounds, n_landmarks, seed)

    def _fit_exactly(self, data: Distinct, bounds: np.ndarray) -> None:
        labels = data.codes, data.row_weights
        machines = train(data.rows, *labels, bounds, self._metrics, self._settings())
        support, _, weights, self.intercept_ = joined(machines)
        # Copies of one of the user's rows share its vector.
        self.support_, firsts, places = np.unique(
            data.numbers[support].astype(np.intp), return_index=True, return_inverse=True
        )
        self.support_vectors_ = data.rows.take(support[firsts])
        self.dual_coef_ = np.array([np.bincount(places, own) for own in weights])
        self._support = tuple(Support.of(data, support, places, bounds))

    def _fit_on_landmarks(self, data: Distinct, bounds: np.ndarray, count: int, seed: int) -> None:
        labels, tol = (data.codes, data.row_weights, data.order), self._settings().tol
        bases = [
            train_on_landmarks(data.rows, *labels, own, metric, count, tol, seed)
            for own, metric in zip(np.split(bounds, len(self._metrics)), self._metrics, strict=True)
        ]
        landmarks, blocks, intercepts = zip(*bases, strict=True)
        self.support_, self._support = np.empty(0, np.intp), ()
        self.support_vectors_, self.dual_coef_ = np.vstack(landmarks), block_diag(*blocks)
        self.intercept_ = np.hstack(intercepts)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))
