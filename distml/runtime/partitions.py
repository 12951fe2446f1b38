"""How rows are cut up. Every cut depends on the shape and the settings alone.

Rows are read and kept by *partitions*, and worked on by *leaves*. Both counts are powers of two, so
the coarser cuts fall on the finer ones.
"""

import math
from itertools import pairwise

from distml.runtime.settings import setting

Span = tuple[int, int]

PARTITION_VALUES = 2**21

# A leaf stays in the cache. There are enough for some hundreds of cores, and no more.
_LEAF_VALUES, _MOST_LEAVES = 2**17, 512


def even_spans(n_rows: int, count: int) -> list[Span]:
    """Cut rows into `count` spans of nearly equal length, none of them empty."""
    return list(pairwise(even_edges(n_rows, count)))


def even_edges(n_rows: int, count: int) -> list[int]:
    """Return where `count` spans of nearly equal length start, and then `n_rows`."""
    return sorted({index * n_rows // count for index in range(count + 1)})


def partition_count(shape: tuple[int, ...]) -> int:
    """Count the blocks, each small enough to hold, that an array of this shape is read in."""
    return _count_for(shape[0], _partition_rows(shape))


def leaf_count(shape: tuple[int, ...], leaf_rows: int | None = None) -> int:
    """Count the leaves of at least `leaf_rows`, unless the user asks for smaller blocks."""
    fewest_rows = max(1, leaf_rows or _LEAF_VALUES // _width(shape))
    count = 1 << (max(1, min(shape[0] // fewest_rows, _MOST_LEAVES)).bit_length() - 1)
    most_rows = _partition_rows(shape)
    if not setting("partition-rows"):
        most_rows = max(most_rows, 2 * fewest_rows)
    return max(count, _count_for(shape[0], most_rows))


def _partition_rows(shape: tuple[int, ...]) -> int:
    n_rows = int(setting("partition-rows", max(1, PARTITION_VALUES // _width(shape))))
    if n_rows < 1:
        raise ValueError(f"distml.partition-rows must be at least 1, not {n_rows}")
    return n_rows


def _width(shape: tuple[int, ...]) -> int:
    return math.prod(shape[1:]) or 1


def _count_for(n_rows: int, most_rows: int) -> int:
    return 1 << (max(1, math.ceil(n_rows / most_rows)) - 1).bit_length()
