"""Writing that either succeeds whole or leaves the old file as it was."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import h5py

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """Raise now if a file could not be written later, or would replace one of the inputs."""
    final = Path(path).resolve()
    if not final.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {final.parent}")
    if final.exists() and not final.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    if not os.access(final.parent, os.W_OK):
        raise PermissionError(f"cannot write {path}: the folder {final.parent} is read-only")
    if final.exists() and any(Path(other).exists() and final.samefile(other) for other in inputs):
        raise ValueError(f"cannot write {path}: it is also an input")
    return final


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, which takes the final name once it is complete and on disk."""
    final = check_output(path)
    partial = final.with_name(f".{final.name}.{uuid4().hex[:8]}.partial")
    try:
        partial.touch(final.stat().st_mode | 0o600 if final.exists() else 0o666)
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(final)
    except (OSError, RuntimeError) as error:
        # HDF5 has the system's error only in the text of its own.
        for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            if (reason := os.strerror(code)) in str(error):
                raise OSError(f"cannot write {path}: {reason}") from error
        raise
    finally:
        partial.unlink(missing_ok=True)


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
