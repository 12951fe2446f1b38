"""CSV and its relatives.

Arrow parses blocks of lines side by side. A block that it will not take, because it is untidy or
wrong, goes through Python's `csv`, which gives the same values or names the line and the column.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from distml.io.cells import Row, split_rows
from distml.io.columns import Columns, choose_columns
from distml.io.dialect import Dialect, decimal_mark, sniff
from distml.io.layout import Layout
from distml.io.names import Names
from distml.io.numbers import DECIMAL_ADVICE, to_number
from distml.io.pieces import Coded, Piece
from distml.io.streams import Lines, count_lines, map_ahead, read_lines
from distml.limits import check_shape
from distml.options import check_count

_WORDS = pa.dictionary(pa.int32(), pa.string())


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
        try:
            return self._parse_tidy(lines.text)
        except pa.ArrowInvalid:
            return self._parse_any(lines)

    def _parse_tidy(self, text: bytes) -> tuple[np.ndarray, dict[str, Any]]:
        table = pyarrow.csv.read_csv(pa.BufferReader(text), *self._arrow_options)
        if not len(table):
            raise pa.ArrowInvalid("all lines are blank")
        features = table.select(range(len(self.columns.features))).combine_chunks().to_batches()[0]
        X = np.asarray(features.to_tensor(null_to_nan=True))
        if not np.isfinite(X).all() or (b'"' in text and len(X) != count_lines(text)):
            raise pa.ArrowInvalid(
                "a cell is empty or not finite, or a quote may have swallowed lines"
            )
        vectors = {}
        for field, index in self.columns.vectors.items():
            coded = Coded.of(table[str(index)])
            words = [word.strip() for word in coded.values]
            if any(not word or word[0] == '"' or "\n" in word or "\r" in word for word in words):
                raise pa.ArrowInvalid("a word is empty or oddly quoted")
            vectors[field] = Coded(words, coded.codes)
        return X, vectors

    @cached_property
    def _arrow_options(self) -> tuple[Any, Any, Any]:
        n_cells = max(self.dialect.width, len(self.dialect.sample[0].cells))
        types = dict.fromkeys(self.columns.features, pa.float64())
        types |= dict.fromkeys(self.columns.vectors.values(), _WORDS)
        types |= dict.fromkeys(range(self.dialect.width, n_cells), pa.null())
        names = list(map(str, range(n_cells)))
        return (
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**30),
            pyarrow.csv.ParseOptions(delimiter=self.dialect.delimiter),
            pyarrow.csv.ConvertOptions(
                column_types={str(index): kind for index, kind in types.items()},
                include_columns=list(map(str, types)),
                decimal_point=self.decimal,
                null_values=[""],
            ),
        )

    def _parse_any(self, lines: Lines) -> tuple[np.ndarray, dict[str, Any]]:
        numbers, words = [], {field: list[str]() for field in self.columns.vectors}
        for row in split_rows(lines, self.dialect.delimiter):
            if not row.fits(self.dialect.width):
                raise ValueError(f"{row.misfit(self.dialect.width)}{self._advice(row)}")
            numbers.append([self._number(row, index) for index in self.columns.features])
            for field, index in self.columns.vectors.items():
                words[field].append(self._word(row, index, field))
        X = np.array(numbers, np.float64).reshape(len(numbers), len(self.columns.features))
        return X, {field: Coded.of(pa.array(v, pa.string())) for field, v in words.items()}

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
        raise ValueError(f"line {row.line}, {self.columns.names.title(index)}: {fault}")

    def _word(self, row: Row, index: int, field: str) -> str:
        cell, place = row.cells[index], f"line {row.line}, {self.columns.names.title(index)}"
        if "\n" in cell or "\r" in cell:
            raise ValueError(f"{place}: the cell goes on to line {row.last_line}; check its quotes")
        if not cell and (field == "groups" or (field == "y" and self.needs_label)):
            raise ValueError(f"{place}: the {'label' if field == 'y' else 'group'} is missing")
        return cell

    def _advice(self, row: Row) -> str:
        if row.n_used > self.dialect.width:
            return f"; a cell with {self.dialect.delimiter!r} in it needs quotes"
        return "; mend or delete it"
