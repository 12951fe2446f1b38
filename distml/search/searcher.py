"""An index as a task sees it: it answers for any queries, with the rows streamed past them."""

from collections.abc import Iterator, Sequence

import numpy as np

from distml.data.lookup import pick
from distml.search.screen.codes import Screen
from distml.search.screen.nearest import NEIGHBOR, NO_ROW, nearest
from distml.search.screen.panels import Queries, Searchable, make_queries, make_searchable
from distml.search.screen.within import Pairs, within

__all__ = ["NEIGHBOR", "NO_ROW", "Pairs", "Searcher"]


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
        groups: np.ndarray | None = None,
        *,
        same_label: bool = True,
        squared_radii: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return each point's k nearest rows within its radius, as `NEIGHBOR` records.

        Given `labels`, they are of its label or of the others. Given `groups`, they are not of its
        group, which is a row's number unless the index has groups.
        """
        groups = np.full(len(points), NO_ROW) if groups is None else groups
        # A row's neighbours are often stored near it, and finding them first shortens its radius.
        home = int(self._edges[1:].searchsorted(groups[:1].sum(), "right"))
        n_blocks = len(self._blocks)
        blocks = (self._blocks[(home + step) % n_blocks] for step in range(n_blocks))
        rule = None if labels is None else same_label
        views = [self._queries(points, labels)]
        return nearest(views, groups, blocks, k, same_label=rule, squared_radii=squared_radii)

    def within(
        self,
        points: np.ndarray,
        squared_radii: np.ndarray,
        labels: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        *,
        same_label: bool = False,
    ) -> Iterator[Pairs]:
        """Yield in batches the rows within each point's radius, chosen as for `nearest`."""
        queries, rule = (
            self._queries(points, labels, groups),
            None if labels is None else same_label,
        )
        for rows, panels in self._blocks:
            for pairs in within(queries, squared_radii, rows, panels, same_label=rule):
                yield pairs._replace(rows=pairs.rows.astype(np.int64) + panels.first_row)

    def reaching(
        self, points: np.ndarray, squared_radii: np.ndarray, labels: np.ndarray
    ) -> Iterator[Pairs]:
        """As `within` for other labels, where it is each of the rows that has a radius."""
        searchable = make_searchable(points, labels, np.arange(len(points)), 0, self._screen)
        for rows, panels in self._blocks:
            first, own_labels = panels.first_row, np.empty_like(panels.labels)
            own_labels[panels.order] = panels.labels
            queries, radii = self._queries(rows, own_labels), squared_radii[first:][: len(rows)]
            for pairs in within(queries, radii, points, searchable, same_label=False):
                found = pairs.queries.astype(np.int64) + first
                yield Pairs(pairs.rows, found, pairs.squared_distances)

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Return some of the rows, in any order and with repeats."""
        return pick(lambda block: self._blocks[block][0], self._edges, indices)

    def _queries(
        self, points: np.ndarray, labels: np.ndarray | None, groups: np.ndarray | None = None
    ) -> Queries:
        labels = np.zeros(len(points), np.int32) if labels is None else labels
        return make_queries(points, labels, self._screen, groups)
