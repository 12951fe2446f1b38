"""The searched rows as tasks see them: a stream of blocks, each with its codes or its tree."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from distml.data.rows import Rows
from distml.data.sources import InMemory
from distml.data.table import Table
from distml.runtime import costs
from distml.runtime.blas import single_blas_thread
from distml.runtime.compute import compute_here
from distml.runtime.jobs import size_of
from distml.runtime.partitions import even_spans, partition_count
from distml.runtime.parts import Call, Deferred, Held, Part, Shared, Tour
from distml.runtime.settings import fits, setting, thread_count
from distml.search.screen.codes import Screen
from distml.search.screen.metrics import METRICS, lengths
from distml.search.screen.panels import Searchable, make_searchable
from distml.search.screen.tree import MOST_COLUMNS
from distml.search.screen.tuning import PAIR_COST, Effort, effort_for, fit_screen
from distml.search.searcher import Searcher

_FEWEST_QUERIES, _QUERIES_PER_READING = 32, 4096
_JOINED_PARTITIONS, _MOST_JOINED_COLUMNS = 4, 512


@dataclass(frozen=True, eq=False)
class Index(Deferred):
    """Rows that are ready for searching. As an argument of a table's verb, it is a `Searcher`.

    `blocks` are parts that evaluate to (rows, the same rows made searchable). Unless it `is_held`
    in memory, every task reads all the rows again. A query meets about `share` of the rows.
    """

    screen: Screen
    blocks: list[Part]
    edges: np.ndarray
    shape: tuple[int, ...]
    is_held: bool
    share: float = 1.0

    @property
    def nbytes(self) -> int:
        return self.shape[0] * (4 * self.shape[1] + 2 * self.screen.width)

    @property
    def seconds_per_row(self) -> float:
        n_rows, n_columns = self.shape
        screened = self.share * self.screen.share * n_rows * (self.screen.width + PAIR_COST)
        screening = 0 if self.screen.has_trees else costs.SCREENING_SECONDS * screened
        return screening + costs.CONFIRMING_SECONDS * (n_columns + 40 * len(self.blocks))

    def part(self) -> Part:
        return self._searcher

    @cached_property
    def _searcher(self) -> Part:
        return Call(Searcher, Tour(self.blocks), self.edges, self.screen)

    def map(
        self, queries: Table, function: Callable[..., np.ndarray], *arguments: Any, **result: Any
    ) -> Rows:
        """Lazily apply `function(*columns, searcher, *arguments)`, which must be exact.

        Then nothing depends on how the queries are cut, so that may follow the memory and workers.
        """
        even_share = len(queries) // thread_count()
        count = _FEWEST_QUERIES if self.is_held else min(even_share, _QUERIES_PER_READING)
        leaf_rows = max(count, _FEWEST_QUERIES)
        return queries.map(function, self, *arguments, leaf_rows=leaf_rows, rowwise=True, **result)

    def built(self) -> "Index":
        """Encode the rows now and here, for many passes to use."""
        blocks = [Held(size_of(block), value=block) for block in compute_here(self.blocks)]
        return replace(self, blocks=blocks)


def index_for(
    rows: Rows,
    codes: np.ndarray | None,
    n_queries: int,
    n_hits: float,
    share: float = 1.0,
    *,
    groups: np.ndarray | None = None,
    metric: str = "euclidean",
) -> Index:
    """Suit an index to queries that each meet a share of the rows, and find about `n_hits`."""
    effort = search_effort(rows.shape, n_queries, n_hits, share, metric)
    longest = longest_row(rows) if metric == "inner_product" else None
    sample = rows.sample(effort.sample_rows)
    with single_blas_thread():
        screen = fit_screen(sample, effort, n_hits / len(rows), METRICS.index(metric), longest)
    return replace(build_index(rows, codes, screen, groups), share=share)


def longest_row(rows: Rows) -> float:
    """Return the greatest length of a row, or 1 if all are zero."""
    return Table(rows).reduce(_longest, combine=max) or 1.0


def _longest(block: np.ndarray) -> float:
    return float(lengths(block).max())


def search_effort(
    shape: tuple[int, ...],
    n_queries: int,
    n_hits: float = 0,
    share: float = 1.0,
    metric: str = "euclidean",
) -> Effort:
    """Say how much preparation such a search repays."""
    block_rows = share * shape[0] / _long_block_count(shape)
    return effort_for(shape, share * n_queries, block_rows, n_hits, METRICS.index(metric))


def build_index(
    rows: Rows, codes: np.ndarray | None, screen: Screen, groups: np.ndarray | None = None
) -> Index:
    """Describe an index, without computing anything yet.

    `codes` are the rows' labels, by default all 0, and `groups` by default their numbers. As much
    as fits in memory is made once for all tasks: the rows and their encoding, or that alone. Each
    task does the rest as it goes.
    """
    labels = Rows.from_array(np.zeros(len(rows), np.int32) if codes is None else codes)
    sets = Rows.arange(len(rows)) if groups is None else Rows.from_array(groups)
    skips_rows = len(screen.centres) > 1 or screen.has_trees
    spans = even_spans(len(rows), _long_block_count(rows.shape)) if skips_rows else rows.spans
    edges = [0, *(stop for _, stop in spans)]
    arguments = [(rows.span(a, b), labels.span(a, b), a, screen, sets.span(a, b)) for a, b in spans]
    encoded_bytes = 16 * len(rows) + (
        rows.nbytes if screen.has_trees else 2 * len(rows) * screen.width
    )
    is_held = fits(rows.nbytes + encoded_bytes)
    are_rows_at_hand = isinstance(rows.source, InMemory) or (rows.in_place and edges == rows.edges)
    if not fits(encoded_bytes):
        blocks = [Call(_encode_block, *part) for part in arguments]
    elif is_held and not are_rows_at_hand:
        blocks = [Shared(_encode_block, *part) for part in arguments]
    else:
        blocks = [Call(tuple, [part[0], Shared(make_searchable, *part)]) for part in arguments]
    return Index(screen, blocks, np.array(edges), rows.shape, is_held)


def _long_block_count(shape: tuple[int, ...]) -> int:
    """Cells and trees gain with a block's rows, so join partitions, unless a user set them."""
    count = partition_count(shape)
    if setting("partition-rows") or shape[1] > _MOST_JOINED_COLUMNS:
        return count
    # Two blocks are encoded side by side, but would double each query's walk through a tree.
    return max(1 if shape[1] <= MOST_COLUMNS else min(count, 2), count // _JOINED_PARTITIONS)


def _encode_block(
    rows: np.ndarray, labels: np.ndarray, first_row: int, screen: Screen, groups: np.ndarray
) -> tuple[np.ndarray, Searchable]:
    return rows, make_searchable(rows, labels, first_row, screen, groups)
