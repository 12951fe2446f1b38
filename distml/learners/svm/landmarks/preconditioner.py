"""The inverse of the Hessian that the objective would have if every row were inside the margin.

That bounds each machine's own Hessian, so one matrix serves them all, and a step of 1 is safe.
Kernel values are measured from their mean, which takes the intercept out of it.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from distml.data.rows import Rows
from distml.data.table import Table
from distml.learners.svm.landmarks.hinge import Basis
from distml.runtime.products import products

# A direction that few of the sampled rows reach would get too long a step.
SAMPLE_ROWS_PER_LANDMARK = 4

# Rounding makes the least eigenvalues negative, by about `eps sqrt(m)` times the diagonal.
_JITTER, _JITTER_GROWTH = 4, 10


class Preconditioner(NamedTuple):
    """The rows' mean kernel values, and the inverse of their covariance plus the penalty."""

    means: np.ndarray
    inverse: np.ndarray

    @classmethod
    def of(
        cls, sample: Rows, shares: np.ndarray, basis: Basis, penalty: np.ndarray
    ) -> "Preconditioner":
        """The rows' `shares` add up to 1, and `penalty` is the Hessian of the term in K."""
        table, leaf_rows = Table(sample, shares), max(256, len(penalty) // 4)
        means = table.reduce(_means, basis, leaf_rows=leaf_rows)
        covariance = table.reduce(_covariance, basis, means, leaf_rows=leaf_rows, combine=np.add)
        return cls(means, _inverse(covariance + penalty))

    def times(self, gradient: np.ndarray) -> np.ndarray:
        """Turn each machine's gradient into its step. The last column is for the intercepts."""
        centred = gradient[:, :-1] - gradient[:, -1:] * self.means
        steps = products(self.inverse, centred.T.astype(self.inverse.dtype)).T
        return np.column_stack([steps, gradient[:, -1] - steps @ self.means])


def _means(block: np.ndarray, shares: np.ndarray, basis: Basis) -> np.ndarray:
    return (shares @ basis.kernel(block)).astype(np.float64)


def _covariance(
    block: np.ndarray, shares: np.ndarray, basis: Basis, means: np.ndarray
) -> np.ndarray:
    values = basis.kernel(block)
    values -= means.astype(values.dtype)
    values *= np.sqrt(shares)[:, None]
    return values.T @ values


def _inverse(hessian: np.ndarray) -> np.ndarray:
    jitter = float(_JITTER * np.finfo(hessian.dtype).eps * np.trace(hessian) / len(hessian) ** 0.5)
    while True:
        shifted = hessian.astype(np.float64)
        shifted[np.diag_indices(len(hessian))] += jitter
        factor, failure = lapack.dpotrf(shifted.T, overwrite_a=True)
        if not failure:
            break
        jitter = max(_JITTER_GROWTH * jitter, float(np.finfo(np.float32).tiny))
    upper = lapack.dpotri(factor, overwrite_c=True)[0].astype(hessian.dtype)
    return upper.T + np.triu(upper, 1)
