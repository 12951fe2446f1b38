"""Lines of text as rows of cells, by Python's `csv`."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from distml.data.importers.streams import Lines
from distml.data.tables.cells import number_pattern

_NUMBER = re.compile(number_pattern())


def is_number(cell: str) -> bool:
    """Tell whether a cell is one number, under either decimal mark."""
    return _NUMBER.fullmatch(cell) is not None


@dataclass
class Row:
    """Cells without the spaces round them, and the line that they start on."""

    line: int
    cells: list[str]

    @property
    def n_used(self) -> int:
        """Count the cells up to the last that is not empty."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)

    @property
    def n_filled(self) -> int:
        return sum(map(bool, self.cells))

    @cached_property
    def n_numbers(self) -> int:
        return sum(map(bool, map(_NUMBER.fullmatch, self.cells)))

    def fits(self, width: int) -> bool:
        return width <= len(self.cells) and not any(self.cells[width:])

    def misfit(self, width: int) -> str:
        count = self.n_used if self.n_used > width else len(self.cells)
        cells = "1 cell" if count == 1 else f"{count} cells"
        return f"line {self.line} has {cells}, but the table has {width} columns"


def split_rows(lines: Lines, delimiter: str) -> Iterator[Row]:
    """Parse leniently about spaces and strictly about quotes. Blank rows are left out."""
    text = _decoded(lines)
    if delimiter == " ":
        text = text.replace("\t", " ")
    elif '" ' in text:  # `csv` takes no space after a closing quote
        edge = rf"{re.escape(delimiter)}\r\n"
        text = re.sub(rf'((?<![^{edge}]) *"(?:[^"]|"")*+")(?: +(?=[{edge}]))?', r"\1", text)
    source = io.StringIO(text, newline="")
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = lines.first
    try:
        for cells in reader:
            row, line = Row(line, list(map(str.strip, cells))), lines.first + reader.line_num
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
            f"line {line} is not UTF-8 text; give --encoding, such as cp1252"
        ) from None
    if "\0" in text:
        raise ValueError("it is not UTF-8 text; give --format, or --encoding such as utf-16-le")
    return text
