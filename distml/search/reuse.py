"""A fitted model's index, kept from one call to the next, as building it outlasts a few queries.

It is kept beside the model and not in it, so it is never saved, copied or pickled.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from distml.data.rows import Rows
from distml.data.sources import InMemory
from distml.search.index import Index, index_for, search_effort


class _Kept(NamedTuple):
    built: Index
    purpose: tuple[Any, ...]
    mapping: list[np.ndarray]
    n_queries: int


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
    last = _kept.get(rows)
    if last and not all(map(np.array_equal, mapping, last.mapping)):
        last = None
    n_queries += last.n_queries if last else 0
    effort = search_effort(points, n_queries, n_hits, metric=metric, any_order=True)
    purpose = (effort, metric, codes is None, len(points.spans))
    if last is None or last.purpose != purpose:
        index = index_for(points, codes, n_queries, n_hits, metric=metric, any_order=True)
        if not index.is_held:
            return index
        last = _Kept(index.built(), purpose, [np.array(array) for array in mapping], n_queries)
    _kept[rows] = last._replace(n_queries=n_queries)
    return last.built
