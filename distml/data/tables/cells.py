"""Cells of text as words, numbers and dates, as people and spreadsheets write them."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

GAPS = (
    *("", "?", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "-nan", "NAN", "NaT"),
    *("NULL", "null", "None", "\\N"),
)
DECIMAL_ADVICE = "give --decimal , or --decimal . and the other is taken to separate thousands"

# Patterns that Python's `re` and Arrow read alike.
_SIGN, _SPACES = (
    "[-+\N{MINUS SIGN}]?",
    "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}",
)
_MONEY = "$€£¥"

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())

_DATE_FORMATS = (
    *("", "%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%b-%Y", "%d-%b-%y"),
    *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%b %d, %Y", "%B %d, %Y"),
)
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def number_pattern(marks: str = ".,") -> str:
    """Match a number under any of some decimal marks, also as accountants write them."""
    forms = []
    for mark in marks:
        other, bare_point = ".,".replace(mark, ""), "[.]?" * (mark == ".")
        forms.append(f"([0-9]+([{mark}][0-9]+|{bare_point})|[{mark}][0-9]+)([eE][-+]?[0-9]+)?")
        forms.append(f"[1-9][0-9]{{0,2}}([{other}{_SPACES}][0-9]{{3}})+([{mark}][0-9]+)?")
    return _signed("|".join(forms))


def _signed(digits: str) -> str:
    amount = f"([{_MONEY}] ?)?({digits})([{_SPACES}]?[%{_MONEY}])?"
    return rf"^({_SIGN}{amount}|\({amount}\)|{amount}-)$"


class Spelling(NamedTuple):
    """Unless the decimal mark is given, a number like 1,234 is never taken for over a thousand."""

    gaps: tuple[str, ...] = GAPS
    decimal: str = "."
    is_decimal_given: bool = False


class BadCell(ValueError):
    """A cell that cannot be read. Whoever knows its line and its column's name reports it."""

    def __init__(self, row: int, fault: str, column: int = 0) -> None:
        super().__init__(row, fault, column)
        self.row, self.fault, self.column = row, fault, column


def is_text(kind: pa.DataType) -> bool:
    return kind in _TEXT_TYPES


def words(column: pa.Array, gaps: Sequence[str]) -> pa.Array:
    """Spell the cells without the spaces round them, and make the gaps null."""
    if pa.types.is_dictionary(column.type):
        return words(column.dictionary, gaps).take(column.indices)
    text = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    return pc.if_else(pc.is_in(text, pa.array(gaps, text.type)), None, text)


def is_number(text: pa.Array, marks: str = ".,") -> pa.Array:
    return pc.match_substring_regex(text, number_pattern(marks))


def is_ambiguous(text: pa.Array) -> pa.Array:
    """Tell the cells like 1,234, which is about one or about a thousand."""
    return pc.match_substring_regex(text, _signed("[1-9][0-9]{0,2}[.,][0-9]{3}"))


def are_booleans(text: pa.Array) -> bool:
    return bool(pc.all(pc.match_substring_regex(text, "^(?i:true|false)$")).as_py())


def bare_numbers(text: pa.Array) -> pa.Array | None:
    """Return the values, if every cell is a number as programs write them."""
    try:
        if len(text) > 1000:  # a failure takes as long as the column is
            text[:16].cast(pa.float64())
        return text.cast(pa.float64())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def to_numbers(column: pa.Array, spelling: Spelling) -> pa.Array:
    """Read text as the nearest float64, or raise at the first cell that is no number or gap."""
    mark = spelling.decimal
    if mark == "." and is_text(column.type) and (numbers := bare_numbers(column)) is not None:
        return numbers
    text = words(column, spelling.gaps)
    if mark == "." and (numbers := bare_numbers(text)) is not None:
        return numbers
    if are_booleans(text):
        return text.cast(pa.bool_()).cast(pa.float64())
    other, fits = ".,".replace(mark, ""), is_number(text, mark)
    if not spelling.is_decimal_given:
        fits = pc.and_not(fits, pc.and_(is_ambiguous(text), pc.match_substring(text, other)))
    if (row := pc.index(fits, False).as_py()) >= 0:
        raise BadCell(row, _fault(text[row : row + 1], mark))
    text = pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
    digits = pc.replace_substring_regex(text, f"[{other}{_SPACES}%{_MONEY}]", "")
    digits = pc.replace_substring(pc.replace_substring(digits, ",", "."), "\N{MINUS SIGN}", "-")
    return pc.divide(digits.cast(pa.float64()), pc.if_else(pc.ends_with(text, "%"), 100.0, 1.0))


def _fault(cell: pa.Array, mark: str) -> str:
    word = cell[0].as_py()[:40]
    if is_number(cell)[0].as_py():
        return f"{word!r} does not fit the decimal mark {mark!r}; {DECIMAL_ADVICE}"
    return (
        f"{word!r} is not a finite number; mend it, give --missing if it marks a gap, or "
        "--categories or --drop for the column"
    )


def date_formats(sample: Sequence[str], given: str = "") -> list[str]:
    """Return the formats that read the most of some words, if that is nearly all of them."""
    counts = {}
    for form in dict.fromkeys([given, *_DATE_FORMATS]):
        if any(_days(word, form) is not None for word in sample[:4]):
            counts[form] = sum(_days(word, form) is not None for word in sample)
    most = max(counts.values(), default=0)
    if most < min(0.9 * len(sample), len(sample) - 1) or 2 * most <= len(sample):
        return []
    best = [form for form, count in counts.items() if count == most]
    return [given] if given in best else best


def to_days(column: pa.Array, date_format: str, gaps: Sequence[str]) -> pa.Array:
    """Return dates as days since 1970, or raise at the first cell that is no date or gap."""
    if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
        ticks = column.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        return pc.divide(ticks.cast(pa.float64(), safe=False), 86_400e6)
    text = words(column, gaps)
    if not date_format:
        with suppress(pa.ArrowInvalid):  # the quick way, for ISO 8601 without zones
            return to_days(text.cast(pa.timestamp("us")), "", ())
    coded = text.dictionary_encode()
    days = [_days(word, date_format) for word in coded.dictionary.to_pylist()]
    if None in days:
        word, form = coded.dictionary[days.index(None)].as_py(), date_format or "%Y-%m-%d"
        fault = f"{word[:40]!r} is not a date like {form}; mend it, or --drop the column"
        raise BadCell(pc.index(coded.indices, days.index(None)).as_py(), fault)
    return pa.array(np.array(days, np.float64)).take(coded.indices)


def _days(word: str, form: str) -> float | None:
    """A time of day may follow the date. Without a zone, it is taken as UTC."""
    if form and "%M" not in form:
        clock = _TIME_FORMATS[min(2, word.count(":"))]
        form += f"{clock.replace('H', 'I')} %p" if word.endswith(("AM", "PM")) else clock
    elif not form and word[4:8:3] != "--":  # Python would take 20240131 and 2024W05 too
        return None
    try:
        moment = datetime.strptime(word, form) if form else datetime.fromisoformat(word)
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)
