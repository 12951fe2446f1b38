"""The MEGM estimator."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from distml.core.labels import encode_groups, encode_labels
from distml.core.options import check_count, check_number
from distml.core.sampling import stratified_sample
from distml.core.stored import Stored
from distml.data.copies import groups_or_copies
from distml.data.inputs import fitting, query_rows
from distml.data.rows import Rows
from distml.data.wild import ordinary_rows
from distml.kernels.dense import as_matrix, embed
from distml.learners.metric.base import LinearMetric, evening_factors, initial_components
from distml.learners.metric.lmnn.targets import groups_for_targets
from distml.learners.metric.megm.differences import revealing_map
from distml.learners.metric.megm.objective import Deformation, VoteError
from distml.learners.neighbors.voters import vote_mistakes
from distml.learners.preprocessing.squeezed import restoring_factors
from distml.optim.growing import check_max_samples, fit_on_sample
from distml.optim.minimize import Minimum, minimize
from distml.runtime.blas import single_blas_thread
from distml.runtime.capacity import require_memory


class _Fit(NamedTuple):
    """A map of the user's columns, its error E on the rows that it learned from, and its run."""

    components: np.ndarray
    error: float
    end: Minimum


@dataclass(eq=False, repr=False)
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
        The starting map. "auto" is the identity, or with fewer components the principal axes,
        after shrinking any column whose units would decide the distance, and stretching any
        small difference of columns that tells the classes apart.
    max_samples : int, "auto" or None
        The rows to learn from. "auto" takes a sample that grows until held-out rows stop gaining,
        or all of them if `max_voters` is None. None always takes all.
    max_voters : int or None
        With more rows than this, a fixed sample of them votes on all, so that the cost grows
        linearly. None lets every row vote.
    n_restarts : int
        Further descents from random starts. The lowest objective wins.
    max_iter : int
        The most solver steps from each start. 0 keeps the best start as it is.
    tol : float
        Stop when three steps together gain less than this share of the objective.
    warm_start : bool
        Begin at the metric of the last fit. The objective stays the same.
    callback : callable or None
        Called as `callback(components, n_iter)` after each round. Returning True ends the fit.
    random_state : int, RandomState or None
        Seeds the samples and the restarts.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    objective_ : float
        The summed squared error of the rows learned from, among the voters, without the penalty.
    n_iter_ : int
    stop_reason_ : {"converged", "max_iter", "callback", "start"}
    history_ : list of dict
        For each round: the "objective" with its penalty, the number of the "start", and "steps".
    set_aside_ : ndarray
        The training rows that were left out for their wild values.
    """

    n_components: int | None = None
    _: KW_ONLY
    alpha: float = 1.0
    diagonal: bool = False
    sparsity: float = 0.0
    init: Any = "auto"
    max_samples: int | str | None = "auto"
    max_voters: int | None = 5000
    n_restarts: int = 0
    max_iter: int = 300
    tol: float = 2e-3
    warm_start: bool = False
    callback: Callable[[np.ndarray, int], Any] | None = None
    random_state: Any = 0

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    _stored = Stored(
        "objective_",
        "n_iter_",
        "stop_reason_",
        "history_",
        "set_aside_",
        earlier={"set_aside_": (), "max_samples": None},
    )

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Learn the metric.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        groups : array-like of shape (n_samples,), optional
            Rows of a group, such as one recording's, do not vote on each other.

        Returns
        -------
        self
        """
        with fitting(self, X) as rows:
            self._check_options()
            codes = encode_labels(y, len(rows))[1]
            self._check_size(*rows.shape)
            data = ordinary_rows(rows := rows.cached(), codes, type(self).__name__)
            groups = data.of(groups_or_copies(encode_groups(groups, len(rows)), rows, codes))
            units = self._units(rows, data.rows, data.codes)
            fit = self._learn(data.rows, data.codes, groups, units)
        self.components_, self.objective_ = as_matrix(fit.components), fit.error
        self.n_iter_, self.history_ = fit.end.n_steps, list(fit.end.history)
        self.stop_reason_, self.set_aside_ = fit.end.stop_reason, data.set_aside
        return self

    def objective(self, X: Any, y: Any) -> float:
        """Return the exact summed squared error when all the rows vote, without the penalty."""
        rows = query_rows(self, X).cached()
        codes = encode_labels(y, len(rows))[1]
        with single_blas_thread():
            return VoteError(rows, codes, np.arange(len(rows))).error(self.components_)

    def _units(self, rows: Rows, ordinary: Rows, codes: np.ndarray) -> np.ndarray:
        """Return a factor for each column, or a matrix, under which the default start is fair."""
        if not (isinstance(self.init, str) and self.init == "auto"):
            return np.ones(rows.shape[1])
        if not self.diagonal and (revealing := revealing_map(ordinary, codes)) is not None:
            return revealing
        factors = restoring_factors(rows, ordinary)
        return evening_factors(ordinary) if factors is None else factors

    def _learn(
        self, rows: Rows, codes: np.ndarray, groups: np.ndarray | None, units: np.ndarray
    ) -> _Fit:
        """Fit on a sample that grows. Each descent begins where the last ended."""
        random = check_random_state(self.random_state)

        def fit(sample: np.ndarray | None, last: _Fit | None) -> _Fit:
            if last is not None and last.end.stop_reason == "callback":
                return last
            if sample is None:
                return self._fit_rows(rows, codes, groups, units, last, random)
            own = None if groups is None else groups[sample]
            return self._fit_rows(rows.select(sample), codes[sample], own, units, last, random)

        def mistakes(model: _Fit, sample: np.ndarray, held_out: np.ndarray) -> np.ndarray:
            return vote_mistakes(rows, codes, as_matrix(model.components), sample, held_out)

        is_whole = self.max_samples == "auto" and self.max_voters is None
        max_samples = None if is_whole else self.max_samples
        return fit_on_sample(fit, mistakes, codes, groups, random, max_samples)

    def _fit_rows(
        self,
        rows: Rows,
        codes: np.ndarray,
        groups: np.ndarray | None,
        units: np.ndarray,
        last: _Fit | None,
        random: np.random.RandomState,
    ) -> _Fit:
        """The descent sees the rows mapped by `units`."""
        if units.ndim == 2 or (units != 1).any():
            rows = rows.map(
                embed, units, tail=rows.shape[1:], dtype=np.float64, rowwise=units.ndim == 1
            )
        rows = rows.cached()
        start = initial_components(self.init, self.n_components, rows, codes)
        first = self._last_components(start.shape) if last is None else as_matrix(last.components)
        first = first if first is None else embed(first, _inverse(units).T)
        if self.diagonal and len(start) == len(units) and np.array_equal(start, np.eye(len(start))):
            start, first = np.diag(start), first if first is None else np.diag(first)
        voting = stratified_sample(codes, self.max_voters, random)
        votes = VoteError(rows, codes, voting, groups_for_targets(codes, groups, 1))
        space = Deformation(
            votes.best_multiple(start), self.diagonal, self.alpha, self.sparsity, len(rows)
        )
        starts = chain(
            [space.parameters(space.start if first is None else first)],
            map(space.random_parameters, random.randint(2**31, size=self.n_restarts).tolist()),
        )
        end = self._descend(space, votes, starts, units, (self, rows, codes, groups, voting))
        components = space.components(end.parameters)
        return _Fit(embed(components, units.T), votes.error(components), end)

    def _descend(
        self,
        space: Deformation,
        votes: VoteError,
        starts: Iterable[np.ndarray],
        units: np.ndarray,
        identity: tuple,
    ) -> Minimum:
        """Return the lowest end of a descent from each start, with the steps and rounds of all."""
        best, n_steps, history = Minimum(parameters=np.empty(0)), 0, []

        def notify(state: Minimum) -> Any:
            if self.callback is None:
                return None
            lowest = space.components(min(state, best, key=attrgetter("loss")).parameters)
            return self.callback(as_matrix(embed(lowest, units.T)), n_steps + state.n_steps)

        for number, start in enumerate(starts):
            end = minimize(
                partial(space.objective, votes),
                start,
                max_iter=self.max_iter,
                tol=self.tol,
                name="MEGM",
                identity=identity,
                callback=notify,
            )
            best, n_steps = min(end, best, key=attrgetter("loss")), n_steps + end.n_steps
            history += [record | {"start": number} for record in end.history]
            if end.stop_reason == "callback":
                best = replace(best, stop_reason="callback")
                break
        return replace(best, n_steps=n_steps, history=tuple(history))

    def _check_options(self) -> None:
        for name in ("alpha", "sparsity", "tol"):
            check_number(name, getattr(self, name), zero_allowed=True)
        check_count("n_restarts", self.n_restarts, minimum=0)
        check_count("max_iter", self.max_iter, minimum=0)
        check_max_samples(self.max_samples)
        check_count("max_voters", self.max_voters, minimum=2, also=[None])
        check_count("n_components", self.n_components, also=[None])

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


def _inverse(units: np.ndarray) -> np.ndarray:
    return 1 / units if units.ndim == 1 else np.linalg.inv(units)
