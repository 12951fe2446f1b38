"""How a text table is written: its delimiter, where its rows start, and its decimal mark.

The sniffers of CSV libraries guess where a file is ambiguous, and skip lines without saying so.
"""

from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import islice
from statistics import median
from typing import NamedTuple

from distml.data.columns import Kind
from distml.data.importers.streams import Lines, top_of
from distml.data.importers.text.cells import Row, split_rows
from distml.data.importers.text.header import split_top
from distml.data.importers.text.numbers import (
    DECIMAL_ADVICE,
    bare_numbers,
    is_ambiguous,
    kind_of,
    mark_of,
)
from distml.data.layout import Layout

_DELIMITERS = "\t;|, "
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_FEWEST_ROWS, _SAMPLE_ROWS, _SAMPLE_CELLS = 12, 500, 10_000
_SAMPLE_BYTES = 2**18


class Dialect(NamedTuple):
    """`sample` holds the first rows of data. They have `width` columns, then only empty cells."""

    delimiter: str
    width: int
    header: list[str] | None
    sample: list[Row]

    def kinds(self) -> list[Kind]:
        rows = [row.cells[: self.width] for row in self.sample if row.fits(self.width)]
        return [kind_of(column) for column in zip(*rows, strict=True)] or ["whole"] * self.width


def sniff(head: Lines, layout: Layout) -> Dialect:
    """Work out the dialect from a table's first lines."""
    head = top_of(head, 3 * _FEWEST_ROWS, _SAMPLE_BYTES)
    delimiter = _delimiter(head, layout)
    rows = _first_rows(head, delimiter)
    if not rows:
        raise ValueError("it has no rows")
    n_cells = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    width = max(row.n_used for row in rows if len(row.cells) == n_cells)
    return Dialect(delimiter, width, *split_top(rows, width, layout))


def _first_rows(head: Lines, delimiter: str) -> list[Row]:
    rows: list[Row] = []
    for row in islice(split_rows(head, delimiter), _SAMPLE_ROWS):
        rows.append(row)
        if len(rows) > _FEWEST_ROWS and len(rows) * len(row.cells) > _SAMPLE_CELLS:
            break
    return rows


def _delimiter(head: Lines, layout: Layout) -> str:
    if layout.delimiter is None:
        lines = [line for line in head.text.splitlines()[:_SAMPLE_ROWS] if line.strip()]
        # Titles are at the top, so the later lines tell more.
        return max(_DELIMITERS, key=partial(_merit, lines[len(lines) // 2 :][:_FEWEST_ROWS]))
    given = _DELIMITER_NAMES.get(layout.delimiter, layout.delimiter)
    if len(given.encode()) != 1 or given in '"\r\n':
        raise ValueError(f"--delimiter must be one character, tab or space, not {given!r}")
    return given


def _merit(lines: list[bytes], delimiter: str) -> tuple[float, bool]:
    """The right delimiter is the one that cuts the most numbers out of a line."""
    rows: list[Row] = []
    for line in lines:
        with suppress(ValueError):  # the real parse reports it, if this is the delimiter
            rows += split_rows(Lines(1, line + b"\n"), delimiter)
    if not rows:
        return -1, False
    return median(row.n_numbers for row in rows), any(len(row.cells) > 1 for row in rows)


def decimal_mark(dialect: Dialect, features: list[int], layout: Layout) -> str:
    """Return the mark that the features' cells use, and raise if they could mean thousands."""
    if layout.decimal is not None:
        return layout.decimal
    rows = [row for row in dialect.sample if row.fits(dialect.width)]
    if dialect.delimiter != ";" and bare_numbers([r.cells[i] for r in rows for i in features]):
        return "."
    cells = [(row.line, index, row.cells[index]) for row in rows for index in features]
    if votes := Counter(filter(None, (mark_of(cell) for _, _, cell in cells))):
        return votes.most_common(1)[0][0]
    for line, index, cell in cells:
        if is_ambiguous(cell) and ("," in cell or dialect.delimiter == ";"):
            raise ValueError(
                f"line {line}, column {index + 1}: {cell!r} may have a decimal mark or a "
                f"thousands separator; {DECIMAL_ADVICE}"
            )
    return "."
