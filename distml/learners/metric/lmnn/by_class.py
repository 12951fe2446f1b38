"""Searching when each class has a metric, and a distance is under that of the row it is to.

One index holds every row under its own class's metric. A query appears once for each class,
under that class's metric and with that label, and meets only the rows of that label.
"""

import numpy as np

from distml.data.rows import Rows
from distml.learners.metric.lmnn.sweep import Found, Metric, Sweeper
from distml.learners.metric.lmnn.triples import METRIC_SHIFT, Shard
from distml.learners.neighbors.margins import target_distances
from distml.runtime.partitions import even_spans, partition_count
from distml.runtime.parts import Call, Stream
from distml.search.index import Index
from distml.search.nearest import Blocks
from distml.search.screen.codes import Screen
from distml.search.screen.nearest import NEIGHBOR, NO_ROW, nearest
from distml.search.screen.panels import make_queries
from distml.search.screen.within import Pairs, within


def under_own_metrics(
    block: np.ndarray, labels: np.ndarray, components: np.ndarray, origin: np.ndarray
) -> np.ndarray:
    points = np.empty((len(block), components.shape[1]))
    for label in np.unique(labels):
        points[labels == label] = (block[labels == label] - origin) @ components[label].T
    return points


def embed_by_class(
    rows: Rows, codes: np.ndarray, components: np.ndarray, origin: np.ndarray
) -> Rows:
    """Lazily map each row by its class's metric."""
    parts = [
        Call(under_own_metrics, rows.span(start, stop), codes[start:stop], components, origin)
        for start, stop in rows.spans
    ]
    return Rows.from_parts(parts, rows.spans, components.shape[1:2], np.float64)


def _under_every_metric(
    block: np.ndarray, components: np.ndarray, origin: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the block under each metric in turn, and the metrics' labels."""
    points = ((block - origin) @ components.mT).reshape(-1, components.shape[1])
    return points, np.repeat(np.arange(len(components), dtype=np.int32), len(block))


def search_by_class(
    index: Index, queries: Rows, components: np.ndarray, origin: np.ndarray, k: int
) -> Rows:
    """Lazily find each query's k nearest rows, as `NEIGHBOR` records."""
    n_blocks = partition_count((len(queries), components[:, :, 0].size))
    spans = max(index.query_spans(len(queries)), even_spans(len(queries), n_blocks), key=len)
    arguments = (components, origin, Stream(index.blocks), index.screen, k)
    return queries.map(_nearest_of_any_class, *arguments, tail=(k,), dtype=NEIGHBOR, spans=spans)


def _nearest_of_any_class(
    block: np.ndarray,
    components: np.ndarray,
    origin: np.ndarray,
    blocks: Blocks,
    screen: Screen,
    k: int,
) -> np.ndarray:
    points, labels = _under_every_metric(block, components, origin)
    views = zip(np.split(points, len(components)), np.split(labels, len(components)), strict=True)
    return nearest(
        [make_queries(*view, screen) for view in views], np.full(len(block), NO_ROW), blocks, k
    )


class ClassSweeper(Sweeper):
    """Sweeps under `components` of shape (n_classes, n_components, n_features)."""

    def _shard(self, anchors: np.ndarray) -> Shard:
        shard = super()._shard(anchors)
        metrics = self.codes[shard.members].astype(np.int64)
        return shard._replace(members=shard.members | metrics << METRIC_SHIFT)

    def _values_per_anchor(self) -> int:
        return self.rows.shape[1] * (self.codes.max() + 1) // 2

    def _embed(self, components: np.ndarray) -> Rows:
        return embed_by_class(self.rows, self.codes, components, self.origin)

    @staticmethod
    def search(
        shard: Shard,
        members: np.ndarray,
        blocks: Blocks,
        metric: Metric,
        margin: float,
        reach: float,
    ) -> Found:
        mapping, n_anchors = (metric.components, metric.origin), len(shard.labels)
        own = under_own_metrics(members, shard.members >> METRIC_SHIFT, *mapping)
        to_targets = target_distances(own, shard.targets)
        points, labels = _under_every_metric(members[:n_anchors], *mapping)
        anchors = np.arange(len(points), dtype=np.int32) % n_anchors
        radii = reach * (to_targets.max(axis=1) + margin)[anchors]
        radii[labels == shard.labels[anchors]] = -np.inf
        queries = make_queries(points, labels, metric.screen)
        for rows, panels in blocks:
            for pairs in within(queries, radii, rows, panels, same_label=True):
                metrics = labels[pairs.queries].astype(np.int64)
                keys = pairs.rows.astype(np.int64) + panels.first_row | metrics << METRIC_SHIFT
                yield to_targets, Pairs(anchors[pairs.queries], keys, pairs.squared_distances)
