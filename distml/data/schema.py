"""What a table holds beyond real numbers, and how that is kept in a matrix of floats."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

# A column with more values is free text. The rest of its values all get the code `UNLISTED`.
MAX_CATEGORIES = 10_000
UNLISTED = -1


class Coding(NamedTuple):
    """How the floats of one column are to be understood.

    A "category" is an index into `categories`. A "date" is the days since 1970, read from text by
    `date_format`, or as ISO 8601 if that is empty. An "unused" column is not read, and is all NaN.
    """

    kind: Literal["category", "date", "unused"]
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
    id_name : str, optional
        The column that the rows' ids came from.
    """

    codings: Mapping[int, Coding] = field(default_factory=dict)
    has_gaps: bool = False
    roles: Mapping[int, str] = field(default_factory=dict)
    id_name: str | None = None

    def take(self, features: Sequence[int] | None) -> "Schema":
        """Describe some of the features, in the order given, or all of them."""
        if features is None:
            return self
        codings = {
            new: self.codings[old] for new, old in enumerate(features) if old in self.codings
        }
        return replace(self, codings=codings, roles={})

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
        return cls(codings, fields["has_gaps"], roles, fields["id_name"])
