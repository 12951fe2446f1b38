"""What stands above a table's data: titles, and perhaps a header."""

import logging
from collections.abc import Sequence
from statistics import median

from distml.core.names import is_label_name, plain
from distml.data.formulas import unescaped
from distml.data.importers.text.cells import Row
from distml.data.importers.text.numbers import is_number, kind_of
from distml.data.layout import Layout

logger = logging.getLogger(__name__)


def split_top(rows: list[Row], width: int, layout: Layout) -> tuple[list[str] | None, list[Row]]:
    """Return the columns' names, if there are any, and the rows of data."""
    if layout.header is not False:
        rows = _with_row_names(rows, width)
    n_titles = 0 if layout.skip_rows is not None else _count_titles(rows, width)
    titles, (first, *rest) = rows[:n_titles], rows[n_titles:]
    has_header = _is_header(first, rest, layout) if layout.header is None else layout.header
    if titles and not has_header and (last := titles[-1]).n_filled > max(2, width / 2):
        raise ValueError(f"{last.misfit(width)}; mend it, or give --skip-rows {last.line}")
    for title in titles:
        text = " ".join(filter(None, title.cells))
        logger.info("skipping line %d, above the table: %r", title.line, text[:60])
    if not has_header:
        return None, [first, *rest]
    if not first.fits(width):
        raise ValueError(f"{first.misfit(width)}; is --skip-rows right?")
    if not rest:
        raise ValueError("it has a header but no rows")
    return list(map(unescaped, first.cells[:width])), rest


def _with_row_names(rows: list[Row], width: int) -> list[Row]:
    """R's write.table gives its first column, which names the rows, no cell in the header."""
    top, *rest = rows
    if not (rest and len(top.cells) == top.n_filled == width - 1 > 1) or top.n_numbers:
        return rows
    names = [row.cells[0] for row in rest]
    are_names = len(set(names)) == len(names) and kind_of(names) in ("whole", "text")
    if are_names and rest[0].fits(width) and 2 * rest[0].n_numbers >= top.n_filled:
        return [top._replace(cells=["", *top.cells]), *rest]
    return rows


def _count_titles(rows: list[Row], width: int) -> int:
    """Count the rows above the table, and raise if one of them may be data."""
    usual = max(1, median(row.n_numbers for row in rows[len(rows) // 2 :]))
    for index, row in enumerate(rows):
        is_like_data = 2 * row.n_numbers >= usual
        if row.fits(width) and (is_like_data or 2 * row.n_filled > width):
            return index
        if is_like_data:
            raise ValueError(f"{row.misfit(width)}; if it is no data, give --skip-rows {row.line}")
    return 0


def _is_header(first: Row, rest: list[Row], layout: Layout) -> bool:
    """A header has words where the rows below have numbers."""
    columns = zip(*(row.cells for row in rest if len(row.cells) >= first.n_used), strict=False)
    pairs = [(cell, column) for cell, column in zip(first.cells, columns, strict=False) if cell]
    above_numbers = [cell for cell, column in pairs if kind_of(column) in ("whole", "fraction")]
    if not any(map(is_number, above_numbers if rest else first.cells)):
        return True
    words = {cell: column for cell, column in pairs if not is_number(cell) and cell not in column}
    if _has_known_name(list(words), layout):
        logger.info("line %d is taken as the header, although it has numbers", first.line)
        return True
    is_lone_word = any(len(column) >= 10 * len(set(column)) for column in words.values())
    if is_lone_word or not all(map(is_number, above_numbers)) or _counts_up(above_numbers):
        raise ValueError(
            f"cannot tell whether line {first.line} ({', '.join(first.cells)[:60]}) names the "
            "columns; give --header or --no-header"
        )
    logger.info("line %d is taken as data: the table has no header", first.line)
    return False


def _has_known_name(words: list[str], layout: Layout) -> bool:
    """A lone "y" may as well be a label."""
    known = [layout.label or ""]
    if expected := layout.expected:
        known += [expected.label or "", *(expected.feature_names or ())]
    is_usual = any(is_label_name(word) and len(word) > 1 for word in words)
    return is_usual or not set(map(plain, known)).isdisjoint(map(plain, words))


def _counts_up(cells: Sequence[str]) -> bool:
    """pandas numbers the columns that have no names. The last may be the labels'."""
    numbers = [str(number) for number in range(len(cells))]
    return len(cells) > 3 and cells[:-1] in (numbers[:-1], numbers[1:])
