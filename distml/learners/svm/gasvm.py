"""GASVM: one RBF SVM a class, under a learned metric."""

from dataclasses import KW_ONLY, dataclass
from operator import attrgetter
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from distml.core.labels import encode_labels
from distml.core.options import check_choice, check_count, check_number
from distml.core.sampling import stratified_sample
from distml.core.stored import Stored
from distml.data.inputs import fitting
from distml.data.rows import Rows
from distml.data.wild import ordinary_rows
from distml.kernels.dense import as_matrix, embed
from distml.learners.metric.megm.estimator import MEGM
from distml.learners.metric.megm.objective import typical_squared_distance
from distml.learners.preprocessing.scaler import StandardScaler
from distml.learners.svm.choice import Judge, Sample, Trial, shapes_to_try
from distml.learners.svm.machines import KernelMachines
from distml.learners.svm.metrics import Learned, Recipe, class_maps, not_a_linear_metric

# Past this, a sample cannot fix a metric, and trying costs the square of the columns.
_MOST_LEARNED_COLUMNS = 1000


@dataclass(eq=False, repr=False)
class GASVM(KernelMachines):
    """One exact SVM a class, with the kernel `exp(-gamma |A a - A b|^2)` for a learned map A.

    Whatever is left at "auto" or None is chosen by cross-validation on the training rows.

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
        Whether the columns are standardised before the metric is learned.
    max_metric_rows : int or None
        With more rows than this, a metric is learned on a sample. The SVMs use every row.
    class_weight : "balanced", dict or None
        "balanced" gives a class and the rest the same total cost in each SVM. A dict from label
        to weight multiplies C for that class's rows.
    tol : float
        How far a row's margin may be from its optimality condition.
    cache_size : float
        Megabytes of kernel that each thread may keep.
    random_state : int, RandomState or None
        Seeds the samples and the folds.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        A, for unscaled rows. With `per_class`, this and the next two have one more axis in front,
        for the machines.
    gamma_ : float
    feature_relevance_ : ndarray of shape (n_features,)
        Each column's share of the squared distance, were the columns uncorrelated.
    C_ : float
    scaling_ : {"standard", "none"}
    metric_learner_ : estimator or None
        The learner that was chosen, unfitted.
    history_ : list of dict
        That of the final metric's fit, or of the first class's. Empty if none was learned.
    trials_ : list of dict
        Each "scaling", "metric_learner", "gamma" and "C" that was tried, and its smoothed
        "error". An automatic gamma is given in units of 1 / the mean squared distance.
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
    max_metric_rows: int | None = 4000
    class_weight: str | dict[Any, float] | None = None
    tol: float = 1e-3
    cache_size: float = 512.0
    random_state: Any = 0

    _stored = Stored(
        "scaling_", "metric_learner_", "C_", "gamma_", "feature_relevance_", "trials_", "history_"
    )

    def fit(self, X: Any, y: Any) -> Self:
        """Choose the options, learn the metrics, and train the classes side by side.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)

        Returns
        -------
        self
        """
        self._check_options()
        seed = int(check_random_state(self.random_state).randint(2**31))
        with fitting(self, X) as rows:
            self.classes_, codes = encode_labels(y, len(rows))
            data = ordinary_rows(rows.cached(), codes, type(self).__name__)
            rows, codes, bounds = data.rows, data.codes, self._unit_bounds(data.codes)
            scaler, sample = StandardScaler().fit(rows), Sample.draw(rows, codes, bounds, seed)
            recipe, shape, _ = self._choose(sample, scaler.scale_)
            maps, histories = zip(*self._learn_maps(recipe, rows, codes, seed), strict=True)
            spreads = [typical_squared_distance(embed(sample.rows, A)) for A in maps]
            gammas = [shape.gamma_for(spread) for spread in spreads]
            metrics = [gamma**0.5 * A for gamma, A in zip(gammas, maps, strict=True)]
            self._fit_machines(data, shape.C * bounds, metrics)
        self.scaling_, self.metric_learner_, self.C_ = recipe.scaling, recipe.learner, shape.C
        self.gamma_, self.history_ = self._by_machine(gammas), histories[0]
        self.feature_relevance_ = self._by_machine([_relevance(A, scaler.var_) for A in maps])
        return self

    @property
    def components_(self) -> np.ndarray:
        check_is_fitted(self)
        if self.metric_learner_ is None and self.n_features_in_ > _MOST_LEARNED_COLUMNS:
            raise AttributeError(
                f"no components_ are learned by default for over {_MOST_LEARNED_COLUMNS} columns; "
                "the metric is Euclidean after scaling_"
            )
        matrices = [as_matrix(np.asarray(A)) for A in self._metrics]
        gammas = np.expand_dims(self.gamma_, (-1, -2))
        return (np.array(matrices) if np.ndim(self.gamma_) else matrices[0]) / np.sqrt(gammas)

    def get_mahalanobis_matrix(self) -> np.ndarray:
        """Return A'A, of shape (n_features, n_features), or with `per_class` one a machine."""
        components = self.components_
        return components.mT @ components

    def _choose(self, sample: Sample, deviations: np.ndarray) -> Trial:
        """Choose the scaling under the Euclidean metric, then the learner, each with its shape."""
        shapes = shapes_to_try(self.gamma, self.C)
        judge = Judge(sample, shapes, self.per_class, self._settings())
        starts = [Recipe("standard", 1 / deviations), Recipe("none", np.ones_like(deviations))]
        starts = [start for start in starts if self.scaling in ("auto", start.scaling)]
        if self.metric_learner is None:
            best, trials = _choose_learner(judge, starts)
        else:
            # A given gamma suits the learned metric, and says nothing about the Euclidean one.
            euclidean = judge._replace(shapes=shapes_to_try("auto", self.C))
            best, trials = _choose_for(clone(self.metric_learner), judge, euclidean, starts)
        self.trials_ = [_described(trial) for trial in trials]
        return best

    def _learn_maps(
        self, recipe: Recipe, rows: Rows, codes: np.ndarray, seed: int
    ) -> list[Learned]:
        """Return one map for all the machines, or one each."""
        if recipe.learner is None:
            return [(recipe.factors, [])]
        if self.per_class and len(self.classes_) > 2:
            return class_maps(recipe, rows, codes, self.max_metric_rows, seed)
        picked = stratified_sample(codes, self.max_metric_rows, np.random.RandomState(seed))
        return [recipe.learn(rows.select(picked), codes[picked])]

    def _by_machine(self, values: list[Any]) -> Any:
        repeats = len(self.intercept_) // len(values)
        return np.array(values * repeats) if self.per_class else values[0]

    def _check_options(self) -> None:
        check_number("C", self.C, also=["auto"])
        check_number("gamma", self.gamma, also=["auto"])
        check_choice("scaling", self.scaling, ("auto", "standard", "none"))
        check_count("max_metric_rows", self.max_metric_rows, minimum=2, also=[None])
        if self.metric_learner is not None and not hasattr(self.metric_learner, "transform"):
            raise not_a_linear_metric(self.metric_learner)


