"""Which columns of a table are the features, and which the labels."""

import logging
import shlex
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from distml.io.layout import Expected, Layout
from distml.io.names import Names, as_text, is_label_name, listed, plain

logger = logging.getLogger(__name__)

# What the first rows of a column hold.
Kind = Literal["text", "whole", "fraction", "empty"]

_COUNTER_NAMES = ("id", "index", "unnamed:0")
_PANDAS_INDEX_NAMES = ("", "__index_level_0__")


class Columns(NamedTuple):
    """Indices of columns. `vectors` has those of "y", "groups" and "ids", where there are any."""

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
    asked = {"y": ("--label", layout.label), "groups": ("--groups", layout.groups)}
    asked["ids"] = ("--id", layout.id)
    vectors = {field: names.require(key, flag) for field, (flag, key) in asked.items() if key}
    aside = {names.require(key, "--drop") for key in layout.drop} | set(vectors.values())
    free = [i for i in range(names.count) if i not in aside and not _is_padding(names, kinds, i)]
    free = _without_index(names, free, vectors)
    features = _features_by_name(names, free, layout.expected)
    if features is None:
        free = _without_dropped_before(names, free, layout.expected, n_labels=1)
    others = sorted(set(free) - set(features or ()))
    is_all_features = (
        features is None and layout.expected and len(free) == layout.expected.n_features
    )
    if "y" not in vectors and not is_all_features:
        label = _find_label(names, kinds, others, layout)
        vectors |= {} if label is None else {"y": label}
    others = [index for index in others if index != vectors.get("y")]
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


def _is_padding(names: Names, kinds: Sequence[Kind], index: int) -> bool:
    return kinds[index] == "empty" and not (names.names and names.names[index])


def _without_index(names: Names, free: list[int], vectors: dict[str, int]) -> list[int]:
    """pandas and R write the rows' numbers as a nameless column, which would leak the labels."""
    found = [
        i for i in free[:1] + free[-1:] if names.names and names.names[i] in _PANDAS_INDEX_NAMES
    ]
    if not found or (found[0] != free[0] and not names.key(found[0]).startswith("_")):
        return free
    logger.info("%s is taken as the rows' names", names.title(found[0]))
    vectors.setdefault("ids", found[0])
    return [index for index in free if index != found[0]]


def _features_by_name(names: Names, free: list[int], expected: Expected | None) -> list[int] | None:
    if expected is None or expected.feature_names is None:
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
    if not layout.needs_label and expected is None:
        return None
    if not layout.needs_label and expected and expected.feature_names and names.names:
        return None
    if not free:
        raise ValueError("there is no column of labels")
    named = [index for index in free if is_label_name(names.key(index))]
    texts = [index for index in free if kinds[index] == "text"]
    named = [
        index for index in named if kinds[index] != "fraction" or plain(names.key(index)) != "y"
    ]
    if len(named) == 1 and (plain(names.key(named[0])) != "y" or not set(texts) - set(named)):
        logger.info("the labels are %s", names.title(named[0]))
        return named[0]
    guess = texts[0] if len(texts) == 1 else free[-1]
    if len(named) > 1 or len(texts) > 1 or kinds[guess] in ("fraction", "empty"):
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
