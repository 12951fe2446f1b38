"""Match a file's columns with those that a model was trained on."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from distml.core.names import Names, as_text, listed
from distml.data.layout import Expected, Layout

logger = logging.getLogger(__name__)


def kept_columns(
    feature_names: np.ndarray | None, count: int, layout: Layout
) -> tuple[list[int] | None, np.ndarray | None]:
    """Return which columns of a matrix of features to take, or None for all, and their names."""
    names = Names(None if feature_names is None else as_text(feature_names), count)
    dropped = {names.require(key, "--drop") for key in layout.drop}
    free = [index for index in range(count) if index not in dropped]
    if by_name := features_by_name(names, free, layout.expected):
        kept = [free[0] if index is None else index for index in by_name]  # its values are unused
    else:
        kept = _without_dropped_before(names, free, layout.expected)
    check_count(kept, layout.expected)
    if kept == list(range(count)):
        return None, feature_names
    return kept, None if feature_names is None else feature_names[kept]


def features_by_name(names: Names, free: list[int], expected: Expected | None) -> list[Any] | None:
    """Return the index of each expected feature, or None for one that is absent but unused."""
    if expected is None:
        return None
    if expected.feature_names is None:
        if names.names:
            logger.info("the model has no names for its columns, so these are taken in order")
        return None
    if names.names is None:
        logger.info("the columns have no names, so they are taken to be in the model's order")
        return None
    left = Names([names.key(index) for index in free], len(free))
    found = [left.named(name) for name in expected.feature_names]
    unused = {i for i, coding in expected.schema.codings.items() if coding.kind == "unused"}
    missing = [
        name
        for position, name in enumerate(expected.feature_names)
        if found[position] is None and position not in unused
    ]
    if missing:
        raise ValueError(
            f"it lacks the column{'s' * (len(missing) > 1)} {listed(missing)}; "
            f"its columns are {listed(left.names or ())}"
        )
    return [None if index is None else free[index] for index in found]


def arrangements(roles: Mapping[int, str], n_features: int, count: int) -> list[dict[int, str]]:
    """Return the roles of `count` columns, if they are the training table's or lack its labels."""
    if count == n_features + len(roles):
        return [dict(roles)]
    labels = [index for index, role in roles.items() if role == "y"]
    if labels and count == n_features + len(roles) - 1:
        return [{index - (index > labels[0]): role for index, role in roles.items() if role != "y"}]
    return []


def _without_dropped_before(names: Names, free: list[int], expected: Expected | None) -> list[int]:
    if expected is None or len(free) <= expected.n_features:
        return free
    if "y" not in (roles := expected.schema.roles).values():
        dropped = {names.find(key) for key in expected.drop}
        return [index for index in free if index not in dropped]
    ways = arrangements(roles, expected.n_features, names.count)
    # One column too many is what was dropped in training, or else the labels.
    if ways and (len(ways[0]) > 1 or "y" in ways[0].values()):
        return [index for index in free if index not in ways[0]]
    raise ValueError(
        f"cannot tell which {expected.n_features:,} of its {names.count:,} columns are the "
        "model's features, as they cannot be matched by name; give --drop or --label"
    )


def check_count(features: Sequence[Any], expected: Expected | None) -> None:
    if not features:
        raise ValueError("no column is left for the features; check --delimiter and --drop")
    if expected and len(features) != expected.n_features:
        raise ValueError(
            f"it has {len(features):,} features, but {expected.n_features:,} are needed"
        )


def require_distinct(names: Names, features: Sequence[int | None]) -> None:
    """Raise if two features have one name, by which later files could not be matched."""
    keys = [names.key(index) for index in features if index is not None]
    for key in [key for key, count in Counter(keys).items() if count > 1]:
        names.named(key)
