"""Label files: which phone is spoken when."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

PhoneMap = Mapping[str, str | None]

_COLOUR = re.compile(r"-?\d{1,3}")
_LONGEST_SECONDS = 1e9


class Segment(NamedTuple):
    """A phone that lasts from sample `start` up to, but not including, sample `end`."""

    start: int
    end: int
    phone: str | None


class _Line(NamedTuple):
    path: Path
    number: int
    fields: list[str]

    def error(self, problem: str) -> ValueError:
        return ValueError(f"{self.path}, line {self.number}: {problem}")

    def malformed(self, expected: str) -> ValueError:
        return self.error(f"expected {expected}, but found {' '.join(self.fields)[:60]!r}")


def read_segments(path: Path, rate: int, phone_map: PhoneMap | None = None) -> list[Segment]:
    """Read a `.phn` or Festival `.lab` file. With `phone_map`, rename phones and allow no other."""
    lines = _read_lines(path)
    is_festival = path.suffix.lower() == ".lab"
    parsed = _parse_festival(path, lines, rate) if is_festival else _parse_phn(lines)
    segments: list[Segment] = []
    for line, start, end, phone in parsed:
        if not (segments[-1].end if segments else 0) <= start <= end:
            raise line.error(f"time runs backwards at {' '.join(line.fields)!r}")
        if phone_map is not None and phone.lower() not in phone_map:
            raise line.error(f"unknown phone {phone!r}")
        segments.append(Segment(start, end, phone_map[phone.lower()] if phone_map else phone))
    if not segments:
        raise ValueError(f"{path} holds no labels")
    return segments


def phones_at(segments: list[Segment], samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the samples that fall within a phone, and those phones."""
    starts, ends, phones = zip(*segments, strict=True)
    names = np.array([phone or "" for phone in phones])
    latest = np.searchsorted(starts, samples, side="right") - 1
    inside = (latest >= 0) & (samples < np.array(ends)[latest]) & (names[latest] != "")
    return np.flatnonzero(inside), names[latest[inside]]


def _read_lines(path: Path) -> list[_Line]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text: {error}") from None
    numbered = enumerate(text.split("\n"), start=1)
    return [_Line(path, number, line.split()) for number, line in numbered if line.strip()]


def _parse_phn(lines: list[_Line]) -> Iterator[tuple[_Line, int, int, str]]:
    for line in lines:
        match line.fields:
            case [start, end, phone] if start.isdecimal() and end.isdecimal():
                yield line, int(start), int(end), phone
            case _:
                raise line.malformed("a start sample, an end sample and a phone")


def _parse_festival(
    path: Path, lines: list[_Line], rate: int
) -> Iterator[tuple[_Line, int, int, str]]:
    marks = [index for index, line in enumerate(lines) if line.fields == ["#"]]
    if not marks:
        raise ValueError(f"{path} is not a Festival label file: no '#' line ends its header")
    start = 0
    for line in lines[marks[0] + 1 :]:
        # Festival writes further features of a segment after a semicolon.
        match line.fields[: line.fields.index(";")] if ";" in line.fields else line.fields:
            case [seconds, colour, phone] if _is_time(seconds) and _COLOUR.fullmatch(colour):
                end = round(float(seconds) * rate)
                yield line, start, end, phone
                start = end
            case _:
                raise line.malformed("an end time in seconds, a colour number and a phone")


def _is_time(text: str) -> bool:
    try:
        return abs(float(text)) < _LONGEST_SECONDS
    except ValueError:
        return False
