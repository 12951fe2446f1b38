"""Keep a spreadsheet from running a cell's text as a formula, and get the text back."""

import re

# Apostrophes that the text already has are skipped, so that each text has its own spelling.
_FORMULA = re.compile(r"'*(\s*[=@]|[\t\r]|\s*[-+](?!\d*\.?\d*([eE][-+]?\d+)?\Z))")
# People also write labels in single quotes, such as '-1'. These stand for themselves.
_QUOTED = re.compile(r"'[^'].*'", re.DOTALL)


def inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not _FORMULA.match(text) or _QUOTED.fullmatch(text):
        return text
    return f"''{text}" if _QUOTED.fullmatch(f"'{text}") else f"'{text}"


def unescaped(cell: str) -> str:
    """Undo `inert`."""
    if not (cell.startswith("'") and _FORMULA.match(cell)) or _QUOTED.fullmatch(cell):
        return cell
    return cell[2:] if _QUOTED.fullmatch(cell[1:]) else cell[1:]
