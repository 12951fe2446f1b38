"""What a classifier that takes weights learns from: distinct rows, without the wild ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from distml.core.labels import encode_groups, encode_labels
from distml.core.weights import checked_weights
from distml.data.copies import repeats_by_chance
from distml.data.distinct import MOST_SORTED_VALUES, Distinct, distinct_rows
from distml.data.rows import Rows
from distml.data.wild import WildValues, find_wild_values, rows_to_set_aside

_ENOUGH_COPIES = 4000


def training_rows(
    rows: Rows,
    y: Any,
    sample_weight: Any,
    groups: Any,
    name: str | None,
    *,
    ordered: bool = False,
    require_room: Callable[[int], None] | None = None,
) -> Distinct:
    """Merge equal rows. One of weight 0 is as if it had not been given, and so is a class of them.

    `name` is the learner's, for the warning about wild values. With None they are not looked for.
    `ordered` puts the rows in order even if each counts once.
    `require_room` is given the number of classes before any row is read.
    """
    classes, codes = encode_labels(y, len(rows))
    if require_room:
        require_room(len(classes))
    rows = rows.cached()
    groups, weights = encode_groups(groups, len(rows)), checked_weights(sample_weight, len(rows))
    data, places = distinct_rows(rows, codes, classes, weights, groups, ordered)
    if len(data.classes) < 2:
        raise ValueError(f"only one class, {data.classes.tolist()[0]!r}, has any sample_weight")
    wild, fences = _wild_values(data) if name else WildValues()
    if name and len(wild):
        found = WildValues(np.flatnonzero(np.isin(places, wild, kind="table")), fences)
        set_aside = rows_to_set_aside(found, codes, weights, rows.shape, name)
        weights = np.ones(len(rows)) if weights is None else weights
        weights[set_aside] = 0
        rows = fences.impute(rows) if len(set_aside) < len(found.rows) else rows
        data = distinct_rows(rows, codes, classes, weights, groups, ordered)[0]
        data = data._replace(set_aside=set_aside, fences=fences)
    return _with_chance_repeats(data)


def _wild_values(data: Distinct) -> WildValues:
    """Look among copies of the rows, as a value is not wild if much of the weight has it."""
    if data.weights is None:
        return find_wild_values(data.rows, data.codes)
    room = max(len(data.rows), MOST_SORTED_VALUES // 8 // data.rows.shape[1])
    listed = _copies(data.weights / data.weights.min(), room)
    rows = data.rows.select(listed) if len(listed) > len(data.rows) else data.rows
    wild, fences = find_wild_values(rows, data.codes[listed])
    return WildValues(np.unique(listed[wild]), fences)


def _copies(counts: np.ndarray, room: int) -> np.ndarray:
    """List each row at least once, and about `counts` times, or fewer if there is no `room`."""
    counts = np.maximum(np.round(counts * min(1, room / counts.sum())), 1)
    return np.repeat(np.arange(len(counts), dtype=np.int32), counts.astype(np.intp))


def _with_chance_repeats(data: Distinct) -> Distinct:
    """Split the rows of a table with few possible rows into copies again."""
    if not repeats_by_chance(data):
        return data
    weights, room = data.row_weights, MOST_SORTED_VALUES // data.rows.shape[1]
    listed = _copies(weights, min(room, max(_ENOUGH_COPIES, 2 * len(data.rows))))
    return data._replace(
        rows=data.rows.select(listed),
        codes=data.codes[listed],
        weights=(weights / np.bincount(listed))[listed],
        groups=None if data.groups is None else data.groups[listed],
        order=np.arange(len(listed), dtype=np.int32),
        numbers=data.numbers[listed],
    )
