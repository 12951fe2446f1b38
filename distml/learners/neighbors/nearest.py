"""The exact neighbour search, as an estimator."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from distml.core.options import check_choice, check_count
from distml.core.stored import Stored
from distml.core.tags import TakesSparse
from distml.data.arrays import is_dask_array, to_dask
from distml.data.inputs import fitting, query_rows
from distml.data.owned import appended, in_one_piece, owned
from distml.data.rows import Rows
from distml.learners.neighbors.graphs import MODES, graph_of
from distml.search.index import METRICS, Index
from distml.search.nearest import (
    HITS_PER_NEIGHBOR,
    as_distances,
    distances_and_rows,
    search_index,
    search_own,
)
from distml.search.radius import HITS_PER_RADIUS, check_radius, search_radius
from distml.search.reuse import reused_index

__all__ = ["NearestNeighbors", "Searching", "owned"]


class Searching(TakesSparse):
    """Neighbour queries against the training rows `rows_`, by `metric` once they are embedded."""

    n_neighbors: Any
    metric: str = "euclidean"
    rows_: Rows

    _stored = Stored("rows_")

    @property
    def n_samples_fit_(self) -> int:
        """How many rows are searched."""
        return len(self.rows_)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return distances and row indices, each of shape (n_queries, n_neighbors).

        Without `X`, each fitted row is a query and is not its own neighbour. For a dask array
        the results are lazy: compute the two together, and the search runs once.
        """
        found, distances = self._search(X, n_neighbors), self._distances()
        both: tuple[Any, Any]
        if isinstance(X, Rows):
            both = distances_and_rows(found, distances)
        else:
            records = to_dask(found) if is_dask_array(X) else found.to_numpy()
            both = distances(records["squared_distance"]), records["row"].copy()
        return both if return_distance else both[1]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return a CSR matrix of shape (n_queries, n_rows), each row's nearest first.

        It holds ones, or with `mode="distance"` the distances. A dask array gives a lazy one.
        """
        check_choice("mode", mode, MODES)
        return graph_of(self._search(X, n_neighbors), X, len(self.rows_), mode, self._distances())

    def _embed(self, rows: Rows) -> Rows:
        """Map rows to where `metric` applies."""
        return rows

    def _embed_queries(self, queries: Rows) -> Rows:
        return self._as_queries(self._embed(queries))

    def _as_queries(self, points: Rows) -> Rows:
        """Map embedded rows further, if a query and a searched row differ."""
        return points

    def _distances(self) -> Callable[[Any], Any]:
        """Return the function that makes the distances that users see of squared ones."""
        return partial(as_distances, self.metric)

    def _mapping(self) -> tuple[Any, ...]:
        """Return the arrays that decide where the training rows are searched."""
        return ()

    def _index(
        self, points: Rows, n_queries: int, n_hits: float, codes: np.ndarray | None = None
    ) -> Index:
        mapping = self._mapping()
        return reused_index(self.rows_, points, mapping, codes, n_queries, n_hits, self.metric)

    def _usual_count(self) -> int:
        return self.n_neighbors

    def _search(self, X: Any, k: int | None = None) -> Rows:
        if X is None:
            check_is_fitted(self)
        queries = None if X is None else query_rows(self, X)
        k = self._usual_count() if k is None else k
        check_count("n_neighbors", k)
        return self._find(self._training_rows(), queries, k)

    def _training_rows(self) -> Rows:
        check_choice("metric", self.metric, METRICS)
        self.rows_.verify()
        self.rows_ = in_one_piece(self.rows_)
        return self.rows_ if self.rows_.in_place else self.rows_.cached()

    def _find(self, rows: Rows, queries: Rows | None, k: int) -> Rows:
        if queries is None:
            return search_own(self._embed(rows), k, metric=self.metric)
        index = self._index(self._embed(rows), len(queries), HITS_PER_NEIGHBOR * k)
        return search_index(index, self._embed_queries(queries), k)


class Unlabelled(Searching):
    """A search that is fitted by taking rows."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the rows to search."""
        self._check_options()
        with fitting(self, X) as rows:
            self.rows_ = owned(rows)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows to search. Their indices follow those of the earlier ones."""
        if not hasattr(self, "rows_"):
            return self.fit(X)
        self.rows_ = appended(self.rows_, query_rows(self, X))
        return self

    def _check_options(self) -> None:
        check_count("n_neighbors", self.n_neighbors)
        check_choice("metric", self.metric, METRICS)


@dataclass(eq=False, repr=False)
class NearestNeighbors(Unlabelled, BaseEstimator):
    """Find each query's nearest rows exactly. Of equally distant rows, the earlier comes first.

    The model copies its rows if they fit the memory budget. Otherwise it refers to their source,
    and raises if that is a file and has changed.

    Parameters
    ----------
    n_neighbors : int
        How many neighbours to find.
    radius : float
        How far `radius_neighbors` looks.
    metric : {"euclidean", "cosine", "inner_product"}
        The cosine distance is 1 minus the cosine, and is 1 between a zero row and any row. The
        distance by inner product is minus the product.
    """

    n_neighbors: int = 3
    _: KW_ONLY
    radius: float = 1.0
    metric: str = "euclidean"

    _stored = Stored(earlier={"radius": 1.0, "metric": "euclidean"})

    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Return distances and row indices, each an array of arrays, with one for each query.

        Rows at the radius itself count. They come nearest first, whatever `sort_results` says.
        Without `X`, each fitted row is a query and is not its own neighbour. For a dask array
        the results are lazy.
        """
        found = self._search_radius(X, radius)
        parts = (_each_distances, self._distances()), (_each_rows,)
        if is_dask_array(X):
            lists = to_dask(found)
            both = [lists.map_blocks(*part, meta=np.empty(0, object)) for part in parts]
        else:
            lists = found.to_numpy()
            both = [function(lists, *arguments) for function, *arguments in parts]
        return tuple(both) if return_distance else both[1]

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: float | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return the result of `radius_neighbors` as `kneighbors_graph` returns its own."""
        check_choice("mode", mode, MODES)
        found = self._search_radius(X, radius)
        return graph_of(found, X, len(self.rows_), mode, self._distances())

    def _search_radius(self, X: Any, radius: float | None) -> Rows:
        check_is_fitted(self)
        rows, radius = self._training_rows(), self.radius if radius is None else radius
        check_radius(radius, self.metric)
        queries = rows if X is None else query_rows(self, X)
        index = self._index(rows, len(queries), HITS_PER_RADIUS)
        return search_radius(index, queries, radius, are_own=X is None)

    def _check_options(self) -> None:
        super()._check_options()
        check_radius(self.radius, self.metric)


def _each_distances(lists: np.ndarray, distances: Callable[[Any], Any]) -> np.ndarray:
    return np.fromiter((distances(found["squared_distance"]) for found in lists), object)


def _each_rows(lists: np.ndarray) -> np.ndarray:
    return np.fromiter((found["row"].copy() for found in lists), object)