def _choose_learner(judge: Judge, starts: list[Recipe]) -> tuple[Trial, list[Trial]]:
    """Return the best of the default recipes, and all that were tried."""
    trials = judge.trials(starts)
    start = _best(trials).recipe
    if len(start.factors) <= _MOST_LEARNED_COLUMNS:
        learners = [MEGM(), MEGM(diagonal=True, alpha=0.0, sparsity=1.0)]
        trials += judge.trials([start._replace(learner=learner) for learner in learners])
    return _best(trials), trials


def _choose_for(
    learner: Any, judge: Judge, euclidean: Judge, starts: list[Recipe]
) -> tuple[Trial, list[Trial]]:
    """Return the best use of a given learner, trying only what is left to choose."""
    plain = euclidean.trials(starts) if len(starts) > 1 else []
    recipe = (_best(plain).recipe if plain else starts[0])._replace(learner=learner)
    if len(judge.shapes) == 1:
        return Trial(recipe, judge.shapes[0], np.nan), plain
    learned = judge.trials([recipe])
    return _best(learned), plain + learned


def _best(trials: list[Trial]) -> Trial:
    return min(trials, key=attrgetter("error"))


def _relevance(A: np.ndarray, variances: np.ndarray) -> np.ndarray:
    spreads = np.square(np.atleast_2d(A)).sum(axis=0) * variances
    return spreads / (spreads.sum() or 1.0)


def _described(trial: Trial) -> dict[str, Any]:
    recipe, shape, error = trial
    return {
        "scaling": recipe.scaling,
        "metric_learner": repr(recipe.learner),
        "gamma": shape.gamma,
        "C": shape.C,
        "error": error,
    }
