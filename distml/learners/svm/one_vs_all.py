"""RBF SVMs under the Euclidean metric, one a class."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from distml.core.options import check_count, check_number
from distml.core.stored import Stored
from distml.data.distinct import Distinct
from distml.data.inputs import fitting
from distml.data.training_rows import training_rows
from distml.learners.preprocessing.moments import moments
from distml.learners.preprocessing.squeezed import restoring_factors
from distml.learners.svm.machines import KernelMachines


@dataclass(eq=False, repr=False)
class OneVsAllSVC(KernelMachines):
    """One SVM a class against the rest, with the kernel `exp(-gamma |a - b|^2)`.

    Parameters
    ----------
    C : float
        The cost of a row inside the margin.
    gamma : float, "variance", "scale" or "auto"
        How fast the kernel falls. "variance" is 1 over the sum of the columns' variances, and
        sets aside rows with wild values. As in scikit-learn, "scale" is
        `1 / (n_features * X.var())`, "auto" is `1 / n_features`, and every row is used.
    n_landmarks : int or None
        None solves each SVM exactly. A number, such as 2000, trains with a squared hinge on so
        many basis points, in time that is linear in the rows and with a model of fixed size.
    class_weight : "balanced", dict or None
        "balanced" gives a class and the rest the same total cost in each SVM. A dict from label
        to weight multiplies C for that class's rows.
    tol : float
        How far a row's margin may be from its optimality condition. With landmarks, the least
        share of the objective that a round of steps must gain, times 20 to 50 for many rows.
    cache_size : float
        Megabytes of kernel that each thread may keep.
    random_state : int, RandomState or None
        Seeds the landmarks and their batches of rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    gamma_ : float
    support_ : ndarray of shape (n_support,)
        The training rows that any class uses; of equal rows, the first. Empty with landmarks.
    support_vectors_ : ndarray of shape (n_support, n_features)
        Those rows, or the landmarks.
    dual_coef_ : ndarray of shape (n_machines, n_support)
        Zero where a class does not use a vector. Two classes share one machine.
    intercept_ : ndarray of shape (n_machines,)
    set_aside_ : ndarray
        The training rows that were left out for their wild values.
    """

    C: float = 10.0
    _: KW_ONLY
    gamma: float | str = "variance"
    n_landmarks: int | None = None
    class_weight: str | dict[Any, float] | None = None
    tol: float = 1e-3
    cache_size: float = 512.0
    random_state: Any = 0

    _stored = Stored("gamma_", earlier={"random_state": 0})

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train the classes side by side.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's cost, so a weight of 2 is that row given twice.

        Returns
        -------
        self
        """
        self._check_options()
        with fitting(self, X) as rows:
            rows, name = rows.cached(), type(self).__name__ if self.gamma == "variance" else None
            data, factors = training_rows(rows, y, sample_weight, None, name, ordered=True), None
            if data.had_wild_values:
                factors = restoring_factors(rows, data.rows, (sample_weight, data.weights))
            self.classes_ = data.classes
            self.gamma_ = self._gamma(data) if factors is None else 1 / len(factors)
            metric = self.gamma_**0.5 * (1.0 if factors is None else factors)
            bounds = self.C * self._unit_bounds(data)
            self._fit_machines(data, bounds, [metric], self.n_landmarks, self._seed())
        return self

    def _check_options(self) -> None:
        super()._check_options()
        check_number("C", self.C)
        check_number("gamma", self.gamma, also=["variance", "scale", "auto"])
        check_count("n_landmarks", self.n_landmarks, also=[None])

    def _gamma(self, data: Distinct) -> float:
        rows = data.rows
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.gamma == "auto":
            return 1 / rows.shape[1]
        n_rows, means, scatters = moments(rows, diagonal=True, weights=data.weights)
        variance = scatters.mean() / n_rows + (np.var(means) if self.gamma == "scale" else 0)
        return float(1 / (rows.shape[1] * variance)) if variance else 1.0
