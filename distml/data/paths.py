"""The paths that users give: find the inputs, name them in errors, and write outputs atomically."""

import errno
import glob
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

from isal import isal_zlib

from distml.core.errors import ClusterError
from distml.core.leftovers import partial_path

PathLike = str | os.PathLike[str]

InflateError: Any = isal_zlib.error  # its type hints call the class an instance

# How the decompressors, h5py and NumPy's reader of headers fail on a damaged file.
_DAMAGE = (
    EOFError,
    zlib.error,
    InflateError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    LookupError,
    OverflowError,
    RuntimeError,
    TokenError,
    SyntaxError,
)


def expand(patterns: PathLike | Sequence[PathLike]) -> list[Path]:
    paths = []
    for pattern in [patterns] if isinstance(patterns, str | os.PathLike) else patterns:
        literal = Path(pattern).expanduser()
        matches = [str(literal)] if literal.exists() else glob.glob(str(literal))  # noqa: PTH207
        if not matches:
            raise FileNotFoundError(f"no such file: {pattern}")
        paths += [Path(match).resolve() for match in sorted(matches, key=natural_order)]
    if not paths:
        raise ValueError("the list of files is empty")
    return paths


def natural_order(name: object) -> list[Any]:
    """Sort part.2 before part.10, as Dask does."""
    parts = re.split(r"([0-9]+)", str(name))
    return [(int(part), part) if index % 2 else part for index, part in enumerate(parts)]


@contextmanager
def blamed_on(path: Any) -> Iterator[None]:
    """Name the file in whatever its reader raises."""
    try:
        yield
    except ClusterError:
        raise
    except _DAMAGE as error:
        raise ValueError(f"{path} is damaged or of an unknown kind: {error}") from error
    except UnicodeError as error:
        raise ValueError(f"{path}: {error}; is --encoding right?") from error
    except (ValueError, OSError) as error:
        if str(path) in str(error):
            raise
        raise (OSError if isinstance(error, OSError) else ValueError)(f"{path}: {error}") from error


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
    partial = partial_path(final)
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
