"""Progress bars, drawn from the records of the `distml.progress` logger.

A record of a fit's round has `learner`, `figures`, `outlook` and `is_last`. One of work with a
known end has `learner`, `done`, `total` and `unit`. Any other record is shown as a line.
"""

import logging
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any, TypeVar

logger = logging.getLogger("distml.progress")

Item = TypeVar("Item")

# Between two lines of a log about work that goes in many small steps.
_LOG_SECONDS = 30

# Work that will take less than this is not worth a forecast.
LONG_SECONDS = 10


@contextmanager
def show_progress() -> Iterator[None]:
    """Draw progress bars for the work done inside, in a terminal or a notebook."""
    level, propagate = logger.level, logger.propagate
    with closing(_Bars()) as bars:
        logger.addHandler(bars)
        logger.setLevel(logging.DEBUG)
        logger.propagate = False
        try:
            yield
        finally:
            logger.removeHandler(bars)
            logger.setLevel(level)
            logger.propagate = propagate


def tracked(
    items: Iterable[Item], name: str, total: int | None, size: Callable[[Item], int]
) -> Iterator[Item]:
    """Pass on blocks of rows, and report how many rows have gone by."""
    done, started, last_line = 0, time.monotonic(), -math.inf
    for item in items:
        yield item
        done += size(item)
        seconds = time.monotonic() - started
        left = seconds * (total - done) / done if total and done else 0.0
        is_long = seconds > _LOG_SECONDS or (seconds > 1 and left > LONG_SECONDS)
        if is_due := is_long and seconds > last_line + _LOG_SECONDS:
            last_line = seconds
        outlook = f"; {time_left(left)}" if left else ""
        extra = {"learner": name, "done": done, "total": total, "unit": "rows"}
        level = logging.INFO if is_due else logging.DEBUG
        logger.log(level, "%s: %d rows%s", name, done, outlook, extra=extra)
    logger.debug("%s: done", name, extra={"learner": name, "done": done, "is_last": True})


def roughly(seconds: float) -> str:
    """Word an estimate, no more finely than it deserves."""
    if seconds < 100:
        return f"about {max(seconds, 1):.0f} s"
    minutes = seconds / 60
    return f"about {minutes:.0f} min" if minutes < 100 else f"about {minutes / 60:.1f} h"


def time_left(seconds: float) -> str:
    return f"{roughly(seconds)} left"


class _Bars(logging.Handler):
    """One bar for each name under way."""

    def __init__(self) -> None:
        super().__init__()
        self._bars: dict[str, Any] = {}

    def emit(self, record: logging.LogRecord) -> None:
        with warnings.catch_warnings():  # without ipywidgets, a notebook gets bars of text
            warnings.filterwarnings("ignore", "IProgress not found")
            from tqdm.auto import tqdm

        facts = vars(record)
        if "learner" not in facts:
            tqdm.write(record.getMessage(), file=sys.stderr)
            return
        name, is_fit = facts["learner"], "figures" in facts
        if name not in self._bars:
            unit = f" {facts.get('unit', 'rounds')}"
            self._bars[name] = tqdm(desc=name, total=facts.get("total"), unit=unit, leave=is_fit)
        bar = self._bars[name]
        bar.set_postfix(facts.get("figures"), refresh=False)
        if is_fit:  # first, as a narrow terminal cuts the end
            bar.set_postfix_str(f"{facts['outlook']}, {bar.postfix}", refresh=False)
        bar.update(facts.get("done", bar.n + 1) - bar.n)
        if facts.get("is_last"):
            self._bars.pop(name).close()

    def close(self) -> None:
        while self._bars:
            self._bars.popitem()[1].close()
        super().close()
