"""What both SVM estimators share: costs, the fitted machines, and prediction."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import BaseEstimator

from distml.core.labels import Classifier
from distml.core.options import check_number
from distml.core.stored import Stored
from distml.data.inputs import deliver, query_rows
from distml.data.rows import Rows
from distml.kernels.dense import MOST_FLOPS_PER_ROW, Metric
from distml.learners.svm.outputs import Predictor, decision_values, winners
from distml.learners.svm.pools import Settings, joined
from distml.learners.svm.training import train
from distml.runtime.blas import single_blas_thread
from distml.runtime.partitions import task_spans
from distml.runtime.settings import memory_budget, setting

# Made at a model's first prediction, and kept apart so that they are never saved or pickled.
_predictors: WeakKeyDictionary["KernelMachines", Predictor] = WeakKeyDictionary()


class KernelMachines(Classifier, BaseEstimator):
    """One RBF SVM a class, or a single one for two classes, on one store of support vectors."""

    class_weight: str | dict[Any, float] | None
    tol: float
    cache_size: float
    classes_: np.ndarray

    _stored = Stored(
        "classes_",
        "support_",
        "support_vectors_",
        "dual_coef_",
        "intercept_",
        private={"metrics": "_metrics"},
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

    def _applied(self, rows: Rows, function: Callable, *arguments: Any, **result: Any) -> Rows:
        if self not in _predictors:
            with single_blas_thread():
                _predictors[self] = Predictor.of(
                    self.support_vectors_, self.dual_coef_, self.intercept_, self._metrics
                )
        predictor = _predictors[self]
        widest = (len(rows), max(rows.shape[1], len(self.intercept_)))
        flops = min(predictor.flops_per_row, MOST_FLOPS_PER_ROW)
        spans = list(chain.from_iterable(task_spans(widest, flops)))
        return rows.map(function, predictor, *arguments, spans=spans, **result)

    def _settings(self) -> Settings:
        """Check the solver's options. Only a budget that the user has set may change the bits."""
        check_number("tol", self.tol)
        check_number("cache_size", self.cache_size)
        kernel_bytes = self.cache_size * 2**20
        if setting("memory-budget"):
            kernel_bytes = min(kernel_bytes, memory_budget() / 3)
        return Settings(float(self.tol), max(1, int(kernel_bytes)))

    def _unit_stakes(self, codes: np.ndarray) -> np.ndarray:
        """Return the stakes at C = 1, with a row for each machine and a column for each class."""
        is_own = np.eye(len(self.classes_), dtype=bool)[int(len(self.classes_) == 2) :]
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            n_own = (is_own @ np.bincount(codes))[:, None]
            return len(codes) / 2 / np.where(is_own, n_own, n_own - len(codes))
        return np.where(is_own, 1.0, -1.0) * _class_weights(self.class_weight, self.classes_)

    def _fit_machines(
        self, rows: Rows, codes: np.ndarray, stakes: np.ndarray, metrics: Sequence[Metric]
    ) -> None:
        """Train with the kernels `exp(-|A a - A b|^2)`, given one A for all or one a machine."""
        self._metrics = list(metrics)
        machines = train(rows, codes, stakes, self._metrics, self._settings())
        _predictors.pop(self, None)
        self.support_, _, self.dual_coef_, self.intercept_ = joined(machines)
        self.support_vectors_ = rows.select(self.support_).to_numpy()


def _class_weights(class_weight: Any, classes: np.ndarray) -> np.ndarray:
    if class_weight is None:
        return np.ones(len(classes))
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}")
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # A fold may lack a class, so a spare key is only suspect if some class has no weight.
    if unknown and not all(label in class_weight for label in labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, but the classes are {labels}")
    for label, weight in class_weight.items():
        check_number(f"class_weight[{label!r}]", weight)
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
