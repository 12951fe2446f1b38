"""Progress bars, drawn from the records of the `distml.progress` logger.

A record of a fit's round has `learner`, `figures` and `is_last`. A record of work with a known
end has `learner`, `done`, `total` and `unit`. Any other record is shown as a line.
"""

import logging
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
    done, last_line = 0, time.monotonic()
    for item in items:
        yield item
        done += size(item)
        if is_due := time.monotonic() - last_line > _LOG_SECONDS:
            last_line = time.monotonic()
        extra = {"learner": name, "done": done, "total": total, "unit": "rows"}
        logger.log(
            logging.INFO if is_due else logging.DEBUG, "%s: %d rows", name, done, extra=extra
        )
    logger.debug("%s: done", name, extra={"learner": name, "done": done, "is_last": True})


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
        bar.update(facts.get("done", bar.n + 1) - bar.n)
        if facts.get("is_last"):
            self._bars.pop(name).close()

    def close(self) -> None:
        while self._bars:
            self._bars.popitem()[1].close()
        super().close()
