"""GASVM: one RBF SVM a class, under a learned metric."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from distml.core.options import check_choice, check_count, check_number
from distml.core.stored import Stored
from distml.data.distinct import Distinct
from distml.data.inputs import fitting
from distml.data.training_rows import training_rows
from distml.kernels.dense import as_matrix, typical_squared_distance
from distml.learners.preprocessing.scaler import StandardScaler
from distml.learners.svm.choice import MOST_LEARNED_COLUMNS, Choice, Chooser
from distml.learners.svm.machines import KernelMachines
from distml.learners.svm.metrics import (
    Learned,
    Recipe,
    class_maps,
    metric_sample,
    not_a_linear_metric,
)
from distml.learners.svm.trials import Trial

# By default a metric is learned from half of the rows, within these limits. Each class's own
# metric is learned from the fewest.
_FEWEST_METRIC_ROWS, _MOST_METRIC_ROWS = 4000, 16_000

# Columns whose deviations are all within this factor gain nothing from being standardised.
_EVEN_SPREAD = 2.5


@dataclass(eq=False, repr=False)
class GASVM(KernelMachines):
    """One SVM a class, with the kernel `exp(-gamma |A a - A b|^2)` for a learned map A.

    Whatever is left at "auto" or None is chosen on held-out training rows.

    Parameters
    ----------
    metric_learner : estimator or None
        Learns A, such as MEGM or LMNN. None takes the best of MEGM, a diagonal MEGM that drops
        useless columns, and no learning at all.
    per_class : bool
        Learn a metric for each class against the rest (the paper's GASVM2), not one for all.
    C : float or "auto"
        The cost of a row inside the margin.
    gamma : float or "auto"
        How fast the kernel falls. The paper's is 1.
    scaling : {"auto", "standard", "none"}
        Whether the columns are standardised before the metric is learned. "auto" tries both, unless
        their deviations are about equal.
    n_landmarks : int, "auto" or None
        None solves each SVM exactly, and a number trains on so many landmarks, as in
        `OneVsAllSVC`. "auto" takes landmarks where there are many rows and the classes overlap.
    max_metric_rows : int, "auto" or None
        With more rows than this, a metric is learned on a sample. The SVMs use every row. "auto"
        is half of the rows, from 4,000 to 16,000.
    class_weight : "balanced", dict or None
        "balanced" gives a class and the rest the same total cost in each SVM. A dict from label
        to weight multiplies C for that class's rows.
    tol : float
        How far a row's margin may be from its optimality condition. With landmarks, the least
        share of the objective that a round of steps must gain, times 20 to 50 for many rows.
    cache_size : float
        Megabytes of kernel that each thread may keep.
    random_state : int, RandomState or None
        Seeds the samples, the folds and the landmarks.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        A, for unscaled rows. With `per_class`, this and the next two have one more axis in front,
        for the machines.
    gamma_ : float
    feature_relevance_ : ndarray of shape (n_features,)
        Each column's share of the squared distance, were the columns uncorrelated.
    C_ : float
    n_landmarks_ : int or None
        None if the SVMs are exact.
    scaling_ : {"standard", "none"}
    metric_learner_ : estimator or None
        The learner that was chosen, unfitted.
    history_ : list of dict
        That of the final metric's fit, or of the first class's. Empty if none was learned.
    trials_ : list of dict
        Each "scaling", "metric_learner", "gamma", "C" and "n_landmarks" that was tried, the "rows"
        that it trained on, and its smoothed "error". An automatic gamma is given in units of
        1 / the mean squared distance.
    classes_ : ndarray of shape (n_classes,)
    support_ : ndarray of shape (n_support,)
        This and the next four are as in `OneVsAllSVC`.
    support_vectors_ : ndarray of shape (n_support, n_features)
    dual_coef_ : ndarray of shape (n_machines, n_support)
    intercept_ : ndarray of shape (n_machines,)
    set_aside_ : ndarray
    """

    metric_learner: Any = None
    _: KW_ONLY
    per_class: bool = False
    C: float | str = "auto"
    gamma: float | str = "auto"
    scaling: str = "auto"
    n_landmarks: int | str | None = "auto"
    max_metric_rows: int | str | None = "auto"
    class_weight: str | dict[Any, float] | None = None
    tol: float = 1e-3
    cache_size: float = 512.0
    random_state: Any = 0

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    _stored = Stored(
        "scaling_",
        "metric_learner_",
        "C_",
        "gamma_",
        "feature_relevance_",
        "trials_",
        "history_",
        "n_landmarks_",
        earlier={"n_landmarks_": None},
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose the options, learn the metrics, and train the classes side by side.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional
            Multiplies each row's cost, in the trials too, so a weight of 2 is that row given twice.
        groups : array-like of shape (n_samples,), optional
            Rows that belong together, such as one speaker's, are held out together.

        Returns
        -------
        self
        """
        self._check_options()
        seed = self._seed()
        with fitting(self, X) as rows:
            name = type(self).__name__
            data = training_rows(rows.cached(), y, sample_weight, groups, name, ordered=True)
            self.classes_ = data.classes
            scaler = StandardScaler().fit(data.rows, sample_weight=data.weights)
            bounds = self._unit_bounds(data)
            choice = self._choose(data, bounds, self._scalings(scaler), seed)
            maps, histories = zip(*self._learn_maps(choice, data, seed), strict=True)
            recipe, _, point, n_landmarks, sample = choice
            gammas = [point.gamma_for(typical_squared_distance(sample, A)) for A in maps]
            metrics = [gamma**0.5 * A for gamma, A in zip(gammas, maps, strict=True)]
            self._fit_machines(data, point.C * bounds, metrics, n_landmarks, seed)
        self.scaling_, self.metric_learner_ = recipe.scaling, recipe.learner
        self.C_, self.n_landmarks_ = point.C, n_landmarks
        self.gamma_, self.history_ = self._by_machine(gammas), histories[0]
        self.feature_relevance_ = self._by_machine([_relevance(A, scaler.var_) for A in maps])
        return self

    @property
    def components_(self) -> np.ndarray:
        check_is_fitted(self)
        if self.metric_learner_ is None and self.n_features_in_ > MOST_LEARNED_COLUMNS:
            raise AttributeError(
                f"no components_ are learned by default for over {MOST_LEARNED_COLUMNS} columns; "
                "the metric is Euclidean after scaling_"
            )
        matrices = [as_matrix(np.asarray(A)) for A in self._metrics]
        gammas = np.expand_dims(self.gamma_, (-1, -2))
        return (np.array(matrices) if np.ndim(self.gamma_) else matrices[0]) / np.sqrt(gammas)

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """Return A'A, of shape (n_features, n_features), or with `per_class` one a machine."""
        components = self.components_
        return components.mT @ components

    def _choose(
        self, data: Distinct, bounds: np.ndarray, scalings: list[Recipe], seed: int
    ) -> Choice:
        chooser = Chooser(
            data=data,
            bounds=bounds,
            learner=None if self.metric_learner is None else clone(self.metric_learner),
            per_class=self._has_many_metrics(),
            gamma=self.gamma,
            C=self.C,
            n_landmarks=self.n_landmarks,
            metric_rows=self._metric_rows(len(data.rows)),
            settings=self._settings(),
            seed=seed,
        )
        choice = chooser.choose(scalings)
        self.trials_ = [_described(trial) for trial in chooser.tried]
        return choice

    def _scalings(self, scaler: StandardScaler) -> list[Recipe]:
        factors = 1 / _rounded(scaler.scale_)
        standard, none = Recipe("standard", factors), Recipe("none", np.ones_like(factors))
        if self.scaling != "auto":
            return [standard if self.scaling == "standard" else none]
        varying = factors[scaler.scale_ == np.sqrt(scaler.var_)]
        is_even = varying.max(initial=0) <= _EVEN_SPREAD * varying.min(initial=np.inf)
        return [none] if is_even else [standard, none]

    def _learn_maps(self, choice: Choice, data: Distinct, seed: int) -> list[Learned]:
        """Return one map for all the machines, or one each."""
        recipe, max_rows = choice.recipe, self._metric_rows(len(data.rows))
        if choice.learned is not None or recipe.learner is None:
            return [choice.learned or (recipe.factors, [])]
        if self._has_many_metrics():
            return class_maps(recipe, data, max_rows, seed)
        return [recipe.learn(*metric_sample(data, data.order, max_rows, seed))]

    def _has_many_metrics(self) -> bool:
        return self.per_class and len(self.classes_) > 2

    def _metric_rows(self, n_rows: int) -> int | None:
        if not isinstance(self.max_metric_rows, str):
            return self.max_metric_rows
        most = _FEWEST_METRIC_ROWS if self._has_many_metrics() else _MOST_METRIC_ROWS
        return min(max(n_rows // 2, _FEWEST_METRIC_ROWS), most)

    def _by_machine(self, values: list[Any]) -> Any:
        repeats = len(self.intercept_) // len(values)
        return np.array(values * repeats) if self.per_class else values[0]

    def _check_options(self) -> None:
        super()._check_options()
        check_number("C", self.C, also=["auto"])
        check_number("gamma", self.gamma, also=["auto"])
        check_choice("scaling", self.scaling, ("auto", "standard", "none"))
        check_count("max_metric_rows", self.max_metric_rows, minimum=2, also=["auto", None])
        check_count("n_landmarks", self.n_landmarks, also=["auto", None])
        if self.metric_learner is not None and not hasattr(self.metric_learner, "transform"):
            raise not_a_linear_metric(self.metric_learner)


def _rounded(values: np.ndarray) -> np.ndarray:
    """Drop the last bits, which depend on the order of a sum, and which a descent would magnify."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(fractions.astype(np.float32), exponents, dtype=np.float64)


def _relevance(A: np.ndarray, variances: np.ndarray) -> np.ndarray:
    spreads = np.square(np.atleast_2d(A)).sum(axis=0) * variances
    return spreads / (spreads.sum() or 1.0)


def _described(trial: Trial) -> dict[str, Any]:
    return {
        "scaling": trial.candidate.recipe.scaling,
        "metric_learner": repr(trial.candidate.recipe.learner),
        "gamma": trial.hyperparameters.gamma,
        "C": trial.hyperparameters.C,
        "n_landmarks": trial.n_landmarks,
        "rows": trial.n_rows,
        "error": trial.error,
    }
