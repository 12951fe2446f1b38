"""A fitted model's index, kept from one call to the next, as building it outlasts a few queries.

It is kept beside the model and not in it, so it is never saved, copied or pickled.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from distml.data.rows import Rows
from distml.data.sources import InMemory
from distml.runtime.settings import setting
from distml.search.index import Index, index_for, search_effort
from distml.search.screen.tuning import Effort


@dataclass
class _Kept:
    """An index, and its queries so far: in all, and when its effort was last weighed."""

    built: Index
    purpose: tuple[Any, ...]
    mapping: list[np.ndarray]
    effort: Effort
    n_queries: int = 0
    n_weighed: int = 0


_kept: WeakKeyDictionary[Rows, _Kept] = WeakKeyDictionary()


def reused_index(
    rows: Rows,
    points: Rows,
    mapping: Sequence[Any],
    codes: np.ndarray | None,
    n_queries: int,
    n_hits: float,
    metric: str,
) -> Index:
    """Return an index of `points`, which are a model's `rows` mapped by the arrays in `mapping`.

    It lasts as long as the rows do, and is built again once all its queries so far repay more care.
    """
    if not isinstance(rows.source, InMemory):
        return index_for(points, codes, n_queries, n_hits, metric=metric, any_order=True)
    last, purpose = _kept.get(rows), (metric, codes is None, setting("partition-rows"))
    if last and not (last.purpose == purpose and all(map(np.array_equal, mapping, last.mapping))):
        last = None
    n_queries += last.n_queries if last else 0
    if last is None or n_queries >= 2 * last.n_weighed:
        effort = search_effort(points, n_queries, n_hits, metric=metric, any_order=True)
        if last is None or last.effort != effort:
            index = index_for(points, codes, n_queries, n_hits, metric=metric, any_order=True)
            if not index.is_held:
                return index
            last = _kept[rows] = _Kept(index.built(), purpose, [*map(np.array, mapping)], effort)
        last.n_weighed = n_queries
    last.n_queries = n_queries
    return last.built
