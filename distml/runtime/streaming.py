"""Results in order, for a driver that writes them as they come and cannot hold them all."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import Any

from distml.runtime.compute import compute
from distml.runtime.parts import Part
from distml.runtime.settings import thread_count

_MAX_THREADS = 8


def in_waves(parts: Sequence[Part]) -> Iterator[Any]:
    """Evaluate each part as one task, a few for each thread at a time."""
    count = thread_count()  # a short first wave soon shows how long the rest will take
    for first, last in pairwise([0, *range(count, len(parts), 4 * count), len(parts)]):
        yield from compute(parts[first:last])


def map_ahead(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Map over items that only this process has, such as a file's lines, on its own threads."""
    n_threads = min(_MAX_THREADS, thread_count())
    pending: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(n_threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
