"""The searched rows as tasks see them: a stream of blocks, each with its codes or its tree."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from distml.data.rows import Rows
from distml.data.sources import InMemory
from distml.data.table import Table
from distml.runtime import costs
from distml.runtime.blas import single_blas_thread
from distml.runtime.compute import compute_here
from distml.runtime.jobs import size_of
from distml.runtime.partitions import Span, even_edges, even_spans, partition_count
from distml.runtime.parts import Call, Deferred, Held, Part, Shared, Tour
from distml.runtime.settings import fits, setting, thread_count
from distml.search.screen.codes import Screen
from distml.search.screen.metrics import METRICS, lengths
from distml.search.screen.panels import Searchable, make_panels, make_piece, make_searchable
from distml.search.screen.tuning import PAIR_COST, Effort, effort_for, fit_screen
from distml.search.searcher import Searcher

_FEWEST_QUERIES, _QUERIES_PER_READING = 32, 4096

# Pieces are encoded side by side, and then one task joins those of a block.
_JOINED_PARTITIONS, _LONG_BLOCK_ROWS, _PIECE_VALUES = 4, 150_000, 2**20


@dataclass(frozen=True, eq=False)
class Index(Deferred):
    """Rows that are ready for searching. As an argument of a table's verb, it is a `Searcher`.

    `blocks` are parts that evaluate to (rows, the same rows made searchable). Unless it `is_held`
    in memory, every task reads all the rows again. A query meets about `share` of the rows. Once
    it is `built`, this process has a searcher `at_hand`.
    """

    screen: Screen
    blocks: list[Part]
    edges: np.ndarray
    shape: tuple[int, ...]
    is_held: bool
    share: float = 1.0
    at_hand: Searcher | None = None

    @property
    def nbytes(self) -> int:
        return self.shape[0] * (4 * self.shape[1] + 2 * self.screen.width)

    @property
    def seconds_per_row(self) -> float:
        n_rows, n_columns = self.shape
        screened = self.share * self.screen.share * n_rows * (self.screen.width + PAIR_COST)
        screening = 0 if self.screen.has_trees else costs.SCREENING_SECONDS * screened
        return screening + costs.MEASURING_SECONDS * (n_columns + 40 * len(self.blocks))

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
        queries = Table(queries.columns[0].made_once(), *queries.columns[1:])
        return queries.map(function, self, *arguments, leaf_rows=leaf_rows, rowwise=True, **result)

    def built(self) -> "Index":
        """Encode the rows now and here, for many passes to use."""
        values = compute_here(self.blocks)
        blocks = [Held(size_of(block), value=block) for block in values]
        return replace(self, blocks=blocks, at_hand=Searcher(values, self.edges, self.screen))


def index_for(
    rows: Rows,
    codes: np.ndarray | None,
    n_queries: int,
    n_hits: float,
    share: float = 1.0,
    *,
    groups: np.ndarray | None = None,
    metric: str = "euclidean",
    any_order: bool = False,
) -> Index:
    """Suit an index to queries that each meet a share of the rows, and find about `n_hits`.

    `codes` are the rows' labels, by default all 0, and `groups` by default their numbers. If pairs
    may come from `within` in `any_order`, blocks are as long as the memory allows.
    """
    n_blocks = _block_count(rows, any_order)
    effort = search_effort(rows, n_queries, n_hits, share, metric=metric, any_order=any_order)
    longest = longest_row(rows) if metric == "inner_product" else None
    sample = rows.sample(effort.sample_rows)
    with single_blas_thread():
        screen = fit_screen(sample, effort, n_hits / len(rows), METRICS.index(metric), longest)
    labels = Rows.from_array(np.zeros(len(rows), np.int32) if codes is None else codes)
    sets = Rows.arange(len(rows)) if groups is None else Rows.from_array(groups)
    spans = even_spans(len(rows), n_blocks)
    blocks = [_block(rows, span, screen, labels.span(*span), sets.span(*span)) for span in spans]
    edges, is_held = (
        even_edges(len(rows), n_blocks),
        fits(rows.nbytes + _encoded_bytes(rows, screen)),
    )
    return Index(screen, blocks, np.array(edges), rows.shape, is_held, share)


def search_effort(
    rows: Rows, n_queries: int, n_hits: float, share: float = 1.0, *, metric: str, any_order: bool
) -> Effort:
    """Say how much preparation such a search repays."""
    block_rows = share * len(rows) / _block_count(rows, any_order)
    return effort_for(rows.shape, share * n_queries, block_rows, n_hits, METRICS.index(metric))


def longest_row(rows: Rows) -> float:
    """Return the greatest length of a row, or 1 if all are zero."""
    return Table(rows).reduce(_longest, combine=max) or 1.0


def _longest(block: np.ndarray) -> float:
    return float(lengths(block).max())


def _block_count(rows: Rows, any_order: bool) -> int:
    """A search gains with a block's rows, so join partitions, unless a user set them."""
    count = partition_count(rows.shape)
    if setting("partition-rows"):
        return count
    count = max(1, count // _JOINED_PARTITIONS)
    if any_order and fits(3 * rows.nbytes):
        return min(count, 1 << (len(rows) // _LONG_BLOCK_ROWS).bit_length())
    return count


def _encoded_bytes(rows: Rows, screen: Screen) -> int:
    return 16 * len(rows) + (rows.nbytes if screen.has_trees else 2 * len(rows) * screen.width)


def _block(rows: Rows, span: Span, screen: Screen, labels: Part, groups: Part) -> Part:
    """Describe a block's rows and their searchable form, without computing anything yet.

    As much as fits in memory is made once for all tasks: both, or the second alone. Each task does
    the rest as it goes.
    """
    (start, stop), encoded_bytes = span, _encoded_bytes(rows, screen)
    sides, block = (labels, groups, start, screen), rows.span(start, stop)
    if not fits(encoded_bytes):
        return Call(_with_searchable, block, *sides)
    count = 1 if screen.has_trees else 1 << (math.prod(rows.shape) // _PIECE_VALUES).bit_length()
    inner = [edge for edge in even_edges(len(rows), count) if start < edge < stop]
    pieces = [rows.span(*piece) for piece in pairwise([start, *inner, stop])]
    if not isinstance(rows.source, InMemory) and fits(rows.nbytes + encoded_bytes):
        pieces = [Shared(np.asarray, piece) for piece in pieces]
        block = Shared(np.concatenate, pieces) if inner else pieces[0]
    if not inner:
        return Call(tuple, [block, Shared(make_searchable, block, *sides)])
    encoded = [Shared(make_piece, piece, screen) for piece in pieces]
    return Call(tuple, [block, Shared(make_panels, encoded, *sides)])


def _with_searchable(rows: np.ndarray, *arguments: Any) -> tuple[np.ndarray, Searchable]:
    return rows, make_searchable(rows, *arguments)
