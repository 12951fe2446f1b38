"""What a command says: results on standard output, everything else on standard error."""

import io
import json
import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from typing import Any, NamedTuple

from distml.core.progress import show_progress

logger = logging.getLogger("distml")


class Result(NamedTuple):
    """A command's outcome, for programs and for people."""

    facts: dict[str, Any]
    lines: list[str]


@contextmanager
def checked_stdout() -> Iterator[None]:
    """Write standard output in UTF-8, whatever the locale, and raise unless all of it is written.

    Python's own drops the rest of a short write under PYTHONUNBUFFERED.
    """
    if (own := sys.__stdout__) is None or sys.stdout is not own:  # a caller is capturing it
        yield
        return
    own.flush()
    buffered = io.BufferedWriter(_StandardOutput(own.fileno(), "w", closefd=False))
    text = io.TextIOWrapper(buffered, "utf-8", "surrogateescape", line_buffering=True)
    with text, redirect_stdout(text):
        yield


class _StandardOutput(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            raise type(error)(f"cannot write to standard output: {error.strerror}") from error


def show_result(result: Result | None, *, as_json: bool) -> None:
    if result is not None:
        for line in [json.dumps(result.facts)] if as_json else map(printable, result.lines):
            print(line, flush=True)


def complain(cause: object) -> None:
    """Say in one line why the command stopped."""
    print(f"distml: error: {printable(' '.join(str(cause).splitlines()))}", file=sys.stderr)


def printable(text: str) -> str:
    """Spell out control characters, so that text from a file cannot steer the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def aligned(rows: list[list[Any]]) -> list[str]:
    """Lay out a table, with its first column to the left and the others to the right."""
    cells = [[str(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in cells]


@contextmanager
def logging_to_stderr(*, quiet: bool) -> Iterator[None]:
    """Show the library's notices and warnings, with progress as bars on a terminal."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    handler.addFilter(partial(_is_news, set()))
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, handler)
        logger.setLevel(logging.WARNING if quiet else logging.INFO)
        logger.addHandler(handler)
        stack.enter_context(warnings.catch_warnings())
        warnings.showwarning = lambda message, *_: logger.warning("%s", message)
        if sys.stderr.isatty() and not quiet:
            stack.enter_context(show_progress())
        yield


def _is_news(said: set[str], record: logging.LogRecord) -> bool:
    """Give a notice once, however many files or folds it holds for."""
    is_repeat = record.getMessage() in said
    if record.name != "distml.progress":
        said.add(record.getMessage())
    return not is_repeat


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        text = printable(record.getMessage())
        if record.name == "distml.progress":
            return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {text}"
        return f"distml: {'warning: ' if record.levelno >= logging.WARNING else ''}{text}"
