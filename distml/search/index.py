"""The searched rows as tasks see them: a stream of blocks, each with its codes or its tree."""

from typing import NamedTuple

import numpy as np

from distml.data.gather import strided_sample
from distml.data.rows import InMemory, Rows
from distml.runtime.blas import single_blas_thread
from distml.runtime.graph import Call, Part, Shared, Stream
from distml.runtime.partitions import Span, even_spans, partition_count, task_count
from distml.runtime.settings import fits, setting, thread_count
from distml.search.screen.codes import Screen
from distml.search.screen.panels import Searchable, make_searchable
from distml.search.screen.tree import MOST_COLUMNS
from distml.search.screen.tuning import PAIR_COST, Effort, effort_for, fit_screen

# As operations in BLAS: a query's way through a block, and a column of all that it confirms.
_WALK_FLOPS, _CONFIRMING_FLOPS = 40_000, 1000

_QUERIES_PER_READING = 4096
_JOINED_PARTITIONS, _MOST_JOINED_COLUMNS = 4, 512


class Index(NamedTuple):
    """`blocks` are parts that evaluate to (rows, the same rows made searchable).

    Unless it `is_held` in memory, every task reads all the rows again.
    """

    screen: Screen
    blocks: list[Part]
    shape: tuple[int, ...]
    is_held: bool

    def query_spans(self, n_queries: int, share: float = 1.0) -> list[Span]:
        """Cut queries into tasks, given the share of the rows that each is compared with.

        No result depends on this cut, so it alone may depend on the memory and the workers.
        """
        shape, flops = (n_queries, self.shape[1]), _WALK_FLOPS * len(self.blocks)
        if not self.screen.has_trees:
            # A coordinate in the screen takes a third as long as an operation in BLAS.
            screened = share * self.screen.share * self.shape[0] * (self.screen.width + PAIR_COST)
            flops += int(screened / 3) + _CONFIRMING_FLOPS * self.shape[1]
        n_tasks = task_count(shape, flops)
        if not self.is_held:
            n_tasks = min(n_tasks, max(n_queries // _QUERIES_PER_READING, thread_count()))
        return even_spans(n_queries, max(n_tasks, partition_count(shape)))


def index_for(
    rows: Rows, codes: np.ndarray | None, n_queries: int, n_hits: float, share: float = 1.0
) -> Index:
    """Suit an index to queries that each meet a share of the rows, and find about `n_hits`."""
    effort = search_effort(rows.shape, n_queries, n_hits, share)
    with single_blas_thread():
        screen = fit_screen(strided_sample(rows, effort.sample_rows), effort, n_hits / len(rows))
    return build_index(rows, codes, screen)


def search_effort(
    shape: tuple[int, ...], n_queries: int, n_hits: float = 0, share: float = 1.0
) -> Effort:
    """Say how much preparation such a search repays."""
    block_rows = share * shape[0] / _long_block_count(shape)
    return effort_for(shape, share * n_queries, block_rows, n_hits)


def build_index(rows: Rows, codes: np.ndarray | None, screen: Screen) -> Index:
    """Describe an index, without computing anything yet.

    `codes` are the rows' labels, by default all 0. As much as fits in memory is made once for all
    tasks: the rows and their encoding, or that alone. Each task does the rest as it goes.
    """
    labels = np.zeros(len(rows), np.int32) if codes is None else codes
    skips_rows = len(screen.centres) > 1 or screen.has_trees
    spans = even_spans(len(rows), _long_block_count(rows.shape)) if skips_rows else rows.spans
    arguments = [(rows.span(a, b), labels[a:b], a, screen) for a, b in spans]
    encoded_bytes = 12 * len(rows) + (
        rows.nbytes if screen.has_trees else 2 * len(rows) * screen.width
    )
    is_held = fits(rows.nbytes + encoded_bytes)
    are_rows_at_hand = isinstance(rows.source, InMemory) or (rows.in_place and spans == rows.spans)
    if not fits(encoded_bytes) or not (len(spans) > 1 or skips_rows):
        blocks = [Call(_encode_block, *part) for part in arguments]
    elif is_held and not are_rows_at_hand:
        blocks = [Shared(_encode_block, *part) for part in arguments]
    else:
        blocks = [Call(tuple, [part[0], Shared(make_searchable, *part)]) for part in arguments]
    return Index(screen, blocks, rows.shape, is_held)


def rotated(blocks: list[Part], share: float) -> Stream:
    """Stream blocks from part-way round: a row's neighbours are often stored near it."""
    return Stream(blocks, first=int(share * len(blocks)))


def _long_block_count(shape: tuple[int, ...]) -> int:
    """Cells and trees gain with a block's rows, so join partitions, unless a user set them."""
    count = partition_count(shape)
    if setting("partition-rows") or shape[1] > _MOST_JOINED_COLUMNS:
        return count
    # Two blocks are encoded side by side, but would double each query's walk through a tree.
    return max(1 if shape[1] <= MOST_COLUMNS else min(count, 2), count // _JOINED_PARTITIONS)


def _encode_block(
    rows: np.ndarray, labels: np.ndarray, first_row: int, screen: Screen
) -> tuple[np.ndarray, Searchable]:
    return rows, make_searchable(rows, labels, first_row, screen)
