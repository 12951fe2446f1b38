"""The MEGM estimator."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from distml.engine.blas import single_blas_thread
from distml.engine.capacity import require_memory
from distml.engine.rows import Rows
from distml.inputs import fitting, query_rows
from distml.labels import encode_labels
from distml.megm.objective import Deformation, LeaveOneOut
from distml.megm.sampling import stratified_sample
from distml.megm.training import Progress, Training
from distml.metric import LinearMetric, initial_components
from distml.optim.rounds import run_rounds
from distml.options import check_count, check_number


class MEGM(LinearMetric, BaseEstimator):
    """Learn a linear map A under which a Gaussian vote of the other rows predicts each label.

    Row j votes on row i with the weight `exp(-|A (x_i - x_j)|^2)`. The fit minimises the summed
    squared error of the votes' shares, plus a pull towards the best multiple of `init`.

    Parameters
    ----------
    n_components : int or None
        Rows of A. None keeps as many as there are columns.
    alpha : float
        Pull towards the starting metric, which stops overfitting. 0 is the paper's objective.
    diagonal : bool
        Only stretch the rows of the starting map: by default, learn one weight a column.
    sparsity : float
        Pull towards zero. With a diagonal metric and alpha 0, a value of 1 drops useless columns.
    init : {"auto", "identity", "pca", "lda"} or ndarray of shape (n_components, n_features)
        The starting map. "auto" is the identity, or with fewer components the principal axes.
    max_voters : int or None
        With more rows than this, a fixed sample of them votes on all, so that the cost grows
        linearly. None lets every row vote.
    n_restarts : int
        Further descents from random starts. The lowest objective wins.
    max_iter : int
        The most solver steps from each start.
    tol : float
        Stop when three steps together gain less than this share of the objective.
    warm_start : bool
        Begin at the metric of the last fit. The objective stays the same.
    callback : callable or None
        Called as `callback(components, n_iter)` after each round. Returning True ends the fit.
    random_state : int, RandomState or None
        Seeds the sample of voters and the restarts.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    objective_ : float
        The summed squared error of the training rows, among the voters, without the penalty.
    n_iter_ : int
    stop_reason_ : {"converged", "max_iter", "callback"}
    history_ : list of dict
        For each round: the "objective" with its penalty, the number of the "start", and "steps".
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1.0,
        diagonal: bool = False,
        sparsity: float = 0.0,
        init: Any = "auto",
        max_voters: int | None = 5000,
        n_restarts: int = 0,
        max_iter: int = 300,
        tol: float = 2e-3,
        warm_start: bool = False,
        callback: Callable[[np.ndarray, int], Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.diagonal = diagonal
        self.sparsity = sparsity
        self.init = init
        self.max_voters = max_voters
        self.n_restarts = n_restarts
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.callback = callback
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the metric."""
        with fitting(self, X) as rows:
            self._check_options()
            codes = encode_labels(y, len(rows))[1]
            self._check_size(*rows.shape)
            self._learn(rows.cached(), codes)
        return self

    def objective(self, X: Any, y: Any) -> float:
        """Return the exact summed squared error when all the rows vote, without the penalty."""
        rows = query_rows(self, X).cached()
        codes = encode_labels(y, len(rows))[1]
        with single_blas_thread():
            return LeaveOneOut(rows, codes, np.arange(len(rows)))(self.components_, precise=True)[0]

    def _learn(self, rows: Rows, codes: np.ndarray) -> None:
        random = check_random_state(self.random_state)
        start = initial_components(self.init, self.n_components, rows, codes)
        voting = stratified_sample(codes, self.max_voters, random)
        error = LeaveOneOut(rows, codes, voting)
        space = Deformation(
            error.best_multiple(start), self.diagonal, self.alpha, self.sparsity, len(rows)
        )
        seeds = random.randint(2**31, size=self.n_restarts).tolist()
        first = space.parameters(self._first_components(space.start))

        def notify(state: Progress) -> Any:
            return self.callback and self.callback(space.components(state.best), _n_steps(state))

        state = run_rounds(
            Training(error, space, seeds, self.max_iter, self.tol).advance,
            Progress(parameters=first, best=first),
            name="MEGM",
            identity=(self, rows, codes, voting, seeds),
            callback=notify,
            tol=self.tol,
        )
        self.components_ = space.components(state.best)
        self.objective_ = error(self.components_, precise=True)[0]
        self.n_iter_, self.stop_reason_ = _n_steps(state), state.stop_reason
        self.history_ = list(state.history)

    def _first_components(self, start: np.ndarray) -> np.ndarray:
        if not (self.warm_start and hasattr(self, "components_")):
            return start
        if self.components_.shape != start.shape:
            raise ValueError(
                f"warm_start needs components of shape {start.shape}, "
                f"but the last fit's are {self.components_.shape}"
            )
        return self.components_

    def _check_options(self) -> None:
        for name in ("alpha", "sparsity", "tol"):
            check_number(name, getattr(self, name), zero_allowed=True)
        check_count("n_restarts", self.n_restarts, minimum=0)
        check_count("max_iter", self.max_iter, minimum=0)
        if self.max_voters is not None:
            check_count("max_voters", self.max_voters, minimum=2)
        if self.n_components is not None:
            check_count("n_components", self.n_components)

    def _check_size(self, n_rows: int, n_columns: int) -> None:
        given = n_columns if isinstance(self.init, str) else len(np.atleast_1d(self.init))
        n_components = min(self.n_components or given, n_columns)
        n_voters = min(n_rows, self.max_voters or n_rows)
        n_maps = 6 if self.diagonal else 24  # most of them are L-BFGS's memory
        require_memory(
            f"a metric of {n_components:,} x {n_columns:,} with {n_voters:,} voters",
            "lower n_components or max_voters, or reduce the columns first with PCA",
            driver=8 * n_columns * (n_maps * n_components + n_voters),
            task=8 * n_columns * (3 * n_components + 2 * n_voters),
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def _n_steps(state: Progress) -> int:
    return sum(record["steps"] for record in state.history)
