"""The sweep: compare anchors with all rows, for the exact loss and the triples that matter."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from distml.data.lookup import Lookup
from distml.data.rows import Rows
from distml.data.table import Table, WorkingSet
from distml.learners.metric.lmnn.by_class import ClassMetrics
from distml.learners.metric.lmnn.hinge import MARGIN, Hinge, Triples, push_loss
from distml.learners.metric.lmnn.locality import local_order
from distml.learners.metric.lmnn.triples import Take, pack_triples
from distml.learners.neighbors.margins import HITS_PER_TARGET
from distml.learners.preprocessing.linear import central_row, project
from distml.search.index import index_for
from distml.search.searcher import NO_ROW, Pairs, Searcher

# Leaves repeat each other's rows in every pass, so there are no more than many cores need.
_FEWEST_LEAF_ANCHORS, _MOST_LEAVES = 1024, 16
_MOST_LEAF_ANCHORS = 2**14
_PIECE_PAIRS, _PIECE_VALUES = 2**21, 2**26


class Swept(NamedTuple):
    """A piece of the working set, with its exact loss under the metric of the sweep."""

    triples: Triples | None
    loss: float


class Losses(NamedTuple):
    """The pull term, and for each gain the push term and the pairs that add to it."""

    pull: float
    pushes: np.ndarray
    n_pairs: np.ndarray


class Keeping(NamedTuple):
    """What a working set is made of.

    It has the triples within `reach` times their margin, over `coordinates` of the rows, and with
    the distances to the targets weighted by `pull`. Past a loss of `limit` the sweep gives up and
    reports infinity, as the set could grow without bound.
    """

    coordinates: Any
    hinge: Hinge
    pull: float
    reach: float
    limit: float


@dataclass(eq=False)
class Sweeper:
    """Labelled rows, and which of their triples count.

    Without fixed `targets`, each sweep takes the nearest `n_targets`. `n_impostors` bounds each
    anchor's impostors. Either kind of nearest row comes from other `groups`.

    `folds` samples fixed triples: an anchor then has only the impostors in its own fold. A few
    anchors have most of the pairs, so this errs far less than a sample of the anchors would.
    """

    rows: Rows
    codes: np.ndarray
    targets: Rows | None
    n_targets: int = 0
    n_impostors: int | None = None
    groups: np.ndarray | None = None
    folds: np.ndarray | None = None

    @cached_property
    def origin(self) -> np.ndarray:
        return central_row(self.rows)

    @property
    def is_fixed(self) -> bool:
        """Whether the same triples count under every metric."""
        return self.targets is not None and self.n_impostors is None

    @cached_property
    def _anchors(self) -> Table:
        if len(self.rows) < 2 * _FEWEST_LEAF_ANCHORS:
            return self._table(np.arange(len(self.rows)))
        return self._table(local_order(self.rows, self.origin))

    def _table(self, anchors: np.ndarray) -> Table:
        """Return some anchors' indices, and their labels and groups in the search."""
        anchors, (labels, groups) = anchors.astype(np.int32), self._labels_and_groups
        own = anchors if groups is None else groups[anchors]
        return Table(Rows.from_array(anchors), labels[anchors], own)

    @property
    def _labels_and_groups(self) -> tuple[np.ndarray, np.ndarray | None]:
        """A search can ask for one label, and leave out one group."""
        return (self.codes, self.groups) if self.folds is None else (self.folds, self.codes)

    def losses(
        self, components: np.ndarray, hinge: Hinge, gains: np.ndarray, chosen: Any = None
    ) -> Losses:
        """Sweep some anchors, by default all, with the distances multiplied by each gain."""
        anchors = self._anchors if chosen is None else self._table(np.sort(chosen))
        search = self._search(anchors, components, MARGIN / gains.min(), 1.0, 0.0)
        return anchors.reduce(_losses, *search, hinge, gains, leaf_rows=_leaf_rows(len(anchors)))

    def working_set(
        self, components: np.ndarray, keeping: Keeping, pairs_each: float = 0.0
    ) -> tuple[WorkingSet, float, int]:
        """Return the triples that matter, their loss and their pairs: about `pairs_each` a row."""
        anchors = self._anchors
        search = self._search(anchors, components, MARGIN, keeping.reach, pairs_each)
        metrics = Rows.from_array(self.codes) if components.ndim == 3 else None
        packing = (Lookup(keeping.coordinates), metrics, keeping._replace(coordinates=None))
        pieces = anchors.derive(_pieces, *search, *packing, leaf_rows=_leaf_rows(len(anchors)))
        loss, n_pairs = pieces.reduce(_tally)
        return pieces, float(loss), int(n_pairs)

    def _search(
        self, anchors: Table, components: np.ndarray, margin: float, reach: float, n_pairs: float
    ) -> tuple[Any, ...]:
        """Return the arguments that `_find` needs beyond a leaf's columns."""
        by_class, rows = None, None
        if components.ndim == 3:
            by_class, rows = ClassMetrics(components, self.origin), Lookup(self.rows)
            points = by_class.embed(self.rows, self.codes)
        else:
            points = project(self.rows, components, self.origin, np.float64)
        n_targets = self.n_targets if self.targets is None else self.targets.shape[1]
        n_hits = HITS_PER_TARGET * n_targets + n_pairs
        (labels, groups), in_fold = self._labels_and_groups, self.folds is not None
        share = 1 / (labels.max() + 1) if in_fold or by_class else 1.0  # that a query meets
        index = index_for(points.cached(), labels, len(anchors), n_hits, share, groups=groups)
        search = _Search(n_targets, self.n_impostors, margin, reach, by_class, in_fold)
        return index, None if self.targets is None else Lookup(self.targets), rows, search


