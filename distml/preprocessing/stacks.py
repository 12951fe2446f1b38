"""Products of matrices that the driver holds, shared among its threads."""

import math

import numpy as np

from distml.engine.compute import compute_here
from distml.engine.graph import Call
from distml.engine.partitions import even_spans, task_count


def products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right`, a part of the first axis a task. One side may be a lone matrix."""
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    shape = (*stack, left.shape[-2], right.shape[-1])
    n_tasks = task_count((shape[0], 1), 2 * math.prod(shape[1:]) * left.shape[-1])
    if n_tasks == 1:
        return left @ right

    def part(rows: slice) -> Call:
        own_left = left[rows] if left.ndim == len(shape) else left
        return Call(np.matmul, own_left, right[rows] if right.ndim > 2 else right)

    return np.concatenate(
        compute_here([part(slice(*span)) for span in even_spans(shape[0], n_tasks)])
    )
