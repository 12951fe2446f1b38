"""A fit's state on disk, under a fingerprint of everything that decides its result."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from distml import __version__
from distml.data.hdf5.files import new_hdf5, open_hdf5
from distml.data.hdf5.tree import read_tree, write_tree
from distml.data.paths import check_output
from distml.data.rows import Rows
from distml.data.table import Table
from distml.runtime.settings import inside_task, setting

logger = logging.getLogger("distml.progress")

Value = TypeVar("Value")


class Checkpoint:
    """Does nothing unless `distml.checkpoint-dir` is set. Only the driver writes."""

    def __init__(self, name: str, identity: Any) -> None:
        self._path = None
        if (folder := setting("checkpoint-dir")) and not inside_task():
            Path(folder).mkdir(parents=True, exist_ok=True)
            digest = fingerprint((__version__, setting("partition-rows"), identity))
            self._path = check_output(Path(folder, f"{name}-{digest}.h5"))

    def load(self) -> dict[str, Any]:
        """Return the saved state, which is empty before the first round ends."""
        if self._path is None or not self._path.exists():
            return {}
        try:
            with open_hdf5(self._path) as file:
                state = read_tree(file)
        except (LookupError, OSError, RuntimeError, ValueError) as error:
            logger.warning("starting afresh, as %s is damaged: %s", self._path, error)
            return {}
        logger.info("resuming from %s", self._path)
        return state

    def save(self, state: dict[str, Any]) -> None:
        if self._path is not None:
            with new_hdf5(self._path) as file:
                write_tree(file, state)


def remembered(name: str, identity: Any, work: Callable[[], Value]) -> Value:
    """Return the result of a long step before the rounds, which a resumed fit need not repeat."""
    checkpoint = Checkpoint(name, identity)
    if not (state := checkpoint.load()):
        checkpoint.save(state := {"value": work()})
    return state["value"]


def fingerprint(value: Any) -> str:
    """Hash rows and arrays by content, and estimators by their options."""
    match value:
        case Rows():
            return Table(value).reduce(fingerprint, combine=_chain)
        case np.ndarray() if value.dtype.kind != "O":
            content = f"{value.dtype}{value.shape}".encode() + value.tobytes()
        case np.ndarray():
            return fingerprint(value.tolist())
        case np.random.RandomState():
            return fingerprint(value.get_state())
        case BaseEstimator():
            options = value.get_params(deep=False) | {"callback": None}
            return fingerprint((type(value).__name__, options))
        case dict():
            return fingerprint(list(value.items()))
        case list() | tuple():
            content = " ".join(map(fingerprint, value)).encode()
        case _:
            content = repr(value).encode()
    return hashlib.sha256(content).hexdigest()[:32]


def _chain(left: str, right: str) -> str:
    return fingerprint(left + right)
