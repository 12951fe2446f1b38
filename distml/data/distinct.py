"""One form for training rows, however they are listed: weighted or repeated, and in any order.

Rows with the same values, label and group are merged into one, which has their total weight. Then
they are ordered by their content. So no sample or hold-out depends on the listing, and no copy of
a held-out row is trained on.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from distml.data.rows import Rows
from distml.data.table import Table
from distml.data.wild import Fences
from distml.kernels.jit import kernel

# Up to so many values, the rows themselves are sorted, and every listing gives the same bits.
MOST_SORTED_VALUES, _MOST_SORTED_WITH_WEIGHTS = 2**22, 2**24


class Distinct(NamedTuple):
    """The rows to learn from, with their codes among `classes`, positive weights and groups.

    `order` lists them by their content, so draws are made from it. `numbers` are their places among
    the user's rows. `weights` is None if all are 1. A class that has no weight is not in `classes`.
    """

    rows: Rows
    codes: np.ndarray
    weights: np.ndarray | None
    groups: np.ndarray | None
    order: np.ndarray
    numbers: np.ndarray
    classes: np.ndarray
    set_aside: np.ndarray = np.empty(0, np.intp)
    fences: Fences = Fences()

    @property
    def row_weights(self) -> np.ndarray:
        """Each row's weight. Where all are 1, they take no memory."""
        return np.broadcast_to(1.0, len(self.codes)) if self.weights is None else self.weights

    @property
    def had_wild_values(self) -> bool:
        return bool(len(self.set_aside) or len(self.fences.columns))


def distinct_rows(
    rows: Rows,
    codes: np.ndarray,
    classes: np.ndarray,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    ordered: bool,
) -> tuple[Distinct, np.ndarray]:
    """Return the merged rows, and each given row's place among them, or -1 if it has no weight.

    Unless `ordered`, the rows stay as they are listed if none counts more than once.
    """
    kept = slice(None) if weights is None or weights.all() else np.flatnonzero(weights)
    present, codes = _renumbered(codes, kept)
    groups = None if groups is None else _renumbered(groups, kept)[1]
    labels = [codes] if groups is None else [codes, groups]
    hashes = Table(rows, *labels).map(_hashes, tail=(), dtype=np.uint64, rowwise=True).to_numpy()
    if not ordered and weights is None and _starts_a_run(np.sort(hashes)).all():
        counting = np.arange(len(rows), dtype=np.int32)
        return Distinct(rows, codes, None, groups, counting, counting, classes), counting
    places, numbers, totals = _merged(hashes, weights, kept)
    has_copies = totals is not None and totals.max() > 1
    most = _MOST_SORTED_WITH_WEIGHTS if has_copies else ordered * MOST_SORTED_VALUES
    is_sorted = len(numbers) * rows.shape[1] <= most
    rows, by_hash = _sorted(rows, numbers, labels) if is_sorted else _as_listed(rows, numbers)
    order = np.empty(len(numbers), np.int32)
    order[by_hash] = counting = np.arange(len(numbers), dtype=np.int32)
    places[kept], numbers = order[places[kept]], numbers[by_hash]
    weights, groups = (
        None if values is None else values[own]
        for values, own in ((totals, by_hash), (groups, numbers))
    )
    order = counting if is_sorted else order
    return Distinct(rows, codes[numbers], weights, groups, order, numbers, classes[present]), places


def equal_where(images: Rows, rows: Rows) -> Rows:
    """Give the copies of a row the image of the first, unless the images are too many to hold."""
    if len(images) * images.shape[1] > _MOST_SORTED_WITH_WEIGHTS:
        return images
    hashes = Table(rows).map(_hashes, tail=(), dtype=np.uint64, rowwise=True).to_numpy()
    if _starts_a_run(np.sort(hashes)).all():
        return images
    ranks, firsts, _ = _merged(hashes, None, slice(None))
    return replace(Rows.from_array(images.take(firsts[ranks])), guards=images.guards)


def _renumbered(codes: np.ndarray, kept: slice | np.ndarray) -> tuple[Any, np.ndarray]:
    """Return which codes the kept rows have, and every row's code among those."""
    if isinstance(kept, slice):
        return kept, codes
    is_present = np.bincount(codes[kept], minlength=codes.max() + 1) > 0
    return is_present, (np.cumsum(is_present) - 1).astype(codes.dtype)[codes]


def _starts_a_run(values: np.ndarray) -> np.ndarray:
    return np.append(True, values[1:] != values[:-1])


def _merged(
    hashes: np.ndarray, weights: np.ndarray | None, kept: slice | np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return each row's rank by hash, and for each rank its first row and its total weight."""
    by_hash = np.arange(len(hashes), dtype=np.int32)[kept][hashes[kept].argsort()]
    is_new, ranks = _starts_a_run(hashes[by_hash]), np.full(len(hashes), -1, np.int32)
    ranks[by_hash] = np.cumsum(is_new, dtype=np.int32) - 1
    if weights is None and is_new.all():
        return ranks, by_hash, None
    totals = np.bincount(ranks[kept], None if weights is None else weights[kept])
    firsts = np.minimum.reduceat(by_hash, np.flatnonzero(is_new))
    return ranks, firsts, None if (totals == 1).all() else totals.astype(np.float64)


def _as_listed(rows: Rows, numbers: np.ndarray) -> tuple[Rows, np.ndarray]:
    """Pick some rows lazily, and return where each is among `numbers`."""
    places = np.full(len(rows), -1, np.int32)
    places[numbers] = np.arange(len(numbers), dtype=np.int32)
    if len(numbers) == len(rows):
        return rows, places
    return rows.select(np.flatnonzero(places >= 0)), places[places >= 0]


def _sorted(rows: Rows, numbers: np.ndarray, labels: list[np.ndarray]) -> tuple[Rows, np.ndarray]:
    """The same, sorted by their values. Unlike an order by hash, that is the same in any units."""
    values = rows.take(numbers)
    places = _sort_keys(values, [own[numbers] for own in labels]).argsort()
    return Rows.from_array(values[places]), places


def _sort_keys(values: np.ndarray, labels: list[np.ndarray]) -> np.ndarray:
    """Return bytes for each row that compare as its values do, in turn, and then as its labels."""
    size = values.itemsize
    bits = (values + 0.0).view(f"i{size}")  # which makes -0 into 0
    keys = np.empty((len(values), values.shape[1] + len(labels)), f">i{size}")
    keys[:, : values.shape[1]] = bits ^ (bits >> 8 * size - 1 | np.iinfo(bits.dtype).min)
    keys[:, values.shape[1] :] = np.transpose(labels)
    return keys.view(f"V{size * keys.shape[1]}")[:, 0]


def _hashes(block: np.ndarray, *labels: np.ndarray) -> np.ndarray:
    """Two different rows have the same hash one time in 2^64."""
    hashes = np.zeros(len(block), np.uint64)
    if labels:
        _stir(np.transpose(labels).astype(np.float64, order="C"), hashes)
    _stir(np.ascontiguousarray(block), hashes)
    return hashes


@kernel
def _stir(values: np.ndarray, hashes: np.ndarray) -> None:
    """Add up SplitMix64's mix of each value and its column, which can use vector lanes."""
    for row in range(len(values)):
        total = np.uint64(0)
        for column in range(values.shape[1]):
            bits = np.float64(values[row, column] + 0.0).view(np.uint64) ^ hashes[row]
            bits += np.uint64(column + 1) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
            total += bits ^ bits >> np.uint64(31)
        hashes[row] = total
