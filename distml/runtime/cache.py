"""Results that are computed once and used often, kept where they were made.

Each process holds its share in memory, with the scheduler's recipe to make it again. What its
budget has no room for goes to scratch files, so memory stays bounded and nothing is dropped.
"""

import pickle
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from dask.sizeof import sizeof

from distml.runtime.compute import compute, compute_here, submit
from distml.runtime.graph import aligned
from distml.runtime.parts import Call, Held, Part, Stream
from distml.runtime.placement import Pass, note_time, plan, timed
from distml.runtime.scratch import Scratch
from distml.runtime.settings import active_client, fits, workers_of

# Of a process's budget. The rest is for the blocks that its tasks are working on.
_KEPT_SHARE = 0.8


class Kept:
    """The pieces that each leaf of a pass yields. A *shard* is those of one task.

    With `by_leaf`, each leaf on a cluster is a shard, which can be fetched or rebuilt alone.
    """

    def __init__(self, work: Pass, *, by_leaf: bool = False) -> None:
        self._scratch = scratch = Scratch()
        storing = replace(work, task=lambda a, b: Call(_Shard, work.task(a, b), scratch))
        client, spans = plan(storing, keeps=True)
        if client and by_leaf:
            spans = list(pairwise(range(work.n_leaves + 1)))
        parts = [timed(storing.task(*span)) for span in spans]
        if client:
            futures = submit(client, parts, work.name, _homes(client, len(parts)))
            self._shards = [Held(0, future=future) for future in futures]
            summaries = compute([Call(_summary, future) for future in futures])
        else:
            self._shards = [Held(0, value=value) for value in compute_here(parts, work.name)]
            summaries = [_summary(shard.value) for shard in self._shards]
        seconds, sizes, in_memory = zip(*summaries, strict=True)
        for shard, n_bytes in zip(self._shards, in_memory, strict=True):
            shard.n_bytes = n_bytes
        self.shard_edges = [0, *(last for _, last in spans)]
        self.leaf_bytes = np.concatenate(sizes)
        note_time(work, sum(seconds))

    def leaves(self, first: int, last: int) -> Part:
        """Return a part that iterates over some leaves, each an iterator of its pieces."""
        edges, runs = self.shard_edges, []
        for index in range(bisect_right(edges, first) - 1, bisect_left(edges, last)):
            own = slice(max(first - edges[index], 0), last - edges[index])
            runs.append(Call(_restored, self._shards[index], own, self._scratch))
        return runs[0] if len(runs) == 1 else Call(chain.from_iterable, Stream(runs))


def fits_the_pool(n_bytes: int) -> bool:
    """Tell whether the workers together, or else this process, can keep this much in memory."""
    client = active_client()
    return fits(n_bytes / max(1, len(workers_of(client)) if client else 1), _KEPT_SHARE)


def _homes(client: Any, n_shards: int) -> list[str]:
    """Give each worker an equal run of shards for each of its threads. Dask's own is less even."""
    workers = sorted(workers_of(client).items())
    slots = [address for address, facts in workers for _ in range(facts["nthreads"])]
    return [slots[index * len(slots) // n_shards] for index in range(n_shards)] if slots else []


class _Spilled(NamedTuple):
    name: str


# The shards that were made in this process and still live, and the bytes that they hold.
_ledger: dict[int, int] = {}


class _Shard:
    def __init__(self, leaves: Iterable[Iterable[Any]], scratch: Scratch) -> None:
        self.n_bytes, self.leaf_bytes, self.leaves = 0, [], []
        weakref.finalize(self, _ledger.pop, id(self), None)
        for pieces in leaves:
            self.leaf_bytes.append(0)
            self.leaves.append([self._stored(piece, scratch) for piece in pieces])

    def _stored(self, piece: Any, scratch: Scratch) -> Any:
        self.leaf_bytes[-1] += (n_bytes := sizeof(piece))
        if fits(sum(_ledger.copy().values()) + n_bytes, _KEPT_SHARE):
            _ledger[id(self)] = self.n_bytes = self.n_bytes + n_bytes
            return piece
        spilled = _Spilled(uuid4().hex)
        with scratch.path(spilled.name).open("wb") as file:
            pickle.dump(piece, file, protocol=5)
        return spilled

    def __sizeof__(self) -> int:
        return self.n_bytes


def _summary(stored: tuple[float, _Shard]) -> tuple[float, list[int], int]:
    seconds, shard = stored
    return seconds, shard.leaf_bytes, shard.n_bytes


def _restored(stored: tuple[float, _Shard], own: slice, scratch: Scratch) -> Iterator[Any]:
    return (_pieces(leaf, scratch) for leaf in stored[1].leaves[own])


def _pieces(leaf: list[Any], scratch: Scratch) -> Iterator[Any]:
    for piece in leaf:
        if isinstance(piece, _Spilled):
            with scratch.path(piece.name).open("rb") as file:
                piece = pickle.load(file)
        yield aligned(piece)
