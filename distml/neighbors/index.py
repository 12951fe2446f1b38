"""The searched rows as tasks see them: a stream of blocks, each with its codes or its tree."""

from typing import NamedTuple

import numpy as np

from distml.engine.blas import single_blas_thread
from distml.engine.gather import strided_sample
from distml.engine.graph import Call, Part, Shared, Stream
from distml.engine.partitions import Span, even_spans, partition_count, task_count
from distml.engine.rows import InMemory, Rows
from distml.engine.settings import fits, setting
from distml.tiles.panels import Searchable, make_searchable
from distml.tiles.screen import Screen
from distml.tiles.tree import MOST_COLUMNS
from distml.tiles.tuning import Effort, effort_for, fit_screen

# As operations in BLAS: a query's way through a block, and a column of all that it confirms.
_WALK_FLOPS, _CONFIRMING_FLOPS = 40_000, 1000

_JOINED_PARTITIONS, _MOST_JOINED_COLUMNS = 4, 512


class Index(NamedTuple):
    """`blocks` are parts that evaluate to (rows, the same rows made searchable)."""

    screen: Screen
    blocks: list[Part]
    shape: tuple[int, ...]

    def query_spans(self, n_queries: int, share: float = 1.0) -> list[Span]:
        """Cut queries into tasks, given the share of the rows that each is compared with."""
        shape = (n_queries, self.shape[1])
        # A coordinate in the screen takes a third as long as a floating-point operation in BLAS.
        screening = share * self.screen.share * self.shape[0] * (self.screen.width + 16) / 3
        confirming = _CONFIRMING_FLOPS * self.shape[1]
        flops = _WALK_FLOPS * len(self.blocks) + (
            0 if self.screen.has_trees else screening + confirming
        )
        return even_spans(n_queries, max(task_count(shape, flops), partition_count(shape)))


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

    Without `codes`, all rows have label 0. An index that fits in memory is encoded once for all
    tasks. A larger one, or one plain block, is read and encoded by each task as it goes.
    """
    labels = np.zeros(len(rows), np.int32) if codes is None else codes
    skips_rows = len(screen.centres) > 1 or screen.has_trees
    spans = even_spans(len(rows), _long_block_count(rows.shape)) if skips_rows else rows.spans
    arguments = [(rows.span(a, b), labels[a:b], a, screen) for a, b in spans]
    is_shared = index_fits(rows, screen) and (len(spans) > 1 or skips_rows)
    if is_shared and rows.in_place and (spans == rows.spans or isinstance(rows.source, InMemory)):
        # The rows stay where they are, and only their codes travel.
        blocks = [Call(tuple, [part[0], Shared(make_searchable, *part)]) for part in arguments]
    else:
        blocks = [(Shared if is_shared else Call)(_encode_block, *part) for part in arguments]
    return Index(screen, blocks, rows.shape)


def index_fits(rows: Rows, screen: Screen) -> bool:
    """Tell whether a process may hold the rows with all their codes or trees."""
    extra = rows.nbytes if screen.has_trees else 2 * len(rows) * screen.width
    return fits(rows.nbytes + extra + 12 * len(rows))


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
