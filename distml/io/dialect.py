"""How a text table is written: its delimiter, where its rows start, and its decimal mark.

The sniffers of CSV libraries guess where a file is ambiguous, and skip lines without saying so.
"""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from statistics import median
from typing import NamedTuple

from distml.io.columns import Kind
from distml.io.layout import Layout
from distml.io.names import is_label_name, plain
from distml.io.numbers import DECIMAL_ADVICE, is_ambiguous, is_number, kind_of
from distml.io.streams import Lines

logger = logging.getLogger(__name__)

_DELIMITERS = "\t;|, "
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_SAMPLE_ROWS, _SAMPLE_CELLS = 500, 200_000


class Row(NamedTuple):
    """Cells without the spaces round them, and the lines that they start and end on."""

    line: int
    last_line: int
    cells: list[str]

    @property
    def n_used(self) -> int:
        """Count the cells up to the last that is not empty."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)

    def fits(self, width: int) -> bool:
        return self.n_used <= width <= len(self.cells)


class Dialect(NamedTuple):
    """`sample` holds the first rows of data. They have `width` columns, then only empty cells."""

    delimiter: str
    width: int
    header: list[str] | None
    sample: list[Row]

    def kinds(self) -> list[Kind]:
        rows = [row.cells[: self.width] for row in self.sample if row.fits(self.width)]
        return [kind_of(column) for column in zip(*rows, strict=True)] or ["whole"] * self.width


def split_rows(lines: Lines, delimiter: str) -> Iterator[Row]:
    """Parse leniently about spaces and strictly about quotes. Blank rows are left out."""
    text = _decoded(lines)
    if delimiter != " ":
        text = re.sub(rf'" +(?=[{re.escape(delimiter)}\r\n])', '"', text)
    source = io.StringIO(text, newline="")
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = lines.first
    try:
        for cells in reader:
            row = Row(line, lines.first + reader.line_num - 1, [cell.strip() for cell in cells])
            line = row.last_line + 1
            if any(row.cells):
                yield row
    except csv.Error as error:
        raise ValueError(f"line {line} has a quote that is not closed properly: {error}") from None


def _decoded(lines: Lines) -> str:
    try:
        text = lines.text.decode()
    except UnicodeDecodeError as error:
        line = lines.first + len(lines.text[: error.start + 1].splitlines()) - 1
        raise ValueError(
            f"line {line} is not UTF-8 text; give --encoding, such as cp1252 or utf-16"
        ) from None
    if "\0" in text:
        raise ValueError("it is not UTF-8 text; give --format, or --encoding such as utf-16-le")
    return text


def sniff(head: Lines, layout: Layout) -> Dialect:
    """Work out the dialect from a table's first lines."""
    delimiter = _delimiter(head, layout)
    rows = _first_rows(head, delimiter, _SAMPLE_ROWS)
    if not rows:
        raise ValueError("it has no rows")
    n_cells = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    width = max(row.n_used for row in rows if len(row.cells) == n_cells)
    n_titles = 0 if layout.skip_rows is not None else _count_titles(rows, width)
    titles, (first, *rest) = rows[:n_titles], rows[n_titles:]
    has_header = layout.header if layout.header is not None else _is_header(first, rest, layout)
    if titles and not has_header and sum(map(bool, titles[-1].cells)) > max(2, width / 2):
        raise ValueError(f"{ragged(titles[-1], width)}; mend it, or --skip-rows {titles[-1].line}")
    for title in titles:
        logger.info(
            "skipping line %d, above the table: %.60r", title.line, " ".join(title.cells).strip()
        )
    if not has_header:
        return Dialect(delimiter, width, None, [first, *rest])
    if not first.fits(width):
        raise ValueError(f"{ragged(first, width)}; is --skip-rows right?")
    if not rest:
        raise ValueError("it has a header but no rows")
    return Dialect(delimiter, width, first.cells[:width], rest)


def ragged(row: Row, width: int) -> str:
    count = row.n_used if row.n_used > width else len(row.cells)
    return f"line {row.line} has {count} cell{'s' * (count > 1)}, but the table has {width} columns"


def _first_rows(head: Lines, delimiter: str, count: int) -> list[Row]:
    rows: list[Row] = []
    for row in islice(split_rows(head, delimiter), count):
        rows.append(row)
        if len(rows) > 10 and len(rows) * len(row.cells) > _SAMPLE_CELLS * count / _SAMPLE_ROWS:
            break
    return rows


