"""Folders for temporary data. What a dead process left is removed when the next one is made."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from distml.core.errors import ClusterError
from distml.core.leftovers import new_folder
from distml.runtime.janitor import Janitor, janitor_of
from distml.runtime.settings import setting, whereabouts


def scratch_dir(default: Path | None = None) -> Path:
    """Return the folder `distml.scratch-dir`, which is made if it is missing."""
    folder = Path(str(setting("scratch-dir") or default or tempfile.gettempdir()))
    folder = folder.expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(f"cannot make the scratch folder {folder}: {error.strerror}") from error
    return folder


class Scratch:
    """A private folder that lasts as long as this object, or until the end of a `with` block.

    A copy in a worker or in a forked child reaches the folder, and never removes it.
    """

    def __init__(self, parent: Path | None = None) -> None:
        self.folder = new_folder(parent or scratch_dir())
        self._pid = os.getpid()
        weakref.finalize(self, _remove, self.folder, self._pid)

    def path(self, name: str) -> Path:
        """Return the path of a file in the folder, or raise if this machine cannot see it."""
        if not self.folder.is_dir():
            raise ClusterError(
                f"{whereabouts()} cannot see the scratch folder {self.folder}; "
                "set distml.scratch-dir to a folder that all workers share"
            )
        return self.folder / name

    def __enter__(self) -> Path:
        return self.folder

    def __exit__(self, *_: object) -> None:
        _remove(self.folder, self._pid)


@contextmanager
def watched_folder(parent: Path | None = None) -> Iterator[tuple[Path, Janitor]]:
    """Yield a private folder, and the janitor who removes it at once if this process is killed."""
    with Scratch(parent) as folder, janitor_of(folder) as janitor:
        yield folder, janitor


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)
