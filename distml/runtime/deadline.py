"""A time limit on some work, which is checked before each of its passes."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from dask.utils import parse_timedelta

_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTime(Exception):
    """The deadline has passed."""


@contextmanager
def finishing_by(deadline: float) -> Iterator[None]:
    """Stop this thread's work at its first pass after a `time.time()`, which workers share."""
    token = _deadline.set(deadline)
    try:
        check_deadline()
        yield
    finally:
        _deadline.reset(token)


def check_deadline() -> None:
    if time.time() > _deadline.get():
        raise OutOfTime


def as_seconds(name: str, value: Any) -> float:
    """Read seconds, or a time such as "10m". None is no limit."""
    try:
        seconds = math.inf if value is None else float(parse_timedelta(value))
    except (ValueError, LookupError, TypeError):
        seconds = math.nan
    if not seconds > 0:
        raise ValueError(f"{name} must be seconds, or a time such as 10m or 2h, not {value!r}")
    return seconds