def _delimiter(head: Lines, layout: Layout) -> str:
    """The right delimiter is the one that cuts the most numbers out of a line."""
    if layout.delimiter is not None:
        given = _DELIMITER_NAMES.get(layout.delimiter, layout.delimiter)
        if len(given.encode()) != 1 or given in '"\r\n':
            raise ValueError(f"--delimiter must be one character, tab or space, not {given!r}")
        return given
    start = Lines(head.first, b"".join(head.text.splitlines(keepends=True)[:100]))

    def merit(delimiter: str) -> tuple[float, bool]:
        rows = []
        for line in start.text.splitlines()[:100]:
            try:
                rows += split_rows(Lines(1, line + b"\n"), delimiter)
            except ValueError:
                continue  # the real parse reports it, if this is the delimiter
            if len(rows) > 10 and len(line) * len(rows) > _SAMPLE_CELLS:
                break
        rows = rows[len(rows) // 2 :] or [Row(0, 0, [])]
        return median(map(_count_numbers, rows)), len(rows[-1].cells) > 1

    return max(_DELIMITERS, key=merit)


def _count_titles(rows: list[Row], width: int) -> int:
    """Count the rows above the table, and raise if one of them may be data."""
    usual = max(1, median(map(_count_numbers, rows[len(rows) // 2 :])))
    for index, row in enumerate(rows):
        is_like_data = 2 * _count_numbers(row) >= usual
        if row.fits(width) and (is_like_data or 2 * sum(map(bool, row.cells)) > width):
            return index
        if is_like_data:
            raise ValueError(f"{ragged(row, width)}; if it is no data, give --skip-rows {row.line}")
    return 0


def _is_header(first: Row, rest: list[Row], layout: Layout) -> bool:
    """A header has words where the rows below have numbers."""
    columns = list(
        zip(*(row.cells for row in rest if len(row.cells) >= first.n_used), strict=False)
    )
    pairs = [(cell, column) for cell, column in zip(first.cells, columns, strict=False) if cell]
    known = {
        plain(layout.label or ""),
        *map(plain, getattr(layout.expected, "feature_names", 0) or ()),
    }
    for cell, column in pairs:
        if (
            not is_number(cell)
            and cell not in column
            and (is_label_name(cell) or plain(cell) in known)
        ):
            return plain(cell) != "y" or not _count_numbers(first) or _ambiguous(first)
    above_numbers = [cell for cell, column in pairs if kind_of(column) in ("whole", "fraction")]
    n_numbers = sum(map(is_number, above_numbers if rest else first.cells))
    if n_numbers == 0:
        return True
    counts_up = any(
        above_numbers[:-1] == [str(n) for n in range(s, s + n_numbers - 1)] for s in (0, 1)
    )
    is_lone_word = any(_is_lone_word(cell, column) for cell, column in pairs)
    if n_numbers < len(above_numbers) or (counts_up and n_numbers > 3) or is_lone_word:
        return _ambiguous(first)
    logger.info("line %d is taken as data: the table has no header", first.line)
    return False


def _ambiguous(first: Row) -> bool:
    raise ValueError(
        f"cannot tell whether line {first.line} ({', '.join(first.cells)[:60]}) names the columns; "
        "give --header or --no-header"
    )


def _is_lone_word(cell: str, below: Sequence[str]) -> bool:
    """Tell a word that occurs once from labels that all occur again and again."""
    return not is_number(cell) and cell not in below and len(below) >= 10 * len(set(below))


def decimal_mark(dialect: Dialect, features: list[int], layout: Layout) -> str:
    """Return the mark that the features' cells use, and raise if they could mean thousands."""
    if layout.decimal is not None:
        return layout.decimal
    rows = [row for row in dialect.sample if row.fits(dialect.width)]
    cells = [(row.line, i, row.cells[i]) for row in rows for i in features]
    marked = [place for place in cells if re.search("[.,]", place[2]) and is_number(place[2])]
    votes = Counter("," if "," in cell else "." for _, _, cell in marked if not is_ambiguous(cell))
    if votes:
        return votes.most_common(1)[0][0]
    for line, index, cell in marked:
        if "," in cell or dialect.delimiter == ";":
            raise ValueError(
                f"line {line}, column {index + 1}: {cell!r} may have a decimal mark or a "
                f"thousands separator; {DECIMAL_ADVICE}"
            )
    return "."


def _count_numbers(row: Row) -> int:
    return sum(map(is_number, row.cells))
