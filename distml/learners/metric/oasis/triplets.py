"""Random triplets of a query, a classmate and a row of another class."""

import numpy as np

from distml.core.grouping import group_by


class Triplets:
    """Draws from labelled rows, in a time that does not depend on their number."""

    def __init__(self, codes: np.ndarray) -> None:
        self._starts, self._members = group_by(codes, int(codes.max(initial=0)) + 1)
        self._sizes, self._codes = np.diff(self._starts), codes[self._members]
        can_ask = (self._sizes > 1) & (self._sizes < len(codes))
        self._queries = np.flatnonzero(can_ask[self._codes])

    def draw(self, count: int, random: np.random.Generator) -> np.ndarray:
        """Return row indices of shape (count, 3): none if no class has two rows, or all are one."""
        if not len(self._queries):
            return np.empty((0, 3), np.int64)
        query = random.choice(self._queries, count)
        codes = self._codes[query]
        size, first = self._sizes[codes], self._starts[codes]
        classmate = first + (random.random(count) * (size - 1)).astype(np.int64)
        other = (random.random(count) * (len(self._codes) - size)).astype(np.int64)
        classmate += classmate >= query
        other += size * (other >= first)
        return self._members[np.column_stack([query, classmate, other])].astype(np.int64)
