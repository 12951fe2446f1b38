"""An index as a task sees it: it answers for any queries, with the rows streamed past them."""

from collections.abc import Iterator, Sequence

import numpy as np

from distml.data.lookup import pick
from distml.search.screen.codes import Screen
from distml.search.screen.nearest import NO_ROW, nearest
from distml.search.screen.panels import Queries, Searchable, make_queries
from distml.search.screen.within import Pairs, within


class Searcher:
    """Block i of the rows is `edges[i]` to `edges[i + 1]`, and comes with its searchable form."""

    def __init__(
        self, blocks: Sequence[tuple[np.ndarray, Searchable]], edges: np.ndarray, screen: Screen
    ) -> None:
        self._blocks, self._edges, self._screen = blocks, edges, screen

    def nearest(
        self,
        points: np.ndarray,
        k: int,
        labels: np.ndarray | None = None,
        own_rows: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return each point's k nearest rows of its label, as `NEIGHBOR` records.

        A point never finds its entry of `own_rows`.
        """
        own_rows = np.full(len(points), NO_ROW) if own_rows is None else own_rows
        # A row's neighbours are often stored near it, and finding them first shortens its reach.
        home = max(0, int(self._edges.searchsorted(own_rows[0], "right")) - 1)
        blocks = (self._blocks[i] for i in np.roll(range(len(self._blocks)), -home))
        return nearest([self._queries(points, labels)], own_rows, blocks, k)

    def within(
        self,
        points: np.ndarray,
        squared_radii: np.ndarray,
        labels: np.ndarray,
        *,
        same_label: bool = False,
    ) -> Iterator[Pairs]:
        """Yield in batches the rows within each point's radius, of other labels or of its own."""
        queries = self._queries(points, labels)
        for rows, panels in self._blocks:
            for pairs in within(queries, squared_radii, rows, panels, same_label=same_label):
                yield pairs._replace(rows=pairs.rows.astype(np.int64) + panels.first_row)

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Return some of the rows, in any order and with repeats."""
        return pick(lambda block: self._blocks[block][0], self._edges, indices)

    def _queries(self, points: np.ndarray, labels: np.ndarray | None) -> Queries:
        labels = np.zeros(len(points), np.int32) if labels is None else labels
        return make_queries(points, labels, self._screen)
