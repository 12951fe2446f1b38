"""The pass: map a block function over the rows, and sum in an order that never changes."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from distml.data.rows import Rows
from distml.runtime.blas import single_blas_thread
from distml.runtime.compute import compute
from distml.runtime.partitions import task_spans
from distml.runtime.parts import Call, Part, Shared, Stream
from distml.runtime.passes import add

Combine = Callable[[Any, Any], Any]

_FAN_IN = 8

# A task holds all the values that it combines, so larger ones are combined in pairs.
_LARGE_TERM_BYTES = 2**22

# Reading and converting one value takes about as long as this many operations in BLAS.
_FLOPS_PER_VALUE_READ = 100


def fold(values: Iterable[Any], combine: Combine = add) -> Any:
    """Combine values from first to last."""
    return reduce(combine, values)


def total(parts: Sequence[Part], combine: Combine = add, term_bytes: int = 0) -> Any:
    """Evaluate each part as one task, and combine the values in a fixed tree."""
    fan_in = 2 if term_bytes > _LARGE_TERM_BYTES else _FAN_IN
    while len(parts) > fan_in:
        tasks = [Shared(_same, part) for part in parts]
        groups = (tasks[first : first + fan_in] for first in range(0, len(tasks), fan_in))
        parts = [Call(fold, group, combine) for group in groups]
    values = compute(parts)
    with single_blas_thread():
        return fold(values, combine)


def sum_over(
    rows: Rows,
    function: Callable[..., Any],
    *arguments: Part,
    along: Sequence[np.ndarray | Rows] = (),
    flops_per_row: float = 0,
    combine: Combine = add,
    term_bytes: int = 0,
) -> Any:
    """Sum `function(block, *slices of along, *arguments)` over the blocks of the rows."""
    per_row = [rows, *(item if isinstance(item, Rows) else Rows.from_array(item) for item in along)]

    def term(start: int, stop: int) -> Call:
        return Call(function, *(item.span(start, stop) for item in per_row), *arguments)

    tasks = task_spans(rows.shape, flops_per_row + _FLOPS_PER_VALUE_READ * rows.shape[1])
    parts = [Call(fold, Stream(term(*span) for span in spans), combine) for spans in tasks]
    return total(parts, combine, term_bytes)


def _same(value: Any) -> Any:
    return value
