"""The NCA estimator."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from distml.core.labels import encode_labels
from distml.core.options import check_choice, check_count, check_number
from distml.core.stored import Stored
from distml.data.inputs import deliver, fitting, query_rows
from distml.data.rows import Rows
from distml.data.wild import ordinary_rows
from distml.learners.metric.base import Embedding
from distml.learners.metric.nca.batches import InBatches, batch_order
from distml.learners.metric.nca.losses import contrastive, expected_errors
from distml.learners.metric.nca.start import fits_in_span, leading_axes, whitened
from distml.learners.metric.softmax.leave_one_out import LeaveOneOut
from distml.learners.preprocessing.linear import project
from distml.learners.preprocessing.normalizer import Normalizer
from distml.learners.preprocessing.squeezed import restoring_factors
from distml.optim.lbfgs import Objective
from distml.optim.minimize import Minimum, minimize
from distml.runtime.capacity import require_memory

_LOSSES = {"contrastive": contrastive, "nca": expected_errors}
_BATCH_ROWS = 1024


@dataclass(eq=False, repr=False)
class NCA(Embedding, BaseEstimator):
    """Learn a linear map of embeddings under which a search finds each row's classmates first.

    A row x becomes `z = components_ @ (x - mean_)`, which for the cosine is then scaled to length
    1. Each row takes a softmax over the others, and the fit moves its weight onto classmates.

    Parameters
    ----------
    n_components : int or None
        Columns of the result. None keeps them all, which is best for classes not seen in training.
    loss : {"contrastive", "nca"}
        "contrastive" ranks all of a row's classmates high, which suits retrieval. "nca" is content
        with some, which suits a vote.
    metric : {"cosine", "euclidean"}
        How mapped rows are compared.
    alpha : float
        Penalty for leaving the starting map. Less suits the training classes, and more new ones.
    temperature : float
        Divides the cosines in the softmax. For Euclidean distance it sets the starting scale.
    batch_size : int, "auto" or None
        Rows are compared within fixed batches of at most this many. None compares all pairs.
        "auto" is 1,024, or None if alpha is 0.
    max_samples : int or None
        With more rows than this, the map is learned on a sample that keeps classmates together.
    max_iter : int
        The most solver steps. 0 keeps the start.
    tol : float
        Stop when three steps together gain less than this share of the objective.
    callback : callable or None
        Called as `callback(components, n_iter)` after each round. Returning True ends the fit.
    random_state : int, RandomState or None
        Seeds the sample and the batches.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    mean_ : ndarray of shape (n_features,)
    objective_ : float
        The loss, summed over the rows that were used, plus the pull.
    n_iter_ : int
    stop_reason_ : {"converged", "max_iter", "callback", "start"}
    history_ : list of dict
        The "objective" and the "steps" of each round.
    set_aside_ : ndarray
        The training rows that were left out for their wild values.
    """

    n_components: int | None = None
    _: KW_ONLY
    loss: str = "contrastive"
    metric: str = "cosine"
    alpha: float = 60.0
    temperature: float = 0.1
    batch_size: int | str | None = "auto"
    max_samples: int | None = 100_000
    max_iter: int = 300
    tol: float = 1e-3
    callback: Callable[[np.ndarray, int], Any] | None = None
    random_state: Any = 0

    _stored = Stored(
        "components_", "mean_", "objective_", "n_iter_", "stop_reason_", "history_", "set_aside_"
    )

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the map.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
            Any number of classes, such as product ids or the numbers of matched pairs.

        Returns
        -------
        self
        """
        with fitting(self, X) as rows:
            self._check_options()
            self._check_size(*rows.shape)
            classes, codes = encode_labels(y, len(rows), any_number=True)
            if len(classes) == len(rows):
                raise ValueError(f"NCA needs rows that share a label, but all {len(rows)} differ")
            data = ordinary_rows(rows, codes, type(self).__name__)
            order = batch_order(data.codes, check_random_state(self.random_state))
            picked = order[: self.max_samples]
            factors = restoring_factors(rows, data.rows)
            self._learn(
                data.rows.take(picked), data.codes[picked], 1 if factors is None else factors
            )
        self.set_aside_ = data.set_aside
        return self

    def transform(self, X: Any) -> Any:
        """Map rows, in their own precision; lazily for a dask array.

        For the cosine they have length 1, so Euclidean and inner-product searches agree with it.
        """
        mapped = project(query_rows(self, X), self.components_, self.mean_)
        return deliver(Normalizer().transform(mapped) if self.metric == "cosine" else mapped, X)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _learn(self, sample: np.ndarray, codes: np.ndarray, units: float | np.ndarray) -> None:
        """The solver's parameters are a map of whitened rows, which have no units."""
        self.mean_ = sample.mean(axis=0, dtype=np.float64)
        sample -= self.mean_
        sample *= units
        count = self.n_components or sample.shape[1]
        # Euclidean exponents then start as large as those of the cosine.
        scale = 1.0 if self.metric == "cosine" else 1 / np.sqrt(2 * self.temperature)
        sample, white = whitened(sample, codes, count, scale)
        start, loss = leading_axes(sample, min(count, sample.shape[1])), self._loss(sample, codes)

        def components(state: Minimum) -> np.ndarray:
            return white.components(state.parameters, count) * units

        def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            (value, slope), change = loss(parameters), parameters - start
            return value + self.alpha * np.vdot(change, change), slope + 2 * self.alpha * change

        def notify(state: Minimum) -> Any:
            return self.callback and self.callback(components(state), state.n_steps)

        options: Any = {"max_iter": self.max_iter, "tol": self.tol, "callback": notify}
        end = minimize(objective, start, name="NCA", identity=(self, sample, codes), **options)
        self.components_, self.objective_ = components(end), float(end.loss)
        self.n_iter_, self.stop_reason_, self.history_ = (
            end.n_steps,
            end.stop_reason,
            [*end.history],
        )

    def _loss(self, sample: np.ndarray, codes: np.ndarray) -> Objective:
        size = self.batch_size
        if isinstance(size, str):
            size = _BATCH_ROWS if self.alpha else None
        rest = _LOSSES[self.loss], self.temperature if self.metric == "cosine" else None
        if size is None or len(sample) <= size:
            return LeaveOneOut(Rows.from_array(sample), codes, np.arange(len(sample)), *rest)
        return InBatches(sample, codes, -(-len(sample) // size), *rest)

    def _check_options(self) -> None:
        check_choice("loss", self.loss, _LOSSES)
        check_choice("metric", self.metric, ("cosine", "euclidean"))
        for name in ("alpha", "tol"):
            check_number(name, getattr(self, name), zero_allowed=True)
        check_number("temperature", self.temperature)
        check_count("batch_size", self.batch_size, minimum=4, also=["auto", None])
        check_count("max_samples", self.max_samples, minimum=2, also=[None])
        check_count("max_iter", self.max_iter, minimum=0)
        check_count("n_components", self.n_components, also=[None])

    def _check_size(self, n_rows: int, n_columns: int) -> None:
        if (n_components := self.n_components or n_columns) > n_columns:
            raise ValueError(f"n_components={n_components} is above n_features={n_columns}")
        n_rows = min(n_rows, self.max_samples or n_rows)
        width = n_rows if fits_in_span(n_rows, n_columns, n_components) else n_columns
        solving = width * (24 * min(n_components, width) + 3 * width)
        require_memory(  # most of the maps are L-BFGS's memory
            f"a map of {n_components:,} x {n_columns:,} from {n_rows:,} rows",
            "lower n_components or max_samples, or reduce the columns first with PCA",
            driver=8 * (solving + n_columns * (2 * n_components + n_rows)),
        )
