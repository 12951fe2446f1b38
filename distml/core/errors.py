"""How callers are told of trouble. Bad input is a plain ValueError or OSError."""

import inspect
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_is_muted = ContextVar("is_muted", default=False)


class ClusterError(RuntimeError):
    """The work failed because of the cluster, and not because of its input."""


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into the package, however deep that is."""
    if _is_muted.get():
        return
    frames = traceback.walk_stack(inspect.currentframe())
    packages = (frame.f_globals.get("__package__") or "" for frame, _ in frames)
    depth = next((n for n, name in enumerate(packages) if name.split(".")[0] != "distml"), 0)
    warnings.warn(message, category, stacklevel=depth + 1)


@contextmanager
def muted() -> Iterator[None]:
    """Drop this thread's warnings, as of a fit on a fold, whose row numbers are not the user's."""
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


def is_heard(record: object) -> bool:
    """A filter for a logger whose notices are `muted` too."""
    return not _is_muted.get()
