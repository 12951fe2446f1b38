"""What stands above a table's data: titles, and perhaps a header."""

import logging
from collections.abc import Sequence
from itertools import pairwise
from statistics import median
from typing import Any

from distml.core.names import is_label_name, plain
from distml.data.formulas import unescaped
from distml.data.importers.text.rows import Row, is_number
from distml.data.layout import Layout
from distml.data.tables.cells import GAPS

logger = logging.getLogger(__name__)


class NoRows(ValueError):
    """A file without data, which is no fault in one part of several."""


def is_comment(row: Row) -> bool:
    """A row of data may start with the like of #12."""
    first = row.cells[0]
    return first.startswith("#") and (first[1:2] in ("", " ") or not row.n_numbers)


def split_top(rows: list[Row], width: int, layout: Layout) -> tuple[list[str] | None, list[Row]]:
    """Return the columns' names, if there are any, and the rows of data."""
    if layout.skip_rows is None or layout.header is not False:
        rows = _without_comments(rows, width, layout.header is not False)
    if layout.header is not False:
        rows = _with_row_names(rows, width)
    n_titles = 0 if layout.skip_rows is not None else _count_titles(rows, width)
    titles, (first, *rest) = rows[:n_titles], rows[n_titles:]
    has_header = _is_header(first, rest, layout) if layout.header is None else layout.header
    if titles and not has_header:
        _require_no_data(titles[-1], width)
    _report_skipped(titles)
    if not has_header:
        return None, [first, *rest]
    if not first.fits(width):
        raise ValueError(f"{first.misfit(width)}; is --skip-rows right?")
    if not rest:
        raise NoRows("it has a header but no rows")
    return list(map(unescaped, first.cells[:width])), rest


def _require_no_data(title: Row, width: int) -> None:
    if title.fits(width) and title.n_filled > 1:
        raise ValueError(
            f"line {title.line} may be a title or a row with gaps; "
            f"give --skip-rows {title.line} or --skip-rows {title.line - 1}"
        )
    if title.n_filled > max(2, width / 2):
        raise ValueError(f"{title.misfit(width)}; mend it, or give --skip-rows {title.line}")


def _report_skipped(titles: list[Row]) -> None:
    for title in titles:
        text = " ".join(filter(None, title.cells))
        logger.info("skipping line %d, above the table: %r", title.line, text[:60])


def _without_comments(rows: list[Row], width: int, may_have_header: bool) -> list[Row]:
    """Skip the lines that start with #. As `numpy.savetxt` writes it, the last is the header."""
    n_comments = next((index for index, row in enumerate(rows) if not is_comment(row)), 0)
    if not n_comments or any(is_comment(row) and row.fits(width) for row in rows[n_comments:]):
        return rows  # they are data, such as colours
    *skipped, last = rows[:n_comments]
    first, *others = last.cells
    if first == "#" and last.n_used == width + 1:
        last = Row(last.line, others)
    elif first.startswith("# "):
        last = Row(last.line, [first[1:].strip(), *others])
    is_above_header = rows[n_comments].n_numbers < rows[-1].n_numbers / 2
    is_like_data = 2 * last.n_numbers > rows[-1].n_numbers
    if last.fits(width) and may_have_header and not (is_above_header or is_like_data):
        _report_skipped(skipped)
        return [last, *rows[n_comments:]]
    _report_skipped(rows[:n_comments])
    return rows[n_comments:]


def _with_row_names(rows: list[Row], width: int) -> list[Row]:
    """R's write.table gives its first column, which names the rows, no cell in the header."""
    top, *rest = rows
    if not (rest and len(top.cells) == top.n_filled == width - 1 > 1) or top.n_numbers:
        return rows
    names = [row.cells[0] for row in rest]
    are_names = len(set(names)) == len(names) and not any(
        is_number(name) and not name.isdecimal() for name in names
    )
    is_second_header = 2 * rest[0].n_numbers < rest[-1].n_numbers
    if are_names and rest[0].fits(width) and not is_second_header:
        return [Row(top.line, ["", *top.cells]), *rest]
    return rows