def _leaf_rows(n_anchors: int) -> int:
    return int(np.clip(n_anchors // _MOST_LEAVES, _FEWEST_LEAF_ANCHORS, _MOST_LEAF_ANCHORS))


class _Search(NamedTuple):
    n_targets: int
    n_impostors: int | None
    margin: float
    reach: float
    by_class: ClassMetrics | None
    in_fold: bool


class _Found(NamedTuple):
    """A leaf's anchors, their targets, the distances to those (-inf for none), and impostors."""

    anchors: np.ndarray
    targets: np.ndarray
    to_targets: np.ndarray
    impostors: Iterable[Pairs]

    @property
    def pull(self) -> float:
        return float(np.maximum(self.to_targets, 0).sum())


def _find(
    anchors: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    searcher: Searcher,
    targets_of: Take | None,
    rows_of: Take,
    search: _Search,
) -> _Found:
    points, by_class, k = searcher.take(anchors), search.by_class, search.n_impostors
    if targets_of is None:
        found = searcher.nearest(points, search.n_targets, labels, groups)
        targets, to_targets = found["row"], found["squared_distance"]
    else:
        targets = targets_of(anchors)
        to_targets = _distances(points, searcher, np.maximum(targets, 0))
    to_targets = np.where(targets == NO_ROW, -np.inf, to_targets)
    radii = search.reach * (to_targets.max(axis=1) + search.margin)
    if k is None:
        impostors = (
            by_class.within(searcher, rows_of(anchors), radii, labels)
            if by_class
            else searcher.within(points, radii, labels, groups, same_label=search.in_fold)
        )
    else:
        impostors = _as_pairs(
            by_class.nearest(searcher, rows_of(anchors), k, groups, radii, labels)
            if by_class
            else searcher.nearest(points, k, labels, groups, same_label=False, squared_radii=radii)
        )
    return _Found(anchors, targets, to_targets, impostors)


def _distances(points: np.ndarray, searcher: Searcher, others: np.ndarray) -> np.ndarray:
    differences = searcher.take(others)
    differences -= points[:, None]
    return np.vecdot(differences, differences)


def _as_pairs(found: np.ndarray) -> Iterator[Pairs]:
    filled = np.flatnonzero(found["row"] != NO_ROW)
    places, neighbors = (filled // found.shape[1]).astype(np.int32), found.take(filled)
    yield Pairs(places, neighbors["row"].copy(), neighbors["squared_distance"].copy())


def _losses(*arguments: Any) -> Losses:
    *leaf, hinge, gains = arguments
    found, sums = _find(*leaf), np.zeros((len(gains), 2))
    for places, _, distances in found.impostors:
        sums += [push_loss(found.to_targets, places, distances, gain, hinge) for gain in gains]
    return Losses(found.pull, *sums.T)


def _pieces(*arguments: Any) -> Iterator[Swept]:
    *leaf, take, metrics, keeping = arguments
    found, pull, total = _find(*leaf), keeping.pull, 0.0
    most_pairs = min(_PIECE_PAIRS, _PIECE_VALUES // take(found.anchors[:1]).size)
    for places, impostors, distances in _joined(found.impostors, most_pairs):
        pushed = push_loss(found.to_targets, places, distances, 1.0, keeping.hinge)[0]
        loss = pull * found.pull + pushed
        if (total := total + loss) > keeping.limit:
            yield Swept(None, np.inf)
            return
        if pull or len(places):
            triples = pack_triples(*found[:2], places, impostors, take, pull, metrics)
            yield Swept(triples, loss)
        pull = 0.0  # the first piece has it all


def _joined(batches: Iterable[Pairs], size: int) -> Iterator[Pairs]:
    """Join batches into some of about `size` pairs. There is always one, if only an empty one."""
    nothing = Pairs(np.empty(0, np.int32), np.empty(0, np.int64), np.empty(0))
    waiting, count = [nothing], 0
    for batch in batches:
        waiting, count = [*waiting, batch], count + len(batch.rows)
        if count >= size:
            yield Pairs(*map(np.concatenate, zip(*waiting, strict=True)))
            waiting, count = [nothing], 0
    yield Pairs(*map(np.concatenate, zip(*waiting, strict=True)))


def _tally(pieces: Iterable[Swept]) -> tuple[float, int]:
    loss, n_pairs = 0.0, 0
    for piece in pieces:
        loss += piece.loss
        n_pairs += 0 if piece.triples is None else len(piece.triples.impostors)
    return loss, n_pairs
