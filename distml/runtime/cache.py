"""Results that are computed once and used often: in memory if they fit, else in scratch files."""

import pickle
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from dask.sizeof import sizeof

from distml.core.errors import ClusterError
from distml.runtime.compute import finish, persist
from distml.runtime.graph import Call, Part, aligned
from distml.runtime.settings import active_client, fits, setting, whereabouts, workers_threads


def keep(parts: Sequence[Part], *, replicated: bool = False) -> list[Part]:
    """Evaluate parts now, and return parts that give the same values cheaply.

    `replicated` says that each worker may come to hold all of them, not just its share.
    """
    return [Call(next, part) for part in keep_pieces([[part] for part in parts], replicated)]


def keep_pieces(parts: Sequence[Part], replicated: bool = False) -> list[Part]:
    """As `keep`, for parts that yield any number of pieces. Each result is an iterator.

    Pieces past a task's share of the budget go to disk as they come, so memory stays bounded
    and no piece is dropped. The files are removed with the last of the returned parts.
    """
    client = active_client()
    n_holders = max(1, len(workers_threads(client))) if client and not replicated else 1
    scratch = _Scratch()
    kept = persist([Call(_store, part, max(1, len(parts) / n_holders), scratch) for part in parts])
    finish(kept)
    return [Call(_restore, part, scratch) for part in kept]


class _Scratch:
    """A private folder that lasts as long as the driver's object does."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="distml-", dir=setting("scratch-dir"))
        self._folder = Path(folder).absolute()
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def path(self, name: str) -> Path:
        if not self._folder.is_dir():
            raise ClusterError(
                f"{whereabouts()} cannot see the scratch folder {self._folder}; "
                "set distml.scratch-dir to a folder that all workers share"
            )
        return self._folder / name


class _Spilled(NamedTuple):
    name: str


def _store(pieces: Iterable[Any], tasks_per_process: float, scratch: _Scratch) -> tuple[Any, ...]:
    stored, n_bytes = [], 0
    for piece in pieces:
        n_bytes += sizeof(piece)
        if fits(n_bytes * tasks_per_process):
            stored.append(piece)
        else:
            stored.append(_Spilled(uuid4().hex))
            with scratch.path(stored[-1].name).open("wb") as file:
                pickle.dump(piece, file, protocol=5)
    return tuple(stored)


def _restore(stored: tuple[Any, ...], scratch: _Scratch) -> Iterator[Any]:
    for piece in stored:
        if isinstance(piece, _Spilled):
            with scratch.path(piece.name).open("rb") as file:
                piece = pickle.load(file)
        yield aligned(piece)
