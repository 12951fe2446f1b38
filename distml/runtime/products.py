"""Products of matrices that the driver holds, shared among its threads."""

import math
from functools import reduce

import numpy as np

from distml.runtime.jobs import on_threads
from distml.runtime.partitions import even_spans

# A leaf takes some tenths of a millisecond, and a GEMM needs this many rows to reach its speed.
_LEAF_FLOPS, _FEWEST_ROWS = 2**24, 256


def products(*factors: np.ndarray) -> np.ndarray:
    """Return `a @ b @ ...`, cut along the first axis. Some factors may be lone matrices."""
    stack = np.broadcast_shapes(*(factor.shape[:-2] for factor in factors))
    n_items, *others = (*stack, factors[0].shape[-2])
    flops = 2 * math.prod(others) * sum(math.prod(factor.shape[-2:]) for factor in factors[1:])
    count = min(flops // _LEAF_FLOPS, n_items // (1 if stack else _FEWEST_ROWS))
    if count < 2:
        return reduce(np.matmul, factors)
    is_cut = [factor.ndim > 2 if stack else place == 0 for place, factor in enumerate(factors)]
    result = np.empty((n_items, *others, factors[-1].shape[-1]), np.result_type(*factors))

    def multiply(start: int, stop: int) -> np.ndarray:
        *rest, last = (f[start:stop] if cut else f for f, cut in zip(factors, is_cut, strict=True))
        return np.matmul(reduce(np.matmul, rest), last, out=result[start:stop])

    spans = even_spans(n_items, count)
    for (start, stop), part in zip(spans, on_threads(multiply, spans, size=flops), strict=True):
        if part.base is not result:  # it was made in another process
            result[start:stop] = part
    return result
