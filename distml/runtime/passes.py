"""Running a pass: for each task's value, or for one sum in an order that never changes.

The leaves are added in pairs, those sums in pairs, and so on. A task takes any run of leaves and
returns the sums of the whole subtrees in it, so the cut into tasks changes no bit.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof

from distml.runtime.blas import single_blas_thread
from distml.runtime.compute import compute, compute_here
from distml.runtime.partitions import Span
from distml.runtime.parts import Call, Part, Shared
from distml.runtime.placement import Pass, Plan, note_time, plan, timed

Combine = Callable[[Any, Any], Any]

# Sums are combined by further tasks, this many at a time, unless all of them together are small.
_FAN_IN, _MOST_GATHERED_BYTES = 8, 2**24

# The size of each pass's last result, by its name and size.
_term_bytes: dict[Any, int] = {}


def add(left: Any, right: Any) -> Any:
    """Add numbers, arrays, or tuples of them, with floats as float64."""
    if isinstance(left, tuple):
        return getattr(left, "_make", tuple)(map(add, left, right))
    is_float = np.result_type(left).kind == "f"
    return np.add(left, right, dtype=np.float64 if is_float else None)


def collect(work: Pass) -> list[tuple[Span, Any]]:
    """Return the leaves and the value of each task."""
    chosen = plan(work)
    results = _run(chosen, [timed(work.task(*span)) for span in chosen.spans], work.name)
    note_time(work, sum(seconds for seconds, _ in results))
    return [(span, value) for span, (_, value) in zip(chosen.spans, results, strict=True)]


def total(work: Pass, combine: Combine = add) -> Any:
    """Combine the terms of all the leaves, of which each task gives an iterable."""
    summing = replace(work, task=lambda a, b: Call(_subtrees, work.task(a, b), a, combine))
    chosen = plan(summing)
    parts = [timed(summing.task(*span)) for span in chosen.spans]
    term_bytes = _term_bytes.get((work.name, work.size), _MOST_GATHERED_BYTES // _FAN_IN)
    fan_in = min(max(_MOST_GATHERED_BYTES // term_bytes, 2), _FAN_IN)
    while len(parts) > fan_in and len(parts) * term_bytes > _MOST_GATHERED_BYTES:
        tasks = [Shared(tuple, part) for part in parts]
        parts = [
            Call(_joined, tasks[i : i + fan_in], combine) for i in range(0, len(tasks), fan_in)
        ]
    with single_blas_thread():
        seconds, subtrees = _joined(_run(chosen, parts, work.name), combine)
        result = reduce(combine, (subtree.value for subtree in subtrees))
    if work.n_leaves > 1:
        _term_bytes[work.name, work.size] = sizeof(result)
    note_time(work, seconds)
    return result


def _run(chosen: Plan, parts: list[Part], name: str) -> list[Any]:
    return compute(parts, name) if chosen.client else compute_here(parts, name)


class _Subtree(NamedTuple):
    """The sum of `size` leaves, a power of two, from the one at `first`."""

    first: int
    size: int
    value: Any


def _subtrees(terms: Iterable[Any], first: int, combine: Combine) -> tuple[_Subtree, ...]:
    return _merged((_Subtree(leaf, 1, term) for leaf, term in enumerate(terms, first)), combine)


def _joined(results: list[Any], combine: Combine) -> tuple[float, tuple[_Subtree, ...]]:
    seconds, subtrees = zip(*results, strict=True)
    return sum(seconds), _merged(chain.from_iterable(subtrees), combine)


def _merged(subtrees: Iterable[_Subtree], combine: Combine) -> tuple[_Subtree, ...]:
    """Add up consecutive subtrees wherever two are the halves of a larger one."""
    stack: list[_Subtree] = []
    for right in subtrees:
        while stack and stack[-1].size == right.size and stack[-1].first % (2 * right.size) == 0:
            left = stack.pop()
            right = _Subtree(left.first, 2 * left.size, combine(left.value, right.value))
        stack.append(right)
    return tuple(stack)
