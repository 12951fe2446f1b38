"""The sweep: compare anchors with all rows, for the exact push term and the triples that matter."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from distml.data.gather import gather
from distml.data.passes import total
from distml.data.rows import Rows
from distml.kernels.dense import central_point
from distml.learners.metric.lmnn.hinge import Hinge, Triples, push_loss
from distml.learners.metric.lmnn.triples import Frame, Shard, pack_triples, rows_of
from distml.learners.neighbors.margins import neighborhood, target_distances
from distml.learners.preprocessing.linear import project, project_block
from distml.runtime.cache import keep_pieces
from distml.runtime.compute import compute
from distml.runtime.partitions import TASK_FLOPS, even_spans, partition_count, task_count
from distml.runtime.parts import Call, Part, Stream
from distml.search.index import build_index, search_effort
from distml.search.nearest import Blocks
from distml.search.screen.codes import Screen
from distml.search.screen.panels import make_queries
from distml.search.screen.tuning import N_PROBES, SAMPLE_ROWS, Probes, fit_screen
from distml.search.screen.within import Pairs, within

_FLOAT64 = np.dtype(np.float64)
# A shard may have to read and encode every row, which costs as much as sweeping 1,500 anchors.
_FEWEST_ANCHORS = 4096
_PAIR_FLOPS = 200
_PIECE_PAIRS = 2**21
_PIECE_VALUES = 2**26

Found = Iterator[tuple[np.ndarray, Pairs]]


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
        self.sample = rows.sample(SAMPLE_ROWS)
        self.origin = central_point(self.sample)
        self._whole: dict[int, list[Shard]] = {}

    def shards(self, anchors: np.ndarray | None = None, n_pairs: float = 0) -> list[Shard]:
        """Cut anchors, by default all rows, into tasks that also suit passes over their pairs."""
        anchors = np.arange(len(self.rows)) if anchors is None else anchors
        shape = (len(anchors), self._values_per_anchor())
        # Shards repeat each other's rows in every pass, so they are longer than other tasks.
        sweeping = len(anchors) * min(4 * len(self.rows), TASK_FLOPS / _FEWEST_ANCHORS)
        flops = _PAIR_FLOPS * n_pairs + (sweeping if sweeping >= 2 * TASK_FLOPS else 0)
        count = max(task_count(shape, flops / len(anchors)), partition_count(shape) // 2)
        if len(anchors) < len(self.rows):
            return self._cut(np.sort(anchors), count)
        if count not in self._whole:
            self._whole = {count: self._cut(np.arange(len(anchors)), count)}
        return self._whole[count]

    def _cut(self, anchors: np.ndarray, count: int) -> list[Shard]:
        """The anchors of a class share their targets, so they stay together."""
        anchors = anchors[np.argsort(self.codes[anchors], kind="stable")]
        return [self._shard(anchors[start:stop]) for start, stop in even_spans(len(anchors), count)]

    def _shard(self, anchors: np.ndarray) -> Shard:
        return Shard(*neighborhood(anchors, self.targets[anchors]), self.codes[anchors])

    def _values_per_anchor(self) -> int:
        return self.rows.shape[1]

    def points(self, shard: Shard) -> Part:
        return gather(self.rows, rows_of(shard.members))

    def push_losses(
        self, shards: list[Shard], components: np.ndarray, hinge: Hinge, gains: np.ndarray
    ) -> np.ndarray:
        """Return the exact push term of some anchors, with all distances times each gain."""
        metric, blocks = self._index(shards, components)
        found = [
            Call(self.search, s, self.points(s), blocks, metric, 1 / gains.min(), 1.0)
            for s in shards
        ]
        return total([Call(_losses, pairs, hinge, gains) for pairs in found])

    def working_set(
        self,
        shards: list[Shard],
        parameters: np.ndarray,
        whitening: np.ndarray,
        hinge: Hinge,
        reach: float,
        limit: float,
    ) -> tuple[list[Part], float, int]:
        """Keep the triples within `reach` times their margin, with the push term and pair count.

        The metric is `parameters @ whitening`, and the triples' rows are whitened.
        Past `limit` the sweep gives up and reports infinity, as the set could grow without bound.
        """
        metric, blocks = self._index(shards, parameters @ whitening)
        found = [Call(self.search, s, self.points(s), blocks, metric, 1.0, reach) for s in shards]
        arguments = (self.rows.stream(), Frame(self.origin, whitening), hinge, limit)
        pieces = keep_pieces(
            [Call(_pieces, *job, *arguments) for job in zip(shards, found, strict=True)]
        )
        loss, n_pairs = total([Call(_tally, part) for part in pieces])
        return pieces, float(loss), int(n_pairs)

    def _index(self, shards: list[Shard], components: np.ndarray) -> tuple[Metric, Stream]:
        points = self._embed(components)
        effort = search_effort(points.shape, sum(len(shard.labels) for shard in shards))
        typical = components.reshape(-1, *components.shape[-2:]).mean(axis=0)
        sample = self.sample[:: max(1, len(self.sample) // effort.sample_rows)]
        screen = fit_screen(
            project_block(sample, typical, self.origin, sample.dtype), effort, self._probes(typical)
        )
        blocks = build_index(points, self.codes, screen).blocks
        return Metric(components, self.origin, screen), Stream(blocks)

    def _probes(self, components: np.ndarray) -> Probes:
        shard, members = self._probe_shard
        points = project_block(members, components, self.origin, _FLOAT64)
        radii = target_distances(points, shard.targets).max(axis=1) + 1
        return Probes(points[: len(radii)], radii)

    @cached_property
    def _probe_shard(self) -> tuple[Shard, np.ndarray]:
        shard = self._shard(np.arange(1, len(self.rows), 1 + len(self.rows) // N_PROBES))
        return shard, compute([self.points(shard)])[0]

    def _embed(self, components: np.ndarray) -> Rows:
        return project(self.rows, components, self.origin, _FLOAT64)

    @staticmethod
    def search(
        shard: Shard,
        members: np.ndarray,
        blocks: Blocks,
        metric: Metric,
        margin: float,
        reach: float,
    ) -> Found:
        """Yield the distances to the targets with each batch of (anchor, impostor) pairs."""
        points = project_block(members, metric.components, metric.origin, _FLOAT64)
        to_targets = target_distances(points, shard.targets)
        radii = reach * (to_targets.max(axis=1) + margin)
        queries = make_queries(points[: len(shard.labels)], shard.labels, metric.screen)
        for rows, panels in blocks:
            for pairs in within(queries, radii, rows, panels):
                yield (
                    to_targets,
                    pairs._replace(rows=pairs.rows.astype(np.int64) + panels.first_row),
                )


def _losses(found: Found, hinge: Hinge, gains: np.ndarray) -> np.ndarray:
    losses = np.zeros(len(gains))
    for to_targets, (anchors, _, distances) in found:
        losses += [push_loss(to_targets, anchors, distances, gain, hinge) for gain in gains]
    return losses


def _pieces(
    shard: Shard,
    found: Found,
    rows: Iterable[np.ndarray],
    frame: Frame,
    hinge: Hinge,
    limit: float,
) -> Iterator[Piece]:
    batches: list[tuple[np.ndarray, np.ndarray]] = []
    loss = loss_yielded = 0.0

    def piece() -> Piece:
        anchors, impostors = map(np.concatenate, zip(*batches, strict=True))
        return Piece(pack_triples(shard, anchors, impostors, rows, frame), loss - loss_yielded)

    for to_targets, (anchors, impostors, distances) in found:
        loss += push_loss(to_targets, anchors, distances, 1.0, hinge)
        if loss > limit:
            yield Piece(None, np.inf)
            return
        batches.append((anchors, impostors))
        if sum(len(batch[0]) for batch in batches) >= min(
            _PIECE_PAIRS, _PIECE_VALUES // len(frame.origin)
        ):
            yield piece()
            batches, loss_yielded = [], loss
    if batches:
        yield piece()


def _tally(pieces: Iterable[Piece]) -> tuple[float, int]:
    loss, n_pairs = 0.0, 0
    for piece in pieces:
        loss += piece.loss
        n_pairs += 0 if piece.triples is None else len(piece.triples.impostors)
    return loss, n_pairs
