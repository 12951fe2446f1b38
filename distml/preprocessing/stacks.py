"""Linear algebra on arrays that the driver holds, shared among its threads."""

from collections.abc import Callable

import numpy as np

from distml.engine.compute import compute
from distml.engine.graph import Call
from distml.engine.partitions import even_spans, task_count


def side_by_side(
    function: Callable[..., np.ndarray], *stacks: np.ndarray, flops_per_item: float
) -> np.ndarray:
    """Return `function(*stacks)`, for a function that treats each item of the first axis alone."""
    spans = even_spans(len(stacks[0]), task_count((len(stacks[0]), 1), flops_per_item))
    if len(spans) <= 1:
        return function(*stacks)
    parts = [Call(function, *(stack[start:stop] for stack in stacks)) for start, stop in spans]
    return np.concatenate(compute(parts))