def _count_titles(rows: list[Row], width: int) -> int:
    """Count the rows above the table, and raise if one of them may be data."""
    usual = max(1, median(row.n_numbers for row in rows[len(rows) // 2 :]))
    for index, row in enumerate(rows):
        is_like_data = 2 * row.n_numbers >= usual
        is_filled = 2 * row.n_filled > width or all(row.cells[1:width])
        if row.fits(width) and (is_like_data or is_filled):
            return index
        if is_like_data:
            raise ValueError(f"{row.misfit(width)}; if it is no data, give --skip-rows {row.line}")
    return 0


def _is_header(first: Row, rest: list[Row], layout: Layout) -> bool:
    """A header has words where the rows below have numbers."""
    columns = zip(*(row.cells for row in rest if len(row.cells) >= first.n_used), strict=False)
    if not first.cells[0] and first.n_filled == first.n_used - 1 and _are_row_names(rest):
        return True
    gaps = {*GAPS, *layout.gap_words}
    pairs = [pair for pair in zip(first.cells, columns, strict=False) if pair[0] not in gaps]
    if not first.n_numbers and any(_are_numbers(column, gaps) for _, column in pairs):
        return True
    above_numbers = [cell for cell, column in pairs if _are_numbers(column, gaps)]
    if not (above_numbers or (not rest and first.n_numbers)):
        return _is_header_of_words(first, pairs, layout)
    if rest and not any(map(is_number, above_numbers)):
        return True
    words = {cell: column for cell, column in pairs if not is_number(cell) and cell not in column}
    is_series = len(above_numbers) > 8 and _counts_up(above_numbers)  # such as years
    if _has_known_name(list(words), layout) or (words and is_series):
        logger.info("line %d is taken as the header, although it has numbers", first.line)
        return True
    if _numbers_columns(pairs):
        logger.info("line %d is taken as the header, as it numbers the columns", first.line)
        return True
    is_lone_word = any(len(column) >= 10 * len(set(column)) for column in words.values())
    lacks_corner = not first.cells[0] and any(rest) and all(row.cells[0] for row in rest)
    is_mixed = not all(map(is_number, above_numbers))
    if is_lone_word or lacks_corner or is_mixed or _counts_up(above_numbers):
        raise _unclear(first)
    logger.info("line %d is taken as data: the table has no header", first.line)
    return False


def _numbers_columns(pairs: list[tuple[str, Any]]) -> bool:
    """Tell pandas' 0, 1, 2, ... by a column in which every number below is spelled as a float."""
    if len(pairs) < 3 or [cell for cell, _ in pairs] != list(map(str, range(len(pairs)))):
        return False
    return any(all("." in cell and is_number(cell) for cell in column) for _, column in pairs)


def _are_row_names(rows: list[Row]) -> bool:
    """Tell a first column like those of R and pandas: distinct words, or increasing numbers."""
    names = [row.cells[0] for row in rows]
    if len(set(names)) < max(3, len(names)):
        return False
    if all(name.isdecimal() for name in names):
        return all(int(before) < int(after) for before, after in pairwise(names))
    return not _are_numbers(names, set(GAPS))


def _is_header_of_words(first: Row, pairs: list[tuple[str, Any]], layout: Layout) -> bool:
    """Where no column is of numbers, a header's words are those that do not come again."""
    codings = layout.expected.schema.codings.values() if layout.expected else ()
    known = {word for coding in codings for word in coding.categories}
    n_seen = sum(cell in column for cell, column in pairs) or len(known.intersection(first.cells))
    new = [cell for cell in first.cells if not any(cell in column for _, column in pairs)]
    if not n_seen or _has_known_name(new, layout):
        return True
    if 2 * n_seen < len(pairs):
        raise _unclear(first)
    logger.info("line %d is taken as data: the table has no header", first.line)
    return False


def _unclear(first: Row) -> ValueError:
    return ValueError(
        f"cannot tell whether line {first.line} ({', '.join(first.cells)[:60]}) names the "
        "columns; give --header or --no-header"
    )


def _are_numbers(column: Sequence[str], gaps: set[str]) -> bool:
    filled = [cell for cell in column if cell not in gaps]
    return 2 * sum(map(is_number, filled)) >= len(filled) > 0


def _has_known_name(words: list[str], layout: Layout) -> bool:
    """A lone "y" may as well be a label."""
    known = [layout.label or ""]
    if expected := layout.expected:
        known += [expected.label or "", *(expected.feature_names or ())]
    is_usual = any(is_label_name(word) and len(word) > 1 for word in words)
    return is_usual or not set(map(plain, known)).isdisjoint(map(plain, words))


def _counts_up(cells: Sequence[str]) -> bool:
    """Columns may be named by years, or numbered by pandas. The last may be the labels'."""
    if len(cells) <= 3 or not all(cell.isdecimal() for cell in cells[:-1]):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(cells[:-1])}
    is_long_enough = len(cells) > 5 or (steps == {1} and not 1 < int(cells[0]) < 1000)
    return len(steps) == 1 and min(steps) > 0 and is_long_enough
