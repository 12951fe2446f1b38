"""The OASIS estimator."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from distml.core.gaps import column_ranges
from distml.core.labels import encode_groups, encode_labels
from distml.core.options import check_count, check_number
from distml.core.stored import Stored
from distml.data.inputs import deliver, fitting, query_rows
from distml.data.owned import owned
from distml.data.rows import Rows
from distml.data.table import Table
from distml.data.wild import ordinary_rows
from distml.learners.metric.oasis.step_size import best_budget
from distml.learners.metric.oasis.triplets import Triplets
from distml.learners.metric.oasis.update import learn
from distml.learners.neighbors.classifier import Voting
from distml.learners.preprocessing.normalizer import unit_rows
from distml.optim.rounds import RoundState, run_rounds
from distml.runtime.blas import single_blas_thread
from distml.runtime.capacity import require_memory
from distml.runtime.jobs import side_by_side
from distml.search.index import longest_row

_ROUND_TRIPLETS = 2**18
_ROUND_VALUES = 2**24
_TRIPLETS_PER_ROW = 10

# Beyond this, dot products can overflow float32.
_LARGEST_VALUE = 1e15


@dataclass(frozen=True, kw_only=True)
class _Learned(RoundState):
    matrix: np.ndarray
    n_seen: int


@dataclass(eq=False, repr=False)
class OASIS(Voting, BaseEstimator):
    """Learn a similarity `a' W b` online, so that rows of one class score above other rows.

    `most_similar` searches by it exactly, and `predict` is a vote of the most similar rows.
    Updates come one after another, so they run in one task; searches use all the workers.

    Parameters
    ----------
    n_neighbors : int or "auto"
        How many of the most similar rows are found, and vote.
    C : float or "auto"
        The longest step that one triplet may take. "auto" chooses on held-out rows, of the first
        chunk if there are several, and shrinks the step as more chunks come.
    margin : float
        How much more similar a classmate should be than another row. The paper's is 1.
    n_triplets : int or None
        Triplets drawn by each call of `fit` or `partial_fit`. None is ten for each row.
    normalize : bool
        Scale rows to length 1, so that learning starts from cosine similarity.
    random_state : int, RandomState or None
        Seeds the triplets.

    Attributes
    ----------
    matrix_ : ndarray of shape (n_features, n_features)
        W, which need be neither symmetric nor positive semidefinite.
    offset_ : ndarray of shape (n_features,), or None if it is all 0
        With `normalize`, the values of the constant columns, which are first taken off each row.
    classes_ : ndarray of shape (n_classes,)
    C_ : float
        The step of the last call.
    n_iter_ : int
        Triplets seen.
    history_ : list of dict
        For each round, the mean loss before each update as "objective", and the "triplets" seen.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    n_neighbors: int | str = 3
    _: KW_ONLY
    C: float | str = "auto"
    margin: float = 0.1
    n_triplets: int | None = None
    normalize: bool = True
    random_state: Any = 0

    _stored = Stored("matrix_", "offset_", "C_", "n_iter_", "history_", earlier={"offset_": None})

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Learn W from the identity. X, of shape (n_rows, n_features), is then what is searched."""
        with fitting(self, X) as rows:
            self.classes_, self.codes_ = encode_labels(y, len(rows), any_number=True)
            if len(self.classes_) == len(rows):
                raise ValueError(
                    f"a triplet needs two rows of one class, but all {len(rows)} differ"
                )
            cached = rows.cached()
            self._start(cached)
            self._learn(cached, self.codes_)
            self.rows_ = owned(rows, cached)
            self._choose_voters(cached, encode_groups(groups, len(rows)))
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Go on learning from triplets within one chunk, which must mix classes. It is not kept."""
        if not hasattr(self, "matrix_"):
            with fitting(self, X) as rows:
                self._start(rows)
        rows = query_rows(self, X)
        with single_blas_thread():
            self._learn(rows, encode_labels(y, len(rows), any_number=True)[1])
        return self

    def index(self, X: Any, y: Any) -> Self:
        """Make these rows the ones that are searched, and leave W as it is."""
        rows = query_rows(self, X)
        self.classes_, self.codes_ = encode_labels(y, len(rows), min_classes=1, any_number=True)
        self.rows_ = owned(rows)
        with single_blas_thread():
            self._choose_voters(self.rows_, None)
        return self

    def most_similar(self, X: Any, n_neighbors: int | None = None) -> tuple[Any, Any]:
        """Return similarities, falling, and row indices, each of shape (n_queries, n_neighbors)."""
        distances, indices = self.kneighbors(X, n_neighbors)
        queries = self._embed(query_rows(self, X)).map(
            _image_lengths, self.matrix_, self.normalize, tail=(1,), dtype=float
        )
        return (1 - distances**2 / 2) * self._longest() * deliver(queries, X), indices

    def _start(self, rows: Rows) -> None:
        n_columns, advice = rows.shape[1], "reduce them first with PCA (--pca)"
        require_memory(f"a similarity over {n_columns:,} columns", advice, driver=24 * n_columns**2)
        self.matrix_, self.n_iter_ = np.eye(n_columns), 0
        self.offset_ = _constant_part(rows) if self.normalize else None
        self.history_: list[dict[str, Any]] = []

    def _check_options(self) -> None:
        check_count("n_neighbors", self.n_neighbors, also=["auto"])
        check_number("C", self.C, also=["auto"])
        check_number("margin", self.margin)
        check_count("n_triplets", self.n_triplets, also=[None])

    def _learn(self, rows: Rows, codes: np.ndarray) -> None:
        self._check_options()
        if not self.normalize:  # else no row is longer than another
            rows, codes, *_ = ordinary_rows(rows, codes, type(self).__name__)
        count = _TRIPLETS_PER_ROW * len(rows) if self.n_triplets is None else self.n_triplets
        seed = check_random_state(self.random_state).randint(2**31)
        rows = (
            self._embed(rows)
            .map(_for_learning, self.normalize, tail=rows.shape[1:], dtype=np.float32)
            .cached()
        )
        self.C_: float = self._step_size(rows, codes, count, seed)
        state = run_rounds(
            partial(self._advance, rows, Triplets(codes), seed, self.n_iter_ + count),
            _Learned(matrix=self.matrix_, n_seen=self.n_iter_),
            name="OASIS",
            identity=(self, rows, codes, seed, self.C_),
        )
        self.matrix_, self.n_iter_ = state.matrix, state.n_seen
        self.history_ += state.history

    def _step_size(self, rows: Rows, codes: np.ndarray, count: int, seed: int) -> float:
        if self.C != "auto":
            return float(self.C)
        if self.n_iter_:
            return self.C_ * self.n_iter_ / (self.n_iter_ + count)
        return best_budget(rows, codes, float(self.margin), seed) / count

    def _advance(
        self, rows: Rows, source: Triplets, seed: int, end: int, state: _Learned
    ) -> _Learned:
        count = min(end - state.n_seen, _ROUND_TRIPLETS)
        if len(rows) * rows.shape[1] > _ROUND_VALUES:  # a round holds the rows that it draws
            count = min(count, _ROUND_VALUES // (3 * rows.shape[1]))
        triplets = source.draw(count, np.random.default_rng([seed, state.n_seen]))
        matrix, loss = state.matrix, 0.0
        if len(triplets):
            is_drawn = np.zeros(len(rows), bool)
            is_drawn[triplets] = True
            drawn, places = np.flatnonzero(is_drawn), np.empty(len(rows), np.int64)
            places[drawn] = np.arange(len(drawn))
            steps = (rows.select(drawn), places[triplets], self.C_, float(self.margin))
            matrix, loss = side_by_side(learn, [(matrix, *steps)])[0]
        n_seen = state.n_seen + count
        history = (*state.history, {"objective": loss / count, "triplets": n_seen})
        reason = "n_triplets" if n_seen == end else None
        return replace(state, matrix=matrix, n_seen=n_seen, history=history, stop_reason=reason)

    def _training_rows(self) -> Rows:
        if not hasattr(self, "rows_"):
            raise NotFittedError(
                "OASIS has no rows to search: call fit, or after partial_fit, index"
            )
        return super()._training_rows()

    @property
    def metric(self) -> str:  # type: ignore[override]
        """How `a' W` is compared with the rows."""
        return "cosine" if self.normalize else "inner_product"

    def _embed(self, rows: Rows) -> Rows:
        if self.offset_ is None:
            return rows
        return rows.map(np.subtract, self.offset_, tail=rows.shape[1:], dtype=float, rowwise=True)

    def _mapping(self) -> tuple[Any, ...]:
        return () if self.offset_ is None else (self.offset_,)

    def _as_queries(self, points: Rows) -> Rows:
        return points.map(_directions, self.matrix_, tail=points.shape[1:], dtype=float)

    def _find(self, rows: Rows, queries: Rows | None, k: int) -> Rows:
        if queries is None:
            raise ValueError("similarities depend on direction here, so kneighbors needs queries")
        return super()._find(rows, queries, k)

    def _distances(self) -> Callable[[Any], Any]:
        """Those on the sphere that the longest row just reaches."""
        return np.sqrt if self.normalize else partial(_chords, self._longest())

    def _longest(self) -> float:
        return 1.0 if self.normalize else longest_row(self._training_rows())


def _constant_part(rows: Rows) -> np.ndarray | None:
    """A constant column, such as a year, would be most of every row's length."""
    below, above = Table(rows).reduce(column_ranges, combine=np.maximum).astype(float)
    offset = np.where(above == -below, above, 0)
    return offset if offset.any() and len(rows) > 1 else None


def _chords(longest: float, negated_products: Any) -> Any:
    return np.sqrt(np.maximum(2 + 2 * negated_products / longest, 0))


def _directions(block: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return unit_rows(block @ matrix)


def _image_lengths(block: np.ndarray, matrix: np.ndarray, normalize: bool) -> np.ndarray:
    rows = block.astype(np.float64)
    return np.linalg.norm((unit_rows(rows) if normalize else rows) @ matrix, axis=1, keepdims=True)


def _for_learning(block: np.ndarray, normalize: bool) -> np.ndarray:
    """Return rows in float32, whose rounding is far below the noise of the draws."""
    if not normalize and (size := np.abs(block).max()) > _LARGEST_VALUE:
        raise ValueError(
            f"X has a value of size {size:g}, and the limit with normalize=False is "
            f"{_LARGEST_VALUE:g}; scale the rows down"
        )
    return (unit_rows(block) if normalize else block).astype(np.float32)
