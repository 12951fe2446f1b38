"""A softmax loss summed over all the rows, none of which votes on itself."""

from collections.abc import Callable
from typing import Any

import numpy as np

from distml.data.rows import Rows
from distml.data.table import Table
from distml.kernels.dense import central_point, embed
from distml.learners.metric.softmax.strips import Loss, Voters, gradient, slopes
from distml.runtime.products import products

# Squared distances that are off by this much change no vote by more than 0.1%.
_TOLERANCE = 1e-3

# A leaf reads all the voters, so it is only cut below the ample size to reach more cores.
_FEWEST_LEAF_ROWS, _AMPLE_LEAF_ROWS, _WANTED_LEAVES = 120, 256, 16


class LeaveOneOut:
    """The loss of a vote among the rows at the increasing indices `voting`.

    With a temperature, the vote is by the cosine of the rows as they are, about zero. With groups,
    no row votes on its own group.
    """

    def __init__(
        self,
        rows: Rows,
        codes: np.ndarray,
        voting: np.ndarray,
        loss: Loss,
        temperature: float | None = None,
        groups: np.ndarray | None = None,
    ) -> None:
        voters, self._loss, self._temperature = rows.take(voting), loss, temperature
        self._origin = np.zeros(rows.shape[1]) if temperature else central_point(voters)
        self.voters = voters - self._origin
        self._rounded_voters = self.voters.astype(np.float32)
        positions = np.full(len(rows), -1, np.int32)
        positions[voting] = np.arange(len(voting))
        groups = np.arange(len(rows), dtype=np.int32) if groups is None else groups
        self._table = Table(rows, codes, groups, positions)
        self._labels = codes[voting], groups[voting]

    def __call__(self, components: np.ndarray, precise: bool = False) -> tuple[float, np.ndarray]:
        """Return E and dE/dA. Unless `precise`, tiles may be float32."""
        voters = self.under(components, precise)
        loss, *sums = self.sum(slopes, voters, self._loss)
        return float(loss), gradient(voters, *sums)

    def under(self, components: np.ndarray, precise: bool) -> Voters:
        """Place the voters, in float32 if that is allowed and moves no vote by much."""
        rest = self._origin, *self._labels, self._temperature, _embed_on_threads
        if not precise:
            with np.errstate(over="ignore", invalid="ignore"):  # which fail the test below
                rough = Voters.under(components, self._rounded_voters, *rest)
            if rough.points.float32_error() < _TOLERANCE:
                return rough
        return Voters.under(components, self.voters, *rest)

    def sum(self, function: Callable[..., Any], voters: Voters, *more: Any) -> Any:
        """Add up `function(block, codes, groups, positions, voters, *more)` over the rows."""
        leaf_rows = np.clip(len(self._table) // _WANTED_LEAVES, _FEWEST_LEAF_ROWS, _AMPLE_LEAF_ROWS)
        return self._table.reduce(function, voters, *more, leaf_rows=int(leaf_rows))


def _embed_on_threads(rows: np.ndarray, components: np.ndarray) -> np.ndarray:
    return products(rows, components.T) if components.ndim == 2 else embed(rows, components)
