"""Which columns of a table are the features, the labels and the rest."""

import logging
from typing import Any, NamedTuple

from distml.core.names import listed
from distml.data.columns import check_count, features_by_name, require_distinct
from distml.data.layout import Layout
from distml.data.tables.guesses import guess_label, is_saved_index, names_rows, plain_label
from distml.data.tables.positions import match_by_position
from distml.data.tables.sample import Sample

logger = logging.getLogger(__name__)

# The fields of a `Piece` that a column can fill, and the options that ask for them.
_OPTIONS = {"y": "label", "groups": "groups", "ids": "id", "sequences": "sequences"}


class Columns(NamedTuple):
    """Indices among a sample's columns. A feature that a model does not use may be None."""

    features: list[int | None]
    vectors: dict[str, int]

    def roles(self, count: int) -> dict[int, str]:
        """Return what became of each column that is no feature."""
        fields = {index: field for field, index in reversed(self.vectors.items())}
        others = sorted(set(range(count)) - set(self.features))
        return {index: fields.get(index, "dropped") for index in others}


def choose_columns(sample: Sample, layout: Layout) -> Columns:
    """Follow the options and the model, and say what was guessed where they are silent."""
    vectors, free, wanted = _asked_for(sample, layout)
    expected = layout.expected
    by_name = features_by_name(sample.names, wanted or free, expected)
    if expected and (features := by_name or wanted):
        _find_vectors(sample, sorted(set(free) - set(features)), vectors, layout)
    elif expected:
        features = match_by_position(sample, free, vectors, layout)
    else:
        features = _first_choice(sample, free, wanted, vectors, layout)
    check_count(features, expected)
    require_distinct(sample.names, features)
    return Columns(list(features), vectors)


def _asked_for(sample: Sample, layout: Layout) -> tuple[dict[str, int], list[int], list[int]]:
    """Return the vectors that options name, the columns that are left, and those of --features."""
    vectors = {
        field: sample.names.require(key, f"--{option}")
        for field, option in _OPTIONS.items()
        if (key := getattr(layout, option))
    }
    aside = {*sample.require(layout.drop, "--drop"), *vectors.values()}
    keys: Any = layout.features or ()
    if isinstance(keys, str):
        keys = [keys] if sample.names.named(keys) is not None else keys.split(",")
    wanted = sample.require(keys, "--features")
    if "y" in vectors and vectors["y"] in wanted:
        raise ValueError(f"{sample.names.title(vectors['y'])} is in both --label and --features")
    if wanted and not (wanted := [index for index in wanted if index not in aside]):
        raise ValueError("other options take every column of --features")
    return vectors, sorted(set(range(sample.names.count)) - aside), wanted


def _first_choice(
    sample: Sample, free: list[int], wanted: list[int], vectors: dict[str, int], layout: Layout
) -> list[int]:
    lacks_label = "y" not in vectors
    fewest = (not wanted) + (lacks_label and layout.needs_label)
    rest = _without_row_names(sample, sorted(set(free) - set(wanted)), vectors, layout, fewest)
    if lacks_label and layout.needs_label:
        vectors["y"] = guess_label(sample, rest)
    elif lacks_label and layout.may_have_label and (label := plain_label(sample, rest)) is not None:
        vectors["y"] = label
    return wanted or [index for index in rest if index != vectors.get("y")]


def _without_row_names(
    sample: Sample, free: list[int], vectors: dict[str, int], layout: Layout, fewest: int
) -> list[int]:
    """Set aside blank columns, a saved index and, if the `fewest` needed remain, any counters."""
    names, is_headed = sample.names, bool(sample.names.names)
    nameless = [index for index in free if not names.name(index) and (is_headed or index == 0)]
    blank = [index for index in nameless if sample.kind(index) == "empty"]
    for index in blank:
        logger.info("%s is left out: it starts empty and has no name", names.title(index))
    free = sorted(set(free) - set(blank))
    found = [index for index in free if is_saved_index(sample, index)]
    free = sorted(set(free) - set(found))
    declared = set(sample.require(layout.categories, "--categories"))
    counters = [index for index in free if index not in declared and names_rows(sample, index)]
    found += counters if len(free) - len(counters) >= fewest else []
    for index in found:
        is_taken = vectors.setdefault("ids", index) == index
        fate = "taken as the rows' ids" if is_taken else "left out, as it only names the rows"
        logger.info("%s is %s", names.title(index), fate)
    return sorted(set(free) - set(found))


def _find_vectors(sample: Sample, rest: list[int], vectors: dict[str, int], layout: Layout) -> None:
    """Find the labels and the like among the columns that are not the expected features."""
    expected, names = layout.expected, sample.names
    assert expected is not None
    for field, name in {"y": expected.label, **expected.schema.sources}.items():
        if name and field not in vectors and (index := names.find(name)) in rest:
            vectors[field] = index
    rest = [index for index in rest if index not in vectors.values()]
    has_ids = expected.is_model or "ids" in expected.schema.roles.values()
    rest = _without_row_names(sample, rest, vectors if has_ids else {"ids": -1}, layout, 0)
    if "y" not in vectors and layout.needs_label:
        vectors["y"] = guess_label(sample, rest)
    known = {vectors.get("y"), *map(names.find, expected.drop)}
    if (unused := [index for index in rest if index not in known]) and not layout.features:
        keys = listed([names.key(index) for index in unused])
        if expected.is_model:
            logger.info("the model does not use %s", keys)
        else:
            logger.warning("leaving out %s: the first file has no such feature", keys)
