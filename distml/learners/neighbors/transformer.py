"""The neighbour graph as a step of a pipeline."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from distml.core.options import check_choice
from distml.learners.neighbors.graphs import MODES
from distml.learners.neighbors.nearest import Unlabelled


@dataclass(eq=False, repr=False)
class KNeighborsTransformer(
    Unlabelled, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Turn rows into the sparse graph of their exact neighbours, as scikit-learn's class does.

    `TSNE`, `Isomap` and others take that graph with `metric="precomputed"`, and scanpy takes this
    object as its `transformer`.

    Parameters
    ----------
    n_neighbors : int
        How many neighbours to find. As each fitted row finds itself, "distance" adds one more.
    mode : {"distance", "connectivity"}
        Whether the graph holds distances or ones.
    metric : {"euclidean", "cosine", "inner_product"}
        As for `NearestNeighbors`.
    """

    n_neighbors: int = 5
    _: KW_ONLY
    mode: str = "distance"
    metric: str = "euclidean"

    def transform(self, X: Any) -> Any:
        """Return a CSR matrix of shape (n_queries, n_rows), lazily for a dask array."""
        return self.kneighbors_graph(X, self.n_neighbors + (self.mode == "distance"), self.mode)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def _check_options(self) -> None:
        super()._check_options()
        check_choice("mode", self.mode, MODES)
