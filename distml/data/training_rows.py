"""What a classifier that takes weights learns from."""

from typing import Any

import numpy as np

from distml.core.labels import encode_groups, encode_labels
from distml.core.weights import checked_weights
from distml.data.distinct import distinct_rows
from distml.data.rows import Rows
from distml.data.wild import Ordinary, without_wild_rows


def training_rows(
    rows: Rows, y: Any, sample_weight: Any, groups: Any, name: str, *, screen: bool = True
) -> tuple[np.ndarray, Ordinary, np.ndarray | None]:
    """Return the classes, the distinct and ordinary rows, and the codes of their groups.

    A row of weight 0 is as if it had not been given, and so is a class or a group of such rows.
    `name` is the learner's, for the warning about wild values, which only `screen` looks for.
    """
    classes, codes = encode_labels(y, len(rows))
    groups, weights = encode_groups(groups, len(rows)), checked_weights(sample_weight, len(rows))
    data = distinct_rows(rows, codes, weights, groups)
    if weights is not None:
        is_present = np.bincount(data.codes, minlength=len(classes)) > 0
        classes, data = classes[is_present], data._replace(codes=_renumbered(data.codes))
        if len(classes) < 2:
            raise ValueError(f"only one class, {classes.tolist()[0]!r}, has any sample_weight")
    ordinary = without_wild_rows(data, name) if screen else Ordinary.all_of(data)
    return classes, ordinary, None if groups is None else _renumbered(ordinary.of(groups))


def _renumbered(codes: np.ndarray) -> np.ndarray:
    """Close the gaps that absent codes leave."""
    is_present = np.bincount(codes) > 0
    return codes if is_present.all() else (is_present.cumsum() - 1).astype(codes.dtype)[codes]
