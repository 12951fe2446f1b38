"""An LMNN metric with a nearest neighbour vote."""

import numpy as np

from distml.engine.gather import strided_sample
from distml.engine.rows import Rows
from distml.lmnn.estimator import LMNN
from distml.neighbors.classifier import Voting
from distml.neighbors.nearest import owned
from distml.preprocessing.linear import project


class LMNNClassifier(Voting, LMNN):
    """Learn an `LMNN` metric, and classify by a vote of the `n_neighbors` nearest rows under it.

    A tied vote is taken again without the farthest neighbour, until one label wins. It has the
    options, methods and attributes of `LMNN`, and `classes_`.
    """

    def _remember(self, rows: Rows, cached: Rows, classes: np.ndarray, codes: np.ndarray) -> None:
        self.rows_, self.classes_, self.codes_ = owned(rows, cached), classes, codes
        self.origin_ = np.median(strided_sample(cached, 128), axis=0).astype(np.float64)

    def _embed(self, rows: Rows) -> Rows:
        return project(rows, self.components_, self.origin_, np.float64)
