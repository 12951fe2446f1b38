"""Match a table with a model where one of them has no names for its columns.

A *way* gives a role to each free column that is no feature. Only one may fit the values.
"""

from distml.core.names import is_label_name, meaning_of
from distml.data.columns import arrangements
from distml.data.layout import Expected, Layout
from distml.data.tables.guesses import is_saved_index, names_rows
from distml.data.tables.kinds import NUMBERS
from distml.data.tables.sample import Sample

Way = dict[int, str]

# One value in more rows than this is a placeholder for the labels, and no measurement.
_PLACEHOLDER_ROWS = 10


def match_by_position(
    sample: Sample, free: list[int], vectors: dict[str, int], layout: Layout
) -> list[int]:
    """Return the features among the free columns, and add the others to the vectors."""
    expected, needs_label = layout.expected, layout.needs_label and "y" not in vectors
    assert expected is not None
    if len(free) <= expected.n_features:
        if needs_label and len(free) == expected.n_features:
            raise ValueError("there is no column of labels")
        return free
    ways = _ways(sample, free, expected, has_label="y" in vectors)
    ways = [way for way in ways if "y" in way.values() or not needs_label]
    fitting = [way for way in ways if _fits(sample, free, way, expected)]
    roles = expected.schema.roles
    is_as_before = not roles or sample.names.count == expected.n_features + len(roles)
    if not fitting and is_as_before and (needs_label or not expected.is_model):
        fitting = ways[:1]  # the classes are new, or else a faulty cell will be named
    if not fitting or any(way.keys() != fitting[0].keys() for way in fitting):
        advice = " or ".join(_advice(sample, way) for way in fitting or ways)
        raise ValueError(
            f"cannot tell which {expected.n_features:,} of its {sample.names.count:,} columns are "
            f"the model's features, as they cannot be matched by name; give {advice or '--drop'}"
        )
    for index, role in fitting[0].items():
        if role != "dropped":
            vectors.setdefault(role, index)
    return [index for index in free if index not in fitting[0]]


def _ways(sample: Sample, free: list[int], expected: Expected, *, has_label: bool) -> list[Way]:
    """List the ways that leave enough features, the training table's own first."""
    names, roles = sample.names, expected.schema.roles
    ways = [
        {index: role for index, role in way.items() if index in free}
        for way in arrangements(roles, expected.n_features, names.count)
    ]
    plain = _plainly_no_features(sample, free, expected)
    rest = [index for index in free if index not in plain]
    if labels := [index for index in rest if is_label_name(names.name(index))]:
        ways.append(plain | {labels[-1]: "y"})
    elif len(rest) == expected.n_features + 1 and not has_label:
        places = [index - rank for rank, index in enumerate(sorted(roles)) if roles[index] == "y"]
        before = [rest[place] for place in places if place < len(rest)]
        texts = [index for index in rest if sample.kind(index) == "text"]
        ways += [plain | {index: "y"} for index in (*before, *texts, rest[-1])]
    ways = [way for way in [*ways, plain] if len(way) == len(free) - expected.n_features]
    return [way for index, way in enumerate(ways) if way not in ways[:index]]


def _plainly_no_features(sample: Sample, free: list[int], expected: Expected) -> Way:
    """A header, or the values, may show columns that the training table did not have."""
    way, names = {}, sample.names
    for index in free:
        if not names.name(index) and sample.kind(index) == "empty":
            if names.names or not expected.schema.has_gaps:
                way[index] = "dropped"
        elif is_saved_index(sample, index) or (
            expected.is_model and expected.knows_counters and names_rows(sample, index)
        ):
            way[index] = "ids"
    return way


def _fits(sample: Sample, free: list[int], way: Way, expected: Expected) -> bool:
    codings = expected.schema.codings
    for position, index in enumerate(index for index in free if index not in way):
        if position not in codings and sample.kind(index) not in (*NUMBERS, "boolean", "empty"):
            return False
    return all(_has_labels(sample, index, expected) for index in way if way[index] == "y")


def _has_labels(sample: Sample, index: int, expected: Expected) -> bool:
    """New rows have the model's classes, or a placeholder, where the labels would be."""
    if is_label_name(sample.names.name(index)) or sample.kind(index) == "empty":
        return True
    if sample.kind(index) == "text" and not expected.schema.codings:
        return True
    if not expected.classes:
        return sample.kind(index) != "fraction"
    words, classes = sample.words(index), set(map(meaning_of, expected.classes))
    is_placeholder = len(words) > _PLACEHOLDER_ROWS and len(set(words)) == 1
    return is_placeholder or 2 * sum(meaning_of(word) in classes for word in words) > len(words)


def _advice(sample: Sample, way: Way) -> str:
    dropped = ",".join(sample.names.key(index) for index in way if way[index] != "y")
    label = [f"--label {sample.names.key(index)}" for index in way if way[index] == "y"]
    return " ".join([f"--drop {dropped}"] * bool(dropped) + label)
