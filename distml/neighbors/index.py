"""The searched rows as tasks see them: a stream of blocks, each with its int16 codes."""

from typing import NamedTuple

import numpy as np

from distml.engine.gather import strided_sample
from distml.engine.graph import Call, Part, Shared, Stream
from distml.engine.partitions import Span, even_spans, partition_count, task_count
from distml.engine.rows import Rows
from distml.engine.settings import fits
from distml.tiles.loop import Panels, make_panels
from distml.tiles.screen import SAMPLE_ROWS, Screen, fit_screen


class Index(NamedTuple):
    """`blocks` are parts that evaluate to (rows, panels)."""

    screen: Screen
    blocks: list[Part]
    shape: tuple[int, ...]

    def query_spans(self, n_queries: int, share: float = 1.0) -> list[Span]:
        """Cut queries into tasks, given the share of the rows that each is compared with."""
        shape = (n_queries, self.shape[1])
        # A coordinate in the screen takes half as long as a floating-point operation in BLAS.
        n_tasks = task_count(shape, share * self.shape[0] * (self.screen.width + 16) / 2)
        return even_spans(n_queries, max(n_tasks, partition_count(shape)))


def build_index(
    rows: Rows,
    codes: np.ndarray | None,
    n_queries: int,
    n_hits: float,
    sample: np.ndarray | None = None,
) -> Index:
    """Describe an index for a search in which each query finds about `n_hits` rows.

    Without `codes`, all rows have label 0. An index that fits in memory is encoded once for all
    tasks. A larger one is read and encoded by each task as it goes.
    """
    if sample is None:
        sample = strided_sample(rows, SAMPLE_ROWS)
    screen = fit_screen(sample, len(rows), n_queries, n_hits)
    labels = np.zeros(len(rows), np.int32) if codes is None else codes
    encoding = Shared if fits(rows.nbytes + 2 * len(rows) * screen.width) else Call
    blocks = [
        encoding(_encode_block, rows.span(start, stop), labels[start:stop], start, screen)
        for start, stop in rows.spans
    ]
    return Index(screen, blocks, rows.shape)


def rotated(blocks: list[Part], share: float) -> Stream:
    """Stream blocks from part-way round: a row's neighbours are often stored near it."""
    first = int(share * len(blocks))
    return Stream(blocks[first:] + blocks[:first])


def _encode_block(
    rows: np.ndarray, labels: np.ndarray, first_row: int, screen: Screen
) -> tuple[np.ndarray, Panels]:
    return rows, make_panels(rows, labels, first_row, screen)
