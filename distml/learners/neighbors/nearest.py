"""The exact nearest neighbour search, as an estimator."""

from dataclasses import dataclass
from operator import getitem
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from distml.core.options import check_count
from distml.core.stored import Stored
from distml.core.tags import TakesSparse
from distml.data.arrays import is_dask_array, to_dask
from distml.data.inputs import fitting, query_rows
from distml.data.rows import Rows
from distml.data.sources import InMemory
from distml.runtime.parts import Call, Shared
from distml.runtime.settings import fits
from distml.search.index import Index
from distml.search.nearest import HITS_PER_NEIGHBOR, search_index, search_own
from distml.search.reuse import reused_index


class Searching(TakesSparse):
    """Neighbour queries against the training rows `rows_`."""

    n_neighbors: int
    rows_: Rows

    _stored = Stored("rows_")

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return distances and row indices, each of shape (n_queries, n_neighbors).

        Without `X`, each fitted row is a query and is not its own neighbour. For a dask array
        the results are lazy: compute the two together, and the search runs once.
        """
        found = self._search(X, n_neighbors)
        if isinstance(X, Rows):
            both = _split(found)
        else:
            records = to_dask(found) if is_dask_array(X) else found.to_numpy()
            both = np.sqrt(records["squared_distance"]), records["row"].copy()
        return both if return_distance else both[1]

    def _embed(self, rows: Rows) -> Rows:
        """Map rows to where the distance is Euclidean."""
        return rows

    def _mapping(self) -> tuple[Any, ...]:
        """Return the arrays that decide where the training rows are searched."""
        return ()

    def _index(
        self, points: Rows, n_queries: int, n_hits: float, codes: np.ndarray | None = None
    ) -> Index:
        return reused_index(self.rows_, points, self._mapping(), codes, n_queries, n_hits)

    def _search(self, X: Any, k: int | None = None) -> Rows:
        check_is_fitted(self)
        k = self.n_neighbors if k is None else k
        check_count("n_neighbors", k)
        return self._find(self._training_rows(), None if X is None else query_rows(self, X), k)

    def _training_rows(self) -> Rows:
        self.rows_.verify()
        return self.rows_ if self.rows_.in_place else self.rows_.cached()

    def _find(self, rows: Rows, queries: Rows | None, k: int) -> Rows:
        if queries is None:
            return search_own(self._embed(rows), k)
        index = self._index(self._embed(rows), len(queries), HITS_PER_NEIGHBOR * k)
        return search_index(index, self._embed(queries), k)


@dataclass(eq=False, repr=False)
class NearestNeighbors(Searching, BaseEstimator):
    """Exact Euclidean neighbours, in order of (float64 distance, row).

    The model copies its rows if they fit the memory budget. Otherwise it refers to their source,
    and raises if that is a file and has changed.

    Parameters
    ----------
    n_neighbors : int
        How many neighbours to find.
    """

    n_neighbors: int = 3

    def fit(self, X: Any, y: Any = None) -> Self:
        """Take the rows to search."""
        check_count("n_neighbors", self.n_neighbors)
        with fitting(self, X) as rows:
            self.rows_ = owned(rows)
        return self


def _split(found: Rows) -> tuple[Any, Any]:
    """Return distances and indices that share each search."""
    spans, tail = found.natural_spans(), found.shape[1:]
    searches = [Shared(np.asarray, found.span(*span)) for span in spans]
    distances = [Call(np.sqrt, Call(getitem, part, "squared_distance")) for part in searches]
    indices = [Call(getitem, part, "row") for part in searches]
    return Rows.from_parts(distances, spans, tail, float), Rows.from_parts(
        indices, spans, tail, int
    )


def owned(rows: Rows, cached: Rows | None = None) -> Rows:
    """Return checked rows that a model can keep, as they need no cluster and no scratch folder.

    `cached` is the same rows, if they have been read already.
    """
    if fits(rows.nbytes):
        array = (rows if cached is None else cached).to_numpy()
        return Rows.from_array(array.copy() if isinstance(rows.source, InMemory) else array)
    if cached is None:
        rows.map(_nothing, tail=(0,), dtype=rows.dtype).to_numpy()  # reading checks them
    return rows


def _nothing(block: np.ndarray) -> np.ndarray:
    return np.empty((len(block), 0), block.dtype)
