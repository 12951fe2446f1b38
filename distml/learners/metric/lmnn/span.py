"""With more columns than rows, the metric only changes within the rows' span: solve there."""

from typing import NamedTuple

import numpy as np

from distml.core.span import span_basis
from distml.data.rows import Rows
from distml.learners.preprocessing.linear import project


class Span(NamedTuple):
    """Orthonormal columns that span the rows' differences, and their images under the start.

    The gradient lies in both, so `L = s start + outputs (B - s outputs' start inputs) inputs'`
    for a small B. Without bases, B is L.
    """

    start: np.ndarray
    inputs: np.ndarray | None = None
    outputs: np.ndarray | None = None
    origin: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Rows, start: np.ndarray) -> "Span":
        if len(rows) >= rows.shape[1]:
            return cls(start)
        array = rows.to_numpy().astype(np.float64)
        inputs = span_basis(array[1:] - array[0])
        return cls(start, inputs, span_basis((start @ inputs).T), array[0])

    def reduce_rows(self, rows: Rows) -> Rows:
        if self.inputs is None:
            return rows
        return Rows.from_array(project(rows, self.inputs.T, self.origin, np.float64).to_numpy())

    def reduce(self, components: np.ndarray) -> np.ndarray:
        if self.inputs is None or self.outputs is None:
            return components
        return self.outputs.T @ (components @ self.inputs)

    def expand(self, reduced: np.ndarray, scale: float) -> np.ndarray:
        if self.inputs is None or self.outputs is None:
            return reduced
        change = reduced - scale * self.reduce(self.start)
        return scale * self.start + self.outputs @ change @ self.inputs.T
