"""Numbers as people write them in tables."""

import math
import re
from collections.abc import Sequence

from distml.data.columns import Kind

DECIMAL_ADVICE = "give --decimal , or --decimal . and the other is taken to separate thousands"

_SIGN = r"[-+\N{MINUS SIGN}]?"
_PLAIN = re.compile(_SIGN + r"([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?(?<!,)")
_GROUPED = {
    mark: re.compile(_SIGN + rf"[1-9][0-9]{{0,2}}([{other}'\s][0-9]{{3}})+([{mark}][0-9]+)?")
    for mark, other in (".,", ",.")
}
_ANY = re.compile("|".join(form.pattern for form in (_PLAIN, *_GROUPED.values())))
_BARE_LETTERS = re.compile("[-+.0-9eE]*")
_EITHER = re.compile(_SIGN + r"[1-9][0-9]{0,2}[.,][0-9]{3}")


def is_number(cell: str) -> bool:
    """Tell whether a cell is one number, under either decimal mark."""
    return _ANY.fullmatch(cell) is not None


def is_ambiguous(cell: str) -> bool:
    """Tell whether a cell is like 1,234, which is about one or about a thousand."""
    return _EITHER.fullmatch(cell) is not None


def to_number(cell: str, mark: str, is_mark_certain: bool) -> float | None:
    """Return a cell's finite value under a decimal mark, or None."""
    other = "," if mark == "." else "."
    if other in cell or not _PLAIN.fullmatch(cell):
        if not _GROUPED[mark].fullmatch(cell) or (is_ambiguous(cell) and not is_mark_certain):
            return None
        cell = re.sub(rf"[{other}'\s]", "", cell)
    value = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    return value if math.isfinite(value) else None


def bare_numbers(cells: Sequence[str]) -> list[float] | None:
    """Return the values at once, if every cell is a finite number as programs write them."""
    try:
        values = list(map(float, cells))
    except ValueError:
        return None
    return (
        values if _BARE_LETTERS.fullmatch("".join(cells)) and math.isfinite(sum(values)) else None
    )


def mark_of(cell: str) -> str | None:
    """Return the only decimal mark under which a cell is a number, if there is just one."""
    marks = [mark for mark in ".," if to_number(cell, mark, True) is not None]
    return marks[0] if len(marks) == 1 else None


def _any_reading(cell: str) -> float | None:
    value = to_number(cell, ".", False)
    return to_number(cell, ",", False) if value is None else value


def kind_of(cells: Sequence[str]) -> Kind:
    """A column with a few words among its numbers is of numbers, so that the words are reported."""
    filled = [cell for cell in cells if cell]
    readings = bare_numbers(filled) or map(_any_reading, filled)
    values = [value for value in readings if value is not None]
    if not filled:
        return "empty"
    if 2 * len(values) < len(filled):
        return "text"
    return "whole" if all(value.is_integer() for value in values) else "fraction"
