"""Which of the arrays in a file are the features, and which the labels."""

import logging
import math
import posixpath
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from distml.core.names import is_label_name, plain
from distml.core.vectors import factorized
from distml.data.layout import Layout

logger = logging.getLogger(__name__)

_FEATURE_NAMES = ("x", "data", "features", "images")
_OWN_NAMES = ("groups", "lengths", "ids", "feature_names")
_LISTED = 20


class Member(NamedTuple):
    """An array of a file. One that cannot be read has a `fault`, which says what it is."""

    shape: tuple[int, ...] = ()
    dtype: np.dtype = np.dtype(object)
    fault: str | None = None

    @property
    def is_vector(self) -> bool:
        return not self.dtype.names and math.prod(self.shape) in self.shape

    @property
    def has_rows(self) -> bool:
        is_matrix = len(self.shape) > 1 and self.dtype.kind in "biuf" and not self.is_vector
        return is_matrix or bool(self.dtype.names and self.shape)


Members = Mapping[str, Member]
Reader = Callable[[str], np.ndarray]


def choose_features(members: Members, wanted: str | None) -> list[str]:
    """Return the name of the array of rows, or of several vectors that are a table's columns."""
    path = (wanted or "").strip("/")
    if (path or "X") in members:
        return [_readable(members, path or "X")]
    inside = [name for name in members if not path or name.startswith(f"{path}/")]
    if not inside:
        raise ValueError(f"there is no dataset {wanted or 'X'!r}; it has {listing(members)}")
    candidates = [name for name in inside if members[name].has_rows]
    named = [
        name
        for name in inside
        if plain(posixpath.basename(name)) in _FEATURE_NAMES
        if members[name].has_rows or members[name].fault
    ]
    if len(likely := named or candidates) == 1:
        return [_readable(members, likely[0])]
    layouts = {(posixpath.dirname(name), members[name].shape) for name in inside}
    if not candidates and len(layouts) == 1 and members[inside[0]].is_vector:
        return inside
    raise ValueError(
        f"cannot tell which dataset has the features; give --features, from {listing(members)}"
    )


def choose_vectors(members: Members, features: str, layout: Layout, read: Reader) -> dict[str, str]:
    """Return the names of the arrays that go with the features, by their field of a `Dataset`."""
    folder = posixpath.dirname(features)
    chosen = {
        name: path for name in _OWN_NAMES if (path := posixpath.join(folder, name)) in members
    }
    before = {} if layout.features else remembered(layout)  # y_train does not go with x_test
    for field, wanted in (("y", layout.label), ("groups", layout.groups), ("ids", layout.id)):
        if wanted is not None:
            paths = [posixpath.join(folder, wanted), wanted.strip("/")]
            if not (found := [path for path in paths if path in members]):
                raise ValueError(f"there is no dataset {wanted!r}; it has {listing(members)}")
            chosen[field] = found[0]
        elif field in before and posixpath.join(folder, before[field]) in members:
            chosen[field] = posixpath.join(folder, before[field])
    if "y" not in chosen and (label := _find_label(members, features, chosen, layout, read)):
        chosen["y"] = label
    return {field: _readable(members, name) for field, name in chosen.items()}


def remembered(layout: Layout) -> dict[str, str]:
    """Return the names that a model's labels, groups and ids had, by their field."""
    expected = layout.expected
    names = {"y": expected.label, **expected.schema.sources} if expected else {}
    return {field: name for field, name in names.items() if name}


def sources_of(layout: Layout) -> dict[str, str]:
    """Return the names of groups and ids that a model is to remember."""
    return {field: name for field, name in (("groups", layout.groups), ("ids", layout.id)) if name}


def _readable(members: Members, name: str) -> str:
    if fault := members[name].fault:
        raise ValueError(f"{name!r} is {fault}")
    return name


def _find_label(
    members: Members, features: str, taken: dict[str, str], layout: Layout, read: Reader
) -> str | None:
    folder, n_rows = posixpath.dirname(features), members[features].shape[:1]
    if (own := posixpath.join(folder, "y")) in members and own != features:
        return own
    fitting = [
        name
        for name, member in members.items()
        if (member.is_vector and (math.prod(member.shape),) == n_rows)
        or (member.fault and is_label_name(posixpath.basename(name)))
        if posixpath.dirname(name) == folder and name not in (features, *taken.values())
    ]
    named = [name for name in fitting if is_label_name(posixpath.basename(name))]
    if len(named) == 1:
        logger.info("the labels are the dataset %r", named[0])
        return named[0]
    if not layout.needs_label:
        return None
    if len(fitting) != 1 or not _looks_like_labels(read(fitting[0])):
        raise ValueError(
            f"cannot tell which dataset has a label for each of the {n_rows[0]:,} rows; "
            f"give --label, from {listing(members)}"
        )
    logger.warning("taking the dataset %r as the labels; --label chooses another", fitting[0])
    return fitting[0]


def _looks_like_labels(values: np.ndarray) -> bool:
    """Weights and measurements have fractions, and names and counters hardly repeat."""
    values = np.asarray(values)  # any masked ones are reported later
    has_fractions = values.dtype.kind == "f" and (values % 1 > 0).any()
    return not has_fractions and len(factorized(values)[0]) <= len(values) / 2


def listing(members: Members) -> str:
    """Name the first few arrays, with their shapes."""
    entries = [f"{name} {f'({m.fault})' if m.fault else m.shape}" for name, m in members.items()]
    rest = f" and {len(entries) - _LISTED:,} more" if len(entries) > _LISTED else ""
    return ", ".join(entries[:_LISTED]) + rest or "none"


def is_matrix_column(layout: Layout, members: Members) -> bool:
    """Tell whether --label gives the number of a column of the features' own matrix."""
    return (layout.label or "").isdecimal() and layout.label not in members
