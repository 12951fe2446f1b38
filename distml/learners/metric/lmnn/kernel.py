"""LMNN in a kernel's feature space, by way of a Nystroem map."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from distml.core.labels import encode_labels
from distml.core.options import check_choice, check_count, check_number
from distml.core.stored import Stored
from distml.data.inputs import deliver, fitting, query_rows
from distml.data.rows import Rows
from distml.kernels.dense import gaussian_kernel
from distml.learners.metric.base import Embedding
from distml.learners.metric.lmnn.estimator import EARLIER, LMNN
from distml.runtime.capacity import require_memory

_KERNEL_OPTIONS = ("kernel", "gamma", "n_landmarks", "n_components")


@dataclass(eq=False, repr=False)
class KernelLMNN(Embedding, BaseEstimator):
    """Learn a non-linear metric: `LMNN` on kernel-PCA coordinates of some landmark rows.

    When every row is a landmark, this is exactly LMNN in the kernel's feature space.

    Parameters
    ----------
    n_neighbors : int or "auto"
        Targets for each row: its nearest rows of the same class. "auto" is 3.
    kernel : {"rbf", "linear"}
        `exp(-gamma |a - b|^2)`, or the dot product.
    gamma : float or "scale"
        "scale" is 1 over the mean squared distance between landmarks.
    n_landmarks : int
        Training rows, drawn at random, that span the feature space. Time grows with its square.
    C : float
        Weight of pushing other classes away, against pulling targets in.
    alpha : float
        Pull towards the kernel's own metric, which stops overfitting.
    n_components : int or None
        Columns that `transform` gives. None keeps the whole span of the landmarks.
    n_impostors : int, None or "auto"
        How many of each row's nearest rows of other classes can be impostors. None is all of
        them, with fixed Euclidean targets, and "auto" is as for `LMNN`.
    max_samples : int, None or "auto"
        About how many rows to learn from. None is all, and "auto" grows a sample until held-out
        rows stop gaining.
    loss : {"hinge", "squared_hinge"}
        The cost of a violated margin.
    max_iter : int
        The most solver steps.
    tol : float or "auto"
        Stop when less than about this share of the objective is left to gain.
    random_state : int, RandomState or None
        Seeds the landmarks and the samples.

    Attributes
    ----------
    landmarks_ : ndarray of shape (n_landmarks, n_features)
    dual_components_ : ndarray of shape (n_components, n_landmarks)
        A row maps to these times its kernel values with the landmarks.
    gamma_ : float
    factors_ : ndarray of shape (n_features,)
        Multiply the columns in the kernel: all 1, unless wild values had misled a scaler.
    n_impostors_, objective_, set_aside_, n_iter_, stop_reason_, history_
        As for `LMNN`.
    """

    __metadata_request__fit = {"groups": True}  # noqa: RUF012

    n_neighbors: int | str = 3
    _: KW_ONLY
    kernel: str = "rbf"
    gamma: float | str = "scale"
    n_landmarks: int = 500
    C: float = 1.0
    alpha: float = 30.0
    n_components: int | None = None
    n_impostors: int | str | None = "auto"
    max_samples: int | str | None = "auto"
    loss: str = "hinge"
    max_iter: int = 3000
    tol: float | str = "auto"
    random_state: Any = 0

    _stored = Stored(
        "landmarks_",
        "gamma_",
        "factors_",
        "dual_components_",
        "objective_",
        "n_iter_",
        "stop_reason_",
        "history_",
        "set_aside_",
        "n_impostors_",
        earlier=EARLIER | {"factors_": 1.0},
    )

    def fit(self, X: Any, y: Any, *, groups: Any = None) -> Self:
        """Choose the landmarks and learn the metric. `groups` are as for `LMNN`."""
        self._check_options()
        lmnn = self._linear()
        with fitting(self, X) as rows:
            classes, codes = encode_labels(y, len(rows), any_number=True)
            data = lmnn._labelled(rows.cached(), classes, codes, groups)
            data, self.set_aside_ = data.screened(type(self).__name__, lmnn._is_eq_4(data))
            self.factors_ = np.ones(rows.shape[1]) if data.factors is None else data.factors
            nystroem = self._fit_nystroem(data.without_wild().rows)
            count = min(self.n_components or len(nystroem), len(nystroem))
            lmnn.init = np.eye(count, len(nystroem))  # the leading axes come first
            fit = lmnn._learn(data._replace(features=partial(self._map, matrix=nystroem)))
            dual = fit.components @ nystroem
        missing = (self.n_components or count) - count  # the landmarks span no more
        self.dual_components_ = np.pad(dual, ((0, missing), (0, 0)))
        fit.report_on(self)
        return self

    def transform(self, X: Any) -> Any:
        """Map rows to where the metric is Euclidean, lazily for a dask array."""
        return deliver(self._map(query_rows(self, X), self.dual_components_), X)

    @property
    def _n_features_out(self) -> int:
        return len(self.dual_components_)

    def _fit_nystroem(self, rows: Rows) -> np.ndarray:
        """Return the matrix that takes kernel values to orthonormal coordinates."""
        count = min(self.n_landmarks, len(rows))
        require_memory(
            f"a metric over {count:,} landmarks", "lower n_landmarks", driver=200 * count**2
        )
        chosen = np.sort(
            check_random_state(self.random_state).choice(len(rows), count, replace=False)
        )
        self.landmarks_ = rows.take(chosen).astype(np.float64)
        scaled = self.landmarks_ * self.factors_
        spread = 2 * scaled.var(axis=0).sum()
        self.gamma_ = 1 / (spread or 1.0) if self.gamma == "scale" else float(self.gamma)
        values, vectors = np.linalg.eigh(_kernel(scaled, scaled, self.kernel, self.gamma_))
        rank = max(1, np.sum(values > 1e-12 * values[-1]))
        return (vectors[:, -rank:] / np.sqrt(np.maximum(values[-rank:], 1e-300))).T[::-1]

    def _map(self, rows: Rows, matrix: np.ndarray) -> Rows:
        arguments = (
            self.factors_,
            self.landmarks_ * self.factors_,
            self.kernel,
            self.gamma_,
            matrix,
        )
        tail, leaf_rows = matrix.shape[:1], max(256, len(self.landmarks_))
        return rows.map(_features, *arguments, tail=tail, dtype=np.float64, leaf_rows=leaf_rows)

    def _linear(self) -> LMNN:
        return LMNN(**{k: v for k, v in self.get_params().items() if k not in _KERNEL_OPTIONS})

    def _check_options(self) -> None:
        self._linear()._check_options()
        check_choice("kernel", self.kernel, ("rbf", "linear"))
        check_count("n_landmarks", self.n_landmarks, minimum=2)
        check_count("n_components", self.n_components, also=[None])
        check_number("gamma", self.gamma, also=["scale"])


def _kernel(block: np.ndarray, landmarks: np.ndarray, kernel: str, gamma: float) -> np.ndarray:
    if kernel == "rbf":
        return gaussian_kernel(block, landmarks, np.sqrt(gamma))
    centre = landmarks.mean(axis=0)  # no distance changes, and an offset then costs no precision
    return (block - centre) @ (landmarks - centre).T


def _features(
    block: np.ndarray,
    factors: np.ndarray,
    landmarks: np.ndarray,
    kernel: str,
    gamma: float,
    matrix: np.ndarray,
) -> np.ndarray:
    features, height = np.empty((len(block), len(matrix))), max(256, 2**19 // len(landmarks))
    for start in range(0, len(block), height):
        values = _kernel(block[start : start + height] * factors, landmarks, kernel, gamma)
        np.matmul(values, matrix.T, out=features[start : start + height])
    return features
