"""How a text table is written: its delimiter, where its rows start, and its decimal mark.

The sniffers of CSV libraries guess where a file is ambiguous, and skip lines without saying so.
"""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from itertools import islice
from statistics import median
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from distml.data.importers.streams import Lines, top_of
from distml.data.importers.text.header import NoRows, is_comment, split_top
from distml.data.importers.text.rows import Row, split_rows
from distml.data.layout import Layout
from distml.data.tables import cells

_DELIMITERS = "\t;|, "
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_FEWEST_ROWS, _SAMPLE_ROWS, _SAMPLE_CELLS = 12, 500, 10_000
_SAMPLE_BYTES, _LONG_LINE_BYTES = 2**18, 2**12


class Dialect(NamedTuple):
    """`sample` holds the first rows of data. They have `width` columns, then only empty cells."""

    delimiter: str
    width: int
    header: list[str] | None
    sample: list[Row]


def sniff(head: Lines, layout: Layout) -> Dialect:
    """Work out the dialect from a table's first lines."""
    head = top_of(head, 3 * _FEWEST_ROWS, _SAMPLE_BYTES)
    delimiter = _delimiter(head, layout)
    rows = _first_rows(head, delimiter)
    if not rows:
        raise NoRows("it has no rows")
    body = [row for row in rows if not is_comment(row)] or rows
    n_cells = Counter(len(row.cells) for row in reversed(body)).most_common(1)[0][0]
    width = max(row.n_used for row in rows if len(row.cells) == n_cells)
    if layout.expected and delimiter != " ":  # the last columns may be all gaps in these few rows
        width = max(width, min(n_cells, layout.expected.n_features))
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
        later = lines[len(lines) // 2 :][:_FEWEST_ROWS]
        count = 3 if later and len(later[0]) > _LONG_LINE_BYTES else None
        return max(_DELIMITERS, key=partial(_merit, later[:count]))
    given = _DELIMITER_NAMES.get(layout.delimiter, layout.delimiter)
    if len(given.encode()) != 1 or given in '"\r\n':
        raise ValueError(f"--delimiter must be one character, tab or space, not {given!r}")
    return given


def _merit(lines: list[bytes], delimiter: str) -> float:
    """The right delimiter cuts the most numbers out of a line, and as many cells out of each."""
    rows: list[Row] = []
    for line in lines:
        with suppress(ValueError):  # the real parse reports it, if this is the delimiter
            rows += split_rows(Lines(1, line + b"\n"), delimiter)
    if not rows:
        return -1
    n_cells, n_alike = Counter(len(row.cells) for row in rows).most_common(1)[0]
    return (median(row.n_numbers for row in rows) + (n_cells > 1) / 2) * (n_alike / len(rows)) ** 2


def decimal_mark(dialect: Dialect, columns: Collection[int]) -> str:
    """Return the mark that some columns of numbers use, and raise if they could mean thousands."""
    rows = [row for row in dialect.sample if row.fits(dialect.width)]
    found = [(row.line, index, row.cells[index]) for row in rows for index in sorted(columns)]
    if dialect.delimiter != ";" and not any("," in cell for _, _, cell in found):
        return "."
    text = pa.array([cell for _, _, cell in found], pa.string())
    with_point, with_comma = (cells.is_number(text, mark) for mark in ".,")
    points, commas = pc.and_not(with_point, with_comma), pc.and_not(with_comma, with_point)
    if points.true_count or commas.true_count:
        return "." if points.true_count >= commas.true_count else ","
    for (line, index, cell), is_ambiguous in zip(found, cells.is_ambiguous(text), strict=True):
        if is_ambiguous.as_py() and ("," in cell or dialect.delimiter == ";"):
            raise ValueError(
                f"line {line}, column {index + 1}: {cell!r} may have a decimal mark or a "
                f"thousands separator; {cells.DECIMAL_ADVICE}"
            )
    return "."
