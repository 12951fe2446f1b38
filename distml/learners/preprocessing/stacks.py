"""Products of matrices that the driver holds, shared among its threads."""

import math
from functools import partial, reduce

import numpy as np

from distml.runtime.compute import compute_here
from distml.runtime.graph import Call
from distml.runtime.partitions import even_spans, task_count


def products(*factors: np.ndarray) -> np.ndarray:
    """Return `a @ b @ ...`, a part of the first axis a task. Some factors may be lone matrices."""
    stack = np.broadcast_shapes(*(factor.shape[:-2] for factor in factors))
    n_items, *others = (*stack, factors[0].shape[-2])
    flops = 2 * math.prod(others) * sum(math.prod(factor.shape[-2:]) for factor in factors[1:])
    if (n_tasks := task_count((n_items, 1), flops)) == 1:
        return reduce(np.matmul, factors)
    is_cut = [factor.ndim > 2 if stack else place == 0 for place, factor in enumerate(factors)]

    def part(items: slice) -> Call:
        own = [each[items] if cut else each for each, cut in zip(factors, is_cut, strict=True)]
        return Call(partial(reduce, np.matmul, own))  # as arguments, transposes would be copied

    parts = [part(slice(*span)) for span in even_spans(n_items, n_tasks)]
    return np.concatenate(compute_here(parts))
