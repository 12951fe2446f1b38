"""What both SVM estimators share: costs, the fitted machines, and prediction."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from distml.engine.partitions import task_spans
from distml.engine.rows import Rows
from distml.engine.settings import memory_budget, setting
from distml.inputs import deliver, query_rows
from distml.labels import Classifier
from distml.options import check_number
from distml.svm.solver import Settings, kernel_sums
from distml.svm.training import Problem, train
from distml.tiles.dense import Metric, kernel_flops


class KernelMachines(Classifier, BaseEstimator):
    """One RBF SVM a class, or a single one for two classes, on one store of support vectors."""

    class_weight: str | dict[Any, float] | None
    tol: float
    cache_size: float
    classes_: np.ndarray

    def decision_function(self, X: Any) -> Any:
        """Return each class's output, lazily for a dask array.

        The shape is (n_samples, n_classes), or for two classes (n_samples,), where a positive
        value means `classes_[1]`.
        """
        return deliver(self._outputs(query_rows(self, X)), X)

    def predict(self, X: Any) -> Any:
        """Return the class with the highest output, lazily for a dask array."""
        outputs = self._outputs(query_rows(self, X))
        spans, dtype = outputs.natural_spans(), self.classes_.dtype
        return deliver(outputs.map(_winners, self.classes_, tail=(), dtype=dtype, spans=spans), X)

    def _outputs(self, rows: Rows) -> Rows:
        n_machines = len(self.intercept_)
        if len(self._metrics) == 1:
            flops = kernel_flops(len(self.support_), rows.shape[1] + n_machines)
        else:
            flops = kernel_flops(int(np.count_nonzero(self.dual_coef_)), rows.shape[1])
        return rows.map(
            _block_outputs,
            self.support_vectors_,
            self.dual_coef_,
            self.intercept_,
            self._metrics,
            tail=(n_machines,) if n_machines > 1 else (),
            dtype=np.float64,
            spans=list(chain.from_iterable(task_spans(rows.shape, flops))),
        )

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
        settings, self._metrics = self._settings(), list(metrics)
        problems = [
            Problem(own_stakes, metrics[index % len(metrics)], settings)
            for index, own_stakes in enumerate(stakes)
        ]
        machines = train(rows, codes, problems)
        self.support_ = np.unique(np.concatenate([machine.support for machine in machines]))
        self.support_vectors_ = rows.select(self.support_).to_numpy()
        self.intercept_ = np.array([machine.intercept for machine in machines])
        self.dual_coef_ = np.zeros((len(machines), len(self.support_)))
        for weights, machine in zip(self.dual_coef_, machines, strict=True):
            weights[np.searchsorted(self.support_, machine.support)] = machine.weights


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


def _block_outputs(
    block: np.ndarray,
    vectors: np.ndarray,
    weights: np.ndarray,
    intercepts: np.ndarray,
    metrics: list[Metric],
) -> np.ndarray:
    if len(metrics) == 1:
        sums = kernel_sums(block, vectors, weights.T, metrics[0])
    else:
        machines = zip(weights, metrics, strict=True)
        sums = np.column_stack(
            [kernel_sums(block, vectors[own != 0], own[own != 0], A) for own, A in machines]
        )
    return sums + intercepts if len(intercepts) > 1 else sums[:, 0] + intercepts


def _winners(outputs: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return classes[outputs.argmax(axis=1) if outputs.ndim == 2 else (outputs > 0).astype(np.intp)]
