"""CSV and its relatives, in blocks of lines that are parsed side by side.

Python's `csv` reads any block, or names the line and the column at fault. Large tidy blocks take
the shortcut in `scan`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from distml.core.limits import check_shape
from distml.core.names import Names
from distml.core.options import check_count
from distml.data.columns import Columns, choose_columns
from distml.data.formulas import unescaped
from distml.data.importers.pieces import Coded, Piece
from distml.data.importers.streams import Lines, count_lines, read_lines
from distml.data.importers.text.cells import Row, split_rows
from distml.data.importers.text.dialect import Dialect, decimal_mark, sniff
from distml.data.importers.text.numbers import DECIMAL_ADVICE, bare_numbers, to_number
from distml.data.layout import Layout
from distml.runtime.streaming import map_ahead

# Python is through less than this before the compiled code is loaded.
_SMALL_BYTES = 2**17
_UNTIDY = re.compile('["\\r\\n\\0\N{REPLACEMENT CHARACTER}]')


def read_csv(path: Path, layout: Layout) -> Iterator[Piece]:
    """Yield the rows of a text table in pieces."""
    check_count("--skip-rows", n_skipped := layout.skip_rows or 0, minimum=0)
    blocks = _from_line(read_lines(path, layout.encoding), n_skipped + 1)
    head = next(blocks, Lines(1, b""))
    second = next(blocks, Lines(1, b""))  # with long lines, the first block has too few
    head = Lines(head.first, head.text + second.text)
    dialect = sniff(head, layout)
    check_shape((0, dialect.width), 8, "it")
    columns = choose_columns(Names(dialect.header, dialect.width), dialect.kinds(), layout)
    decimal = decimal_mark(dialect, columns.features, layout)
    parser = _Parser(dialect, columns, decimal, layout.decimal is not None, layout.needs_label)
    facts = columns.facts()
    body = _from_line(chain([head], blocks), dialect.sample[0].line)
    for X, vectors in map_ahead(parser.parse, body):
        yield Piece(X, **vectors, **facts)


def _from_line(blocks: Iterator[Lines], line: int) -> Iterator[Lines]:
    for block in blocks:
        if block.first >= line:
            yield block
        elif kept := block.text.splitlines(keepends=True)[line - block.first :]:
            yield Lines(line, b"".join(kept))


@dataclass(frozen=True)
class _Parser:
    dialect: Dialect
    columns: Columns
    decimal: str
    is_decimal_given: bool
    needs_label: bool

    def parse(self, lines: Lines) -> tuple[np.ndarray, dict[str, Any]]:
        """Return a block's features, and its labels, groups and names as typed."""
        is_in_numbers = self.dialect.delimiter in f"{self.decimal}+-eE0123456789"
        may_scan = len(lines.text) > _SMALL_BYTES and not is_in_numbers
        return (may_scan and self._parse_tidy(lines.text)) or self._parse_any(lines)

    def _parse_tidy(self, text: bytes) -> tuple[np.ndarray, dict[str, Any]] | None:
        from distml.data.importers.text.scan import ENDING, SKIPPED, WORD, scan

        features, vectors = self.columns.features, self.columns.vectors
        worded = sorted(set(vectors.values()))
        roles = np.full(self.dialect.width, SKIPPED)
        roles[features], roles[worded] = np.arange(len(features)), WORD
        X = np.empty((min(count_lines(text), len(text) // len(features)), len(features)))
        words, ends = np.empty(len(text), np.uint8), np.zeros(len(X) * len(worded) + 1, np.int32)
        marks = ord(self.dialect.delimiter), ord(self.decimal)
        n_rows = scan(np.frombuffer(text + ENDING, np.uint8), *marks, roles, X, words, ends)
        if n_rows < 0:
            return None
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(words)]
        cells = Coded.of(pa.Array.from_buffers(pa.binary(), n_rows * len(worded), buffers))
        values = [value.decode(errors="replace").strip() for value in cells.values]
        if any(not value or _UNTIDY.search(value) for value in values):
            return None
        every = Coded(list(map(unescaped, values)), cells.codes)
        columns = {field: worded.index(index) for field, index in vectors.items()}
        return X[:n_rows], {field: every.column(i, len(worded)) for field, i in columns.items()}

    def _parse_any(self, lines: Lines) -> tuple[np.ndarray, dict[str, Any]]:
        numbers, words = [], {field: list[str]() for field in self.columns.vectors}
        for row in split_rows(lines, self.dialect.delimiter):
            if not row.fits(self.dialect.width):
                raise ValueError(f"{row.misfit(self.dialect.width)}{self._advice(row)}")
            numbers.append(self._numbers(row))
            for field, index in self.columns.vectors.items():
                words[field].append(self._word(row, index, field))
        X = np.array(numbers, np.float64).reshape(len(numbers), len(self.columns.features))
        return X, {field: Coded.of(np.array(v, str)) for field, v in words.items()}

    def _numbers(self, row: Row) -> list[float]:
        features = self.columns.features
        values = self.decimal == "." and bare_numbers([row.cells[index] for index in features])
        return values or [self._number(row, index) for index in features]

    def _number(self, row: Row, index: int) -> float:
        cell = row.cells[index]
        if (value := to_number(cell, self.decimal, self.is_decimal_given)) is not None:
            return value
        if not cell:
            fault = "the cell is empty; fill it in, or --drop the column"
        elif any(to_number(cell, mark, True) is not None for mark in ".,"):
            fault = f"{cell!r} does not fit the decimal mark {self.decimal!r}; {DECIMAL_ADVICE}"
        else:
            fault = f"{cell[:40]!r} is not a finite number; mend it, or --drop the column"
        raise self._error(row, index, fault)

    def _word(self, row: Row, index: int, field: str) -> str:
        cell = row.cells[index]
        if "\n" in cell or "\r" in cell:
            fault = f"the cell goes on to line {row.last_line}; check its quotes"
        elif not cell and field != "ids" and (field != "y" or self.needs_label):
            fault = f"the {'label' if field == 'y' else field[:-1]} is missing"
        else:
            return unescaped(cell)
        raise self._error(row, index, fault)

    def _error(self, row: Row, index: int, fault: str) -> ValueError:
        return ValueError(f"line {row.line}, {self.columns.names.title(index)}: {fault}")

    def _advice(self, row: Row) -> str:
        if row.n_used > self.dialect.width:
            return f"; a cell with {self.dialect.delimiter!r} in it needs quotes"
        return "; mend or delete it"
