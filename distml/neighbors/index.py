"""The searched rows as tasks see them: a stream of blocks, each with its int16 codes."""

from typing import NamedTuple

import numpy as np

from distml.engine.gather import strided_sample
from distml.engine.graph import Call, Part, Shared, Stream
from distml.engine.partitions import Span, even_spans, partition_count, task_count
from distml.engine.rows import Rows
from distml.engine.settings import fits
from distml.tiles.loop import Panels, make_panels
from distml.tiles.screen import Screen, fit_screen, sample_size


class Index(NamedTuple):
    """`blocks` are parts that evaluate to (rows, panels)."""

    screen: Screen
    blocks: list[Part]
    shape: tuple[int, ...]

    def query_spans(self, n_queries: int, share: float = 1.0) -> list[Span]:
        """Cut queries into tasks, given the share of the rows that each is compared with."""
        shape = (n_queries, self.shape[1])
        # A coordinate in the screen takes a third as long as a floating-point operation in BLAS.
        n_tasks = task_count(shape, share * self.shape[0] * (self.screen.width + 16) / 3)
        return even_spans(n_queries, max(n_tasks, partition_count(shape)))


def screen_for(rows: Rows, n_queries: int, n_hits: float) -> Screen:
    """Fit a screen for a search in which each query finds about `n_hits` of the rows."""
    return fit_screen(strided_sample(rows, sample_size(rows.shape, n_queries)), n_hits / len(rows))


def build_index(rows: Rows, codes: np.ndarray | None, screen: Screen) -> Index:
    """Describe an index, without computing anything yet.

    Without `codes`, all rows have label 0. An index that fits in memory is encoded once for all
    tasks. A larger one, or a single block, is read and encoded by each task as it goes.
    """
    labels = np.zeros(len(rows), np.int32) if codes is None else codes
    arguments = [(rows.span(a, b), labels[a:b], a, screen) for a, b in rows.spans]
    is_shared = len(rows.spans) > 1 and fits(rows.nbytes + 2 * len(rows) * screen.width)
    if is_shared and rows.in_place:  # the rows stay where they are, and only their codes travel
        blocks = [Call(tuple, [part[0], Shared(make_panels, *part)]) for part in arguments]
    else:
        blocks = [(Shared if is_shared else Call)(_encode_block, *part) for part in arguments]
    return Index(screen, blocks, rows.shape)


def rotated(blocks: list[Part], share: float) -> Stream:
    """Stream blocks from part-way round: a row's neighbours are often stored near it."""
    return Stream(blocks, first=int(share * len(blocks)))


def _encode_block(
    rows: np.ndarray, labels: np.ndarray, first_row: int, screen: Screen
) -> tuple[np.ndarray, Panels]:
    return rows, make_panels(rows, labels, first_row, screen)
