"""CSV and its relatives, in blocks of lines that Arrow parses side by side.

Python's `csv` takes over where a block is untidy, and finds the line of any fault.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from distml.core.limits import check_shape
from distml.core.options import check_count
from distml.data.importers.parts import Keys, parts_of, with_keys
from distml.data.importers.pieces import Piece, following
from distml.data.importers.streams import Lines, count_letter, count_lines, read_lines
from distml.data.importers.text.dialect import Dialect, decimal_mark, sniff
from distml.data.importers.text.header import NoRows
from distml.data.importers.text.rows import split_rows
from distml.data.importers.typed import TableReader
from distml.data.layout import Layout
from distml.data.paths import blamed_on
from distml.data.tables.cells import Spelling
from distml.runtime.streaming import map_ahead

logger = logging.getLogger(__name__)

# Each column of each block costs some time, so a wide table's blocks grow.
_FEWEST_LINES, _LARGEST_BLOCK = 256, 2**25


def read_csv(paths: list[Path], layout: Layout) -> Iterator[Piece]:
    """Yield the rows of some text tables, or folders of them, in pieces."""
    check_count("--skip-rows", layout.skip_rows or 0, minimum=0)
    parts, piece = list(parts_of(paths)), None
    for path, keys in parts:
        with blamed_on(path):
            try:
                for piece in _read_file(path, keys, layout):
                    yield piece
            except NoRows:
                if len(parts) == 1:
                    raise
                logger.info("%s has no rows", path.name)
        layout = layout if piece is None else following(piece, layout)


def _read_file(path: Path, keys: Keys, layout: Layout) -> Iterator[Piece]:
    blocks = _widened(_from_line(read_lines(path, layout.encoding), (layout.skip_rows or 0) + 1))
    dialect = sniff(head := next(blocks, Lines(1, b"")), layout)
    check_shape((0, dialect.width), 8, "it")
    head = next(_from_line(iter([head]), dialect.sample[0].line))
    first = with_keys(_parse(head, dialect), keys)
    reader = TableReader(first, layout, is_typed_in=True)
    own = reader.converter.number_columns() & set(range(dialect.width))
    numbers = [index for index in own if reader.sample.kind(index) != "boolean"]
    mark = layout.decimal or decimal_mark(dialect, numbers)
    spelling = Spelling(reader.converter.spelling.gaps, mark, layout.decimal is not None)
    reader.converter.spelling = spelling

    def parsed(lines: Lines) -> tuple[Lines, pa.RecordBatch]:
        return lines, with_keys(_parse(lines, dialect, numbers, spelling), keys)

    for lines, batch in chain([(head, first)], map_ahead(parsed, blocks)):
        if len(batch):
            yield reader.piece(batch, partial(_line_of, lines, dialect.delimiter))


def _from_line(blocks: Iterator[Lines], line: int) -> Iterator[Lines]:
    for block in blocks:
        if block.first >= line:
            yield block
        elif kept := block.text.splitlines(keepends=True)[line - block.first :]:
            yield Lines(line, b"".join(kept))


def _widened(blocks: Iterator[Lines]) -> Iterator[Lines]:
    held: list[Lines] = []
    for block in blocks:
        is_large = sum(len(lines.text) for lines in held) >= _LARGEST_BLOCK
        if held and (is_large or block.first - held[0].first >= _FEWEST_LINES):
            yield Lines(held[0].first, b"".join(lines.text for lines in held))
            held = []
        held.append(block)
    if held:
        yield Lines(held[0].first, b"".join(lines.text for lines in held))


def _line_of(lines: Lines, delimiter: str, row: int) -> str:
    return f"line {next(islice(split_rows(lines, delimiter), row, None)).line}"


def _parse(
    lines: Lines, dialect: Dialect, numbers: Sequence[int] = (), spelling: Spelling | None = None
) -> pa.RecordBatch:
    """Return a block's columns as text, or as floats for those of `numbers` if that is easy."""
    columns = None
    for floats in [numbers, ()] if numbers else [()]:
        with suppress(pa.ArrowInvalid):
            columns = _by_arrow(lines.text, dialect, floats, spelling or Spelling())
            break
    return pa.record_batch(
        columns or _by_python(lines, dialect), dialect.header or [""] * dialect.width
    )


def _by_arrow(
    text: bytes, dialect: Dialect, floats: Sequence[int], spelling: Spelling
) -> list[pa.Array] | None:
    """Return None where Arrow might read more leniently than `split_rows`, or otherwise."""
    has_quotes = b'"' in text
    if has_quotes and _has_untidy_quotes(text, dialect.delimiter):
        return None
    n_cells = max(dialect.width, len(dialect.sample[-1].cells))
    if dialect.delimiter == " ":
        text, n_cells = (
            b"\n".join(b" ".join(line.split()) for line in text.splitlines()),
            dialect.width,
        )
    types = [pa.string()] * dialect.width + [pa.null()] * (n_cells - dialect.width)
    for index in floats:
        types[index] = pa.float64()
    names = list(map(str, range(n_cells)))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
        pyarrow.csv.ParseOptions(delimiter=dialect.delimiter),
        pyarrow.csv.ConvertOptions(
            column_types=dict(zip(names, types, strict=True)),
            null_values=[space + gap for space in ("", " ") for gap in spelling.gaps],
            decimal_point=spelling.decimal,
        ),
    )
    if not len(table) or (has_quotes and len(table) != count_lines(text)):
        return None
    columns = table.combine_chunks().to_batches()[0].columns[: dialect.width]
    return None if _may_have_blank_row(columns) else columns


def _has_untidy_quotes(text: bytes, delimiter: str) -> bool:
    """Arrow takes a quote after a space as a letter, and closes an open one at the end."""
    if delimiter == " " or count_letter(text, b'"') % 2:
        return True
    after_space = rf'[{re.escape(delimiter)}\r\n] +"'.encode()
    may_have = b" " in text and b' "' in text  # one letter is many times quicker to look for
    return may_have and re.search(after_space, b"\n" + text) is not None


def _may_have_blank_row(columns: list[pa.Array]) -> bool:
    if any(column.type == pa.float64() and not column.null_count for column in columns):
        return False
    is_blank = None
    for column in columns:
        is_text = column.type == pa.string()
        own = pc.match_substring_regex(column, r"^\s*$") if is_text else column.is_null()
        is_blank = own if is_blank is None else pc.and_(is_blank, own)
        if not is_blank.true_count:
            return False
    return True


def _by_python(lines: Lines, dialect: Dialect) -> list[pa.Array]:
    rows = list(split_rows(lines, dialect.delimiter))
    for row in rows:
        if not row.fits(dialect.width):
            is_long = row.n_used > dialect.width
            quotes = f"a cell with {dialect.delimiter!r} in it needs quotes"
            raise ValueError(
                f"{row.misfit(dialect.width)}; {quotes if is_long else 'mend or delete it'}"
            )
    return [pa.array([row.cells[i] for row in rows], pa.string()) for i in range(dialect.width)]
