"""Keep a spreadsheet from running a cell's text as a formula, and get the text back."""

import re

# Apostrophes that the text already has are skipped, so that each text has its own spelling.
_FORMULA = re.compile(r"'*(\s*[=@]|[\t\r]|\s*[-+](?!\d*\.?\d*([eE][-+]?\d+)?\Z))")


def inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(cell: str) -> str:
    """Undo `inert`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
