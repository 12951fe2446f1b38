"""What a table holds beyond real numbers, and how that is kept in a matrix of floats."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

# A column with more values is free text, and unused. If a model uses it, the rest are `UNLISTED`.
MAX_CATEGORIES = 10_000
UNLISTED = -1


class Coding(NamedTuple):
    """How the floats of one column are to be understood.

    A "category" is an index into `categories`. A "date" is the days since 1970, read from text by
    `date_format`, or as ISO 8601 if that is empty. An "empty" column has only gaps, and the floats
    of an "unused" one mean nothing.
    """

    kind: Literal["category", "date", "empty", "unused"]
    categories: tuple[str, ...] = ()
    date_format: str = ""


@dataclass(frozen=True)
class Schema:
    """What a table says of its columns.

    Attributes
    ----------
    codings : mapping of int to Coding
        For each feature that is not a plain number, by its index.
    has_gaps : bool
        Whether values may be missing. They are NaN.
    roles : mapping of int to str
        For each column of the file that is no feature, by its index there: "y", "ids", "groups",
        "sequences" or "dropped". Later files without a header are matched by these.
    sources : mapping of str to str
        The name of the column that each of "ids", "groups" and "sequences" came from, and of
        AnnData's "matrix".
    missing : tuple of str
        The words that were named as marks of a gap.
    """

    codings: Mapping[int, Coding] = field(default_factory=dict)
    has_gaps: bool = False
    roles: Mapping[int, str] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)
    missing: tuple[str, ...] = ()

    def take(self, features: Sequence[int] | None) -> "Schema":
        """Describe some of the features, in the order given, or all of them."""
        if features is None:
            return self
        codings = {
            new: self.codings[old] for new, old in enumerate(features) if old in self.codings
        }
        return replace(self, codings=codings, roles={})

    def extends(self, earlier: "Schema") -> bool:
        """Tell whether the floats that an earlier schema describes mean the same under this one."""

        def keeps(old: Coding | None, new: Coding | None) -> bool:
            if old == Coding("empty") or new == Coding("unused") or not (old or new):
                return True
            if not (old and new):
                return False
            return old.kind == new.kind and old.categories == new.categories[: len(old.categories)]

        indices = {*self.codings, *earlier.codings}
        return all(keeps(earlier.codings.get(i), self.codings.get(i)) for i in indices)

    def to_json(self) -> str:
        codings = {index: coding._asdict() for index, coding in self.codings.items()}
        return json.dumps(vars(self) | {"codings": codings})

    @classmethod
    def from_json(cls, text: str) -> "Schema":
        fields = json.loads(text)
        codings = {
            int(index): Coding(coding["kind"], tuple(coding["categories"]), coding["date_format"])
            for index, coding in fields["codings"].items()
        }
        roles = {int(index): role for index, role in fields["roles"].items()}
        return cls(codings, fields["has_gaps"], roles, fields["sources"], tuple(fields["missing"]))


def joined_schema(earlier: Schema | None, later: Schema | None) -> Schema | None:
    """Describe the rows of two files together, or raise if their codes mean different things."""
    if earlier is later:
        return later
    first, second = earlier or Schema(), later or Schema()
    if not second.extends(first):
        raise ValueError(
            "the files number their categories differently; import their tables in one command"
        )
    return replace(first, codings=second.codings, has_gaps=first.has_gaps or second.has_gaps)
