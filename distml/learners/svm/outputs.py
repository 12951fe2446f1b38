"""The outputs of fitted machines, and the class that wins."""

from typing import NamedTuple

import numpy as np

from distml.kernels.dense import (
    KernelMap,
    Metric,
    Points,
    Terms,
    central_point,
    kernel_sums,
)

# Kernel values that err by less than this settle most predictions.
_SCREEN_TOLERANCE = 1e-4

# A lead this many times the estimate of float32's error is beyond doubt.
_SAFETY = 100

# For more machines than this, on the same vectors, a GEMM is quicker than their terms.
_FEW_MACHINES = 4


class Expansion(NamedTuple):
    """Machines that share a metric, ready to give `sum_j w_j k(x, x_j) + intercept` for any x."""

    kernel_map: KernelMap
    points: Points
    terms: Terms | np.ndarray
    intercepts: np.ndarray
    largest_norm: float

    @classmethod
    def of(
        cls,
        vectors: np.ndarray,
        weights: np.ndarray,
        intercepts: np.ndarray,
        metric: Metric,
        apart: bool = False,
    ) -> "Expansion":
        """`weights` has shape (n_machines, n_vectors). `apart`, no machine moves another's bits."""
        kernel_map = KernelMap(central_point(vectors), metric)
        are_many = len(weights) > _FEW_MACHINES and not apart
        is_dense = are_many and 2 * np.count_nonzero(weights) > weights.size
        terms, norm = weights if is_dense else Terms.of(weights), np.linalg.norm(weights, axis=1)
        return cls(kernel_map, kernel_map.place(vectors), terms, intercepts, float(norm.max()))

    def rounded(self, tolerance: float) -> "Expansion":
        """Work in float32, if kernel values then err by less than `tolerance`."""
        return self._replace(points=self.points.rounded(tolerance))

    def outputs(self, rows: np.ndarray) -> np.ndarray:
        """Return shape (n_machines, n_rows)."""
        queries = self.kernel_map.place(rows, self.points.dtype)
        return kernel_sums(self.points, queries, self.terms) + self.intercepts[:, None]

    def float32_error(self) -> float:
        """Estimate how far float32 could move an output."""
        return self.points.float32_error() * self.largest_norm


class Predictor(NamedTuple):
    """All the machines in float64, a `rough` copy, and the lead that the copy leaves in `doubt`."""

    exact: tuple[Expansion, ...]
    rough: tuple[Expansion, ...]
    doubt: float

    @classmethod
    def of(
        cls, vectors: np.ndarray, weights: np.ndarray, intercepts: np.ndarray, metrics: list[Metric]
    ) -> "Predictor":
        """There is one metric for all the machines, or one each."""
        if len(metrics) == 1:
            exact = [Expansion.of(vectors, weights, intercepts, metrics[0])]
        else:
            used = [np.flatnonzero(own) if own.any() else [0] for own in weights]
            exact = [
                Expansion.of(
                    vectors[own], weights[[machine]][:, own], intercepts[[machine]], metric
                )
                for machine, (own, metric) in enumerate(zip(used, metrics, strict=True))
            ]
        return cls(
            tuple(exact),
            tuple(expansion.rounded(_SCREEN_TOLERANCE) for expansion in exact),
            _SAFETY * max(expansion.float32_error() for expansion in exact),
        )


def decision_values(block: np.ndarray, predictor: Predictor) -> np.ndarray:
    """Return shape (n_rows, n_machines), or (n_rows,) for a lone machine."""
    outputs = _outputs(predictor.exact, block)
    return outputs[0] if len(outputs) == 1 else np.ascontiguousarray(outputs.T)


def winners(block: np.ndarray, predictor: Predictor, classes: np.ndarray) -> np.ndarray:
    """Return the classes with the highest outputs. Only close calls need float64."""
    outputs = by_class(_outputs(predictor.rough, block))
    is_close = (outputs >= outputs.max(axis=0) - predictor.doubt).sum(axis=0) > 1
    if is_close.any():
        outputs[:, is_close] = by_class(_outputs(predictor.exact, block[is_close]))
    return classes[outputs.argmax(axis=0)]


def by_class(outputs: np.ndarray) -> np.ndarray:
    """Give each class a row: two classes share one machine, which speaks for the second."""
    return np.concatenate([-outputs, outputs]) if len(outputs) == 1 else outputs


def _outputs(expansions: tuple[Expansion, ...], block: np.ndarray) -> np.ndarray:
    return np.concatenate([expansion.outputs(block) for expansion in expansions])
