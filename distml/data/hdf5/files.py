"""Opening HDF5 files: to read them as they are, or to write them atomically."""

import errno
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import h5py

from distml.data.paths import PathLike, replacing
from distml.runtime.settings import whereabouts


def is_hdf5(path: str | Path) -> bool:
    return h5py.is_hdf5(path)


def open_hdf5(path: Path, *, refuse_if_written: bool = True) -> h5py.File:
    """Open a file to read, also where the file system has no locks."""
    if not path.is_file():
        raise FileNotFoundError(f"{whereabouts()} cannot see the file {path}")
    try:
        return h5py.File(path, "r")
    except OSError as error:
        has_writer = error.errno == errno.EAGAIN or "already open for write" in str(error)
        if has_writer and refuse_if_written:
            raise OSError(f"{path} is being written by another program") from error
        if re.search(r"\block", str(error)):
            return h5py.File(path, "r", locking=False)
        raise OSError(f"{path} cannot be read as HDF5: {error}") from error


@contextmanager
def new_hdf5(path: PathLike) -> Iterator[h5py.File]:
    """Write an HDF5 file atomically. Nobody else knows its name, so it needs no lock."""
    with replacing(path) as partial:
        # From version 1.10 on, a file's structure has checksums. A cache of chunks would put off
        # the error of a full disk until a dataset is closed, which HDF5 does not survive.
        file = h5py.File(partial, "w", locking=False, libver=("v110", "v110"), rdcc_nbytes=0)
        try:
            yield file
        except BaseException:
            with suppress(OSError, RuntimeError):
                file.close()
            raise
        file.close()


class Stamp(NamedTuple):
    """A file as it was at one moment."""

    path: Path
    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        if not path.is_file():
            raise FileNotFoundError(f"{whereabouts()} cannot see the file {path}")
        status = path.stat()
        return cls(path, status.st_size, status.st_mtime_ns)

    def verify(self) -> None:
        if Stamp.of(self.path) != self:
            raise OSError(f"{self.path} has changed since it was opened; read it again")


@contextmanager
def sent_to_disk(file: h5py.File) -> Iterator[None]:
    """Start writing out what is added inside, so that the final sync has little to wait for."""
    descriptor = file.id.get_vfd_handle()
    end = os.fstat(descriptor).st_size
    yield
    if sys.platform == "linux":  # it keeps these pages cached, as they are not yet written
        os.posix_fadvise(descriptor, end, 0, os.POSIX_FADV_DONTNEED)
