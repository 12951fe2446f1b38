"""How callers are told of trouble. Bad input is a plain ValueError or OSError."""

import inspect
import traceback
import warnings


class ClusterError(RuntimeError):
    """The cluster, not the input, is why the work could not be done."""


def warn_caller(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called into the package, however deep that is."""
    frames = traceback.walk_stack(inspect.currentframe())
    packages = (frame.f_globals.get("__package__") or "" for frame, _ in frames)
    depth = next((n for n, name in enumerate(packages) if name.split(".")[0] != "distml"), 0)
    warnings.warn(message, category, stacklevel=depth + 1)
