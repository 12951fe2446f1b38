"""Which columns of a table are the features, and which the labels."""

import logging
import shlex
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from distml.core.names import Names, as_text, is_label_name, listed, plain
from distml.data.layout import Expected, Layout

logger = logging.getLogger(__name__)

# What the first rows of a column hold.
Kind = Literal["text", "whole", "fraction", "empty"]

_COUNTER_NAMES = ("id", "index")
# pandas and R write the rows' numbers under these names or none. They would leak sorted labels.
_INDEX_NAMES = ("Unnamed: 0", "__index_level_0__")


class Columns(NamedTuple):
    """Indices of columns. `vectors` has any of "y", "groups", "ids" and "sequences"."""

    names: Names
    features: list[int]
    vectors: dict[str, int]

    def facts(self) -> dict[str, Any]:
        """Return the fields of a `Dataset` that are the same for all of its rows."""
        names, label = self.names, self.vectors.get("y")
        feature_names = np.array([names.key(i) for i in self.features]) if names.names else None
        label_name = None if label is None else names.key(label)
        return {"feature_names": feature_names, "label_name": label_name}


def choose_columns(names: Names, kinds: Sequence[Kind], layout: Layout) -> Columns:
    """Follow the options and the model, and say what was guessed where they are silent."""
    vectors, free = _set_aside(names, kinds, layout)
    features = _features_by_name(names, free, layout.expected)
    if features is None:
        free = _without_dropped_before(names, free, layout.expected, n_labels=1)
        if layout.expected and len(free) == layout.expected.n_features:
            features = free
    others = sorted(set(free) - set(features or ()))
    if "y" not in vectors and (label := _find_label(names, kinds, others, layout)) is not None:
        vectors["y"] = label
        others.remove(label)
    if features is None:
        features = others
    elif others:
        logger.info("the model does not use %s", listed([names.key(index) for index in others]))
    _check_features(names, kinds, features, layout)
    return Columns(names, features, vectors)


def kept_columns(
    feature_names: np.ndarray | None, count: int, layout: Layout
) -> tuple[list[int] | None, np.ndarray | None]:
    """Return which columns of a matrix of features to take, or None for all, and their names."""
    names = Names(None if feature_names is None else as_text(feature_names), count)
    dropped = {names.require(key, "--drop") for key in layout.drop}
    free = [index for index in range(count) if index not in dropped]
    kept = _features_by_name(names, free, layout.expected)
    if kept is None:
        kept = _without_dropped_before(names, free, layout.expected, n_labels=0)
    _check_count(kept, layout.expected)
    if kept == list(range(count)):
        return None, feature_names
    return kept, None if feature_names is None else feature_names[kept]


def _set_aside(
    names: Names, kinds: Sequence[Kind], layout: Layout
) -> tuple[dict[str, int], list[int]]:
    """Return the columns that options ask for, and those that are still free."""
    asked = {"y": ("--label", layout.label), "groups": ("--groups", layout.groups)}
    asked |= {"ids": ("--id", layout.id), "sequences": ("--sequences", layout.sequences)}
    vectors = {field: names.require(key, flag) for field, (flag, key) in asked.items() if key}
    aside = {names.require(key, "--drop") for key in layout.drop} | set(vectors.values())
    free: list[int] = []
    for index in sorted(set(range(names.count)) - aside):
        name = names.name(index)
        if kinds[index] == "empty" and not name:
            logger.info("%s is left out: it starts empty and has no name", names.title(index))
        elif name in _INDEX_NAMES or (names.names and not name and not free):
            logger.info("%s is taken as the rows' names", names.title(index))
            vectors.setdefault("ids", index)
        else:
            free.append(index)
    return vectors, free


def _features_by_name(names: Names, free: list[int], expected: Expected | None) -> list[int] | None:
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
    found = {name: left.named(name) for name in expected.feature_names}
    if missing := [name for name, index in found.items() if index is None]:
        raise ValueError(
            f"it lacks the column{'s' * (len(missing) > 1)} {listed(missing)}; "
            f"its columns are {listed(left.names or ())}"
        )
    return [free[index] for index in found.values() if index is not None]


def _without_dropped_before(
    names: Names, free: list[int], expected: Expected | None, n_labels: int
) -> list[int]:
    if expected is None or len(free) <= expected.n_features + n_labels:
        return free
    dropped = {names.find(key) for key in expected.drop}
    return [index for index in free if index not in dropped]


def _find_label(names: Names, kinds: Sequence[Kind], free: list[int], layout: Layout) -> int | None:
    expected = layout.expected
    if expected and expected.label and (before := names.find(expected.label)) in free:
        return before
    is_by_position = expected and not (expected.feature_names and names.names)
    if layout.may_have_label and not expected:
        return _plain_label(names, kinds, free)
    if not (layout.needs_label or (is_by_position and free)):
        return None
    if not free:
        raise ValueError("there is no column of labels")
    return _guess_label(names, kinds, free)


def _plain_label(names: Names, kinds: Sequence[Kind], free: list[int]) -> int | None:
    """Take a column with a usual name, other than a coordinate's "y", or else one of text."""
    named = [i for i in free if is_label_name(names.name(i)) and plain(names.name(i)) != "y"]
    likely = named or [index for index in free if kinds[index] == "text"]
    if len(likely) != 1:
        return None
    logger.info("leaving out %s, as the labels", names.title(likely[0]))
    return likely[0]


def _guess_label(names: Names, kinds: Sequence[Kind], free: list[int]) -> int:
    """Take the column with a usual name, or else the only one of text, or else the last."""
    texts = [index for index in free if kinds[index] == "text"]

    def is_named(index: int) -> bool:
        if plain(names.name(index)) == "y":  # which may be a coordinate
            return kinds[index] != "fraction" and texts in ([], [index])
        return is_label_name(names.name(index))

    named = list(filter(is_named, free))
    if len(named) == 1:
        logger.info("the labels are %s", names.title(named[0]))
        return named[0]
    guess = texts[0] if texts else free[-1]
    if named or len(texts) > 1 or kinds[guess] in ("fraction", "empty"):
        likely = named or texts or [index for index in free if kinds[index] == "whole"]
        choices = f", such as {listed([names.key(i) for i in likely], 5)}" if likely else ""
        raise ValueError(f"cannot tell which column has the labels; give it with --label{choices}")
    logger.warning("taking %s as the labels; --label chooses another", names.title(guess))
    return guess


def _check_count(features: list[int], expected: Expected | None) -> None:
    if not features:
        raise ValueError("no column is left for the features; check --delimiter and --drop")
    if expected and len(features) != expected.n_features:
        raise ValueError(
            f"it has {len(features):,} features, but {expected.n_features:,} are needed"
        )


def _check_features(
    names: Names, kinds: Sequence[Kind], features: list[int], layout: Layout
) -> None:
    if texts := [index for index in features if kinds[index] in ("text", "empty")]:
        keys = shlex.quote(",".join(names.key(index) for index in texts[:12]))
        raise ValueError(
            f"{names.title(texts[0])} is {kinds[texts[0]]}, but features must be numbers; "
            f"leave it out with --drop {keys}"
        )
    _check_count(features, layout.expected)
    kept = Names([names.key(index) for index in features], len(features))
    for index in features if names.names else ():
        kept.named(key := names.key(index))  # raises if two have the name
        if plain(key) in _COUNTER_NAMES and not layout.expected:
            logger.warning(
                "%s is used as a feature; --id or --drop leaves it out", names.title(index)
            )
