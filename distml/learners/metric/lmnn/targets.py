"""The rows that a metric is learned from, and their targets."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from distml.data.rows import Rows
from distml.data.wild import find_wild_values, ordinary_rows
from distml.learners.preprocessing.squeezed import restoring_factors
from distml.search.nearest import search_own
from distml.search.searcher import NO_ROW

logger = logging.getLogger(__name__)

_KEPT_WILD = (
    "%s learns from every row under alpha=0 or given targets, even the %d with values far beyond "
    "all the others, of which the first is row %d (from 0)"
)

# What `n_neighbors="auto"` means for the targets.
_USUAL_TARGETS = 3


class Labelled(NamedTuple):
    """Rows, with their labels and groups as codes, and any targets that the user gave.

    `wild` lists those that hold wild values. `factors` restore columns that were scaled before
    such rows were set aside. `features` maps rows to where the metric is linear.
    """

    rows: Rows
    codes: np.ndarray
    groups: np.ndarray | None = None
    targets: np.ndarray | None = None
    wild: np.ndarray = np.empty(0, np.intp)
    features: Callable[[Rows], Rows] | None = None
    is_sample: bool = False
    factors: np.ndarray | None = None

    def screened(self, name: str, keeps_all: bool) -> tuple["Labelled", np.ndarray]:
        """Set wild rows aside, or only mark them. Return the indices of those set aside too."""
        if keeps_all:
            if len(wild := find_wild_values(self.rows, self.codes).rows):
                logger.warning(_KEPT_WILD, name, len(wild), wild[0])
            return self._replace(wild=wild), wild[:0]
        ordinary = ordinary_rows(self.rows, self.codes, name)
        kept = Labelled(ordinary.rows.cached(), ordinary.codes, ordinary.of(self.groups))
        return kept._replace(
            factors=restoring_factors(self.rows, ordinary.rows)
        ), ordinary.set_aside

    def select(self, indices: np.ndarray | None) -> "Labelled":
        """Keep the rows at some increasing indices, or all. Targets that are not kept are lost."""
        if indices is None:
            return self
        targets = None
        if self.targets is not None:
            places = np.full(len(self.codes) + 1, NO_ROW)  # the extra place is where NO_ROW points
            places[indices] = np.arange(len(indices))
            targets = places[self.targets[indices]]
        groups = None if self.groups is None else self.groups[indices]
        wild = np.flatnonzero(np.isin(indices, self.wild))
        rows = self.rows.select(indices).cached()
        return Labelled(
            rows, self.codes[indices], groups, targets, wild, self.features, True, self.factors
        )

    def without_wild(self) -> "Labelled":
        """Drop the marked rows, unless they are a whole class."""
        sizes, codes = np.bincount(self.codes), self.codes[self.wild]
        stray = self.wild[(np.bincount(codes, minlength=len(sizes)) < sizes)[codes]]
        return self.select(np.delete(np.arange(len(self.codes)), stray)) if len(stray) else self

    @property
    def points(self) -> Rows:
        return self.rows if self.features is None else self.features(self.rows)


def target_count(n_neighbors: int | str) -> int:
    return _USUAL_TARGETS if isinstance(n_neighbors, str) else n_neighbors


def groups_for_targets(codes: np.ndarray, groups: np.ndarray | None, k: int) -> np.ndarray | None:
    """Give a group of its own to each row that has under k classmates in other groups."""
    if groups is None:
        return None
    cells = codes.astype(np.int64) << 32 | groups
    _, homes, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    lacking = np.flatnonzero(np.bincount(codes)[codes] - sizes[homes] < k)
    groups = groups.astype(np.int32)
    groups[lacking] = groups.max() + 1 + np.arange(len(lacking))
    return groups


def find_targets(points: Rows, codes: np.ndarray, k: int, groups: np.ndarray | None) -> Rows:
    """Return each row's k nearest classmates in other groups, padded with `NO_ROW`."""
    found = search_own(points, k, codes, groups)
    return found.map(_row_indices, tail=(k,), dtype=np.int32, rowwise=True).cached()


def _row_indices(found: np.ndarray) -> np.ndarray:
    return found["row"].astype(np.int32)
