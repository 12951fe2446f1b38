"""The sweep: compare anchors with all rows, for the exact push term and the triples that matter."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from distml.engine.cache import keep_pieces
from distml.engine.gather import gather, pick, strided_sample
from distml.engine.graph import Call, Part, Stream
from distml.engine.partitions import even_spans, partition_count, task_count
from distml.engine.passes import total
from distml.engine.rows import Rows
from distml.jit import kernel
from distml.lmnn.hinge import Hinge, Triples, push_loss
from distml.neighbors.index import build_index
from distml.neighbors.margins import HITS_PER_TARGET, neighborhood, target_distances
from distml.neighbors.search import Blocks
from distml.preprocessing.linear import project, project_block
from distml.tiles.loop import make_queries
from distml.tiles.screen import SAMPLE_ROWS, Screen, fit_screen, sample_size
from distml.tiles.within import Pairs, within

_FLOAT64 = np.dtype(np.float64)
_PIECE_PAIRS = 2**21
_PIECE_VALUES = 2**24


class Shard(NamedTuple):
    """Anchors in order of class. `members` lists them and then their other targets."""

    members: np.ndarray
    targets: np.ndarray
    labels: np.ndarray


class Metric(NamedTuple):
    """L, with the origin that keeps it precise and the screen that suits it."""

    components: np.ndarray
    origin: np.ndarray
    screen: Screen


class Piece(NamedTuple):
    """Triples, with their exact push term at the metric that they were found under."""

    triples: Triples | None
    loss: float


class Sweeper:
    """Labelled rows with their targets."""

    def __init__(self, rows: Rows, codes: np.ndarray, targets: np.ndarray) -> None:
        self.rows, self.codes, self.targets = rows, codes, targets
        self.sample = strided_sample(rows, SAMPLE_ROWS)
        self.origin = np.median(self.sample[:: len(self.sample) // 128 + 1], axis=0).astype(float)

    @cached_property
    def all_shards(self) -> list[Shard]:
        return self._cut(np.arange(len(self.rows)))

    def shards(self, anchors: np.ndarray) -> list[Shard]:
        return self.all_shards if len(anchors) == len(self.rows) else self._cut(np.sort(anchors))

    def _cut(self, anchors: np.ndarray) -> list[Shard]:
        """Cut anchors into tasks. Those of a class share their targets, so they stay together."""
        anchors = anchors[np.argsort(self.codes[anchors], kind="stable")]
        shape = (len(anchors), self.rows.shape[1])
        # Shards repeat each other's rows in every pass, so they are longer than other tasks.
        count = max(task_count(shape, 4 * len(self.rows)), partition_count(shape) // 2)
        groups = [anchors[start:stop] for start, stop in even_spans(len(anchors), count)]
        return [Shard(*neighborhood(g, self.targets[g]), self.codes[g]) for g in groups]

    def points(self, shard: Shard) -> Part:
        return gather(self.rows, shard.members)

    def push_losses(
        self, shards: list[Shard], components: np.ndarray, hinge: Hinge, gains: np.ndarray
    ) -> np.ndarray:
        """Return the exact push term of some anchors, with all distances times each gain."""
        metric, blocks = self._index(shards, components)
        return total(
            [Call(_losses, s, self.points(s), blocks, metric, hinge, gains) for s in shards]
        )

    def working_set(
        self, shards: list[Shard], components: np.ndarray, hinge: Hinge, reach: float, limit: float
    ) -> tuple[list[Part], float, int]:
        """Keep the triples within `reach` times their margin, with the push term and pair count.

        Past `limit` the sweep gives up and reports infinity, as the set could grow without bound.
        """
        metric, blocks = self._index(shards, components)
        arguments = (blocks, self.rows.stream(), metric, hinge, reach, limit)
        pieces = keep_pieces([Call(_pieces, s, self.points(s), *arguments) for s in shards])
        loss, n_pairs = total([Call(_tally, part) for part in pieces])
        return pieces, float(loss), int(n_pairs)

    def _index(self, shards: list[Shard], components: np.ndarray) -> tuple[Metric, Stream]:
        points = project(self.rows, components, self.origin, _FLOAT64)
        size = sample_size(points.shape, sum(len(shard.labels) for shard in shards))
        sample = self.sample[:: max(1, len(self.sample) // size)]
        hit_share = HITS_PER_TARGET * self.targets.shape[1] / len(points)
        screen = fit_screen(project_block(sample, components, self.origin, sample.dtype), hit_share)
        blocks = build_index(points, self.codes, screen).blocks
        return Metric(components, self.origin, screen), Stream(blocks)


def _search(
    shard: Shard, members: np.ndarray, blocks: Blocks, metric: Metric, margin: float, reach: float
) -> Iterator[tuple[np.ndarray, Pairs]]:
    """Yield the distances to the targets with each batch of (anchor, row) pairs."""
    points = project_block(members, metric.components, metric.origin, _FLOAT64)
    to_targets = target_distances(points, shard.targets)
    radii = reach * (to_targets.max(axis=1) + margin)
    queries = make_queries(points[: len(shard.labels)], shard.labels, metric.screen)
    for rows, panels in blocks:
        for pairs in within(queries, radii, rows, panels):
            yield to_targets, pairs._replace(rows=pairs.rows.astype(np.int64) + panels.first_row)


def _losses(
    shard: Shard,
    members: np.ndarray,
    blocks: Blocks,
    metric: Metric,
    hinge: Hinge,
    gains: np.ndarray,
) -> np.ndarray:
    losses = np.zeros(len(gains))
    for to_targets, pairs in _search(shard, members, blocks, metric, 1 / gains.min(), 1.0):
        losses += [
            push_loss(to_targets, pairs.queries, pairs.squared_distances, g, hinge) for g in gains
        ]
    return losses


def _pieces(
    shard: Shard,
    members: np.ndarray,
    blocks: Blocks,
    rows: Iterable[np.ndarray],
    metric: Metric,
    hinge: Hinge,
    reach: float,
    limit: float,
) -> Iterator[Piece]:
    batches: list[Pairs] = []
    loss = loss_yielded = 0.0
    most_pairs = min(_PIECE_PAIRS, 4 * _PIECE_VALUES // members.shape[1])
    for to_targets, pairs in _search(shard, members, blocks, metric, 1.0, reach):
        loss += push_loss(to_targets, pairs.queries, pairs.squared_distances, 1.0, hinge)
        if loss > limit:
            yield Piece(None, np.inf)
            return
        batches.append(pairs)
        if sum(len(batch.rows) for batch in batches) >= most_pairs:
            yield Piece(_triples(shard, batches, rows, metric.origin), loss - loss_yielded)
            batches, loss_yielded = [], loss
    if batches:
        yield Piece(_triples(shard, batches, rows, metric.origin), loss - loss_yielded)


def _triples(
    shard: Shard, batches: list[Pairs], rows: Iterable[np.ndarray], origin: np.ndarray
) -> Triples:
    """Group pairs by anchor, and copy out just the rows that they need."""
    queries = np.concatenate([batch.queries for batch in batches])
    counts = np.bincount(queries)
    impostors = _grouped(queries, np.concatenate([batch.rows for batch in batches]), counts)
    anchors = np.flatnonzero(counts)
    targets = shard.targets[anchors]
    mentioned = np.concatenate([shard.members[anchors], shard.members[targets.ravel()], impostors])
    is_needed = np.zeros(mentioned.max() + 1, bool)
    is_needed[mentioned] = True
    places = (np.cumsum(is_needed, dtype=np.int32) - 1)[mentioned]
    anchor_places, target_places, impostor_places = np.split(
        places, [len(anchors), len(anchors) + targets.size]
    )
    picked = pick(rows, np.flatnonzero(is_needed))
    picked -= origin.astype(picked.dtype)
    return Triples(
        picked.astype(np.float32, copy=False),
        anchor_places,
        np.where(targets < 0, targets, target_places.reshape(targets.shape)),
        np.concatenate([[0], np.cumsum(counts[anchors])]),
        impostor_places,
    )


@kernel
def _grouped(keys: np.ndarray, values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A counting sort."""
    places, result = np.cumsum(counts) - counts, np.empty_like(values)
    for index, key in enumerate(keys):
        result[places[key]] = values[index]
        places[key] += 1
    return result


def _tally(pieces: Iterable[Piece]) -> tuple[float, int]:
    loss, n_pairs = 0.0, 0
    for piece in pieces:
        loss += piece.loss
        n_pairs += 0 if piece.triples is None else len(piece.triples.impostors)
    return loss, n_pairs
