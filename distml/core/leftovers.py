"""Temporary files and folders are named after their process, so that a later one can tidy up.

Locks would not do: many shared file systems have none, or keep them to one machine.
"""

import hashlib
import os
import platform
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

_TAG = r"(?P<machine>[0-9a-f]{12})-(?P<pid>\d{1,9})-[0-9a-f]{8}"
_FOLDER, _PARTIAL = re.compile(f"distml-{_TAG}"), re.compile(rf"\..*\.{_TAG}\.partial", re.S)

# Another machine's processes cannot be seen, so their files are left for longer than a job runs.
_ABANDONED_SECONDS = 30 * 24 * 3600


def new_folder(parent: Path) -> Path:
    """Make a folder that only this user can read, and remove those of dead processes beside it."""
    _sweep(parent, _FOLDER)
    (folder := parent / f"distml-{_tag()}").mkdir(0o700)
    return folder


def partial_path(final: Path) -> Path:
    """Name a file's unfinished copy, and remove those of dead processes beside it."""
    _sweep(final.parent, _PARTIAL)
    return final.with_name(f".{final.name[:40]}.{_tag()}.partial")


def _tag() -> str:
    return f"{_machine()}-{os.getpid()}-{uuid4().hex[:8]}"


def _machine() -> str:
    """Name what process numbers belong to: a host since it booted, or a container on it."""
    parts = [platform.node()]
    with suppress(OSError):  # only Linux has these
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        parts.append(str(Path("/proc/self/ns/pid").readlink()))
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:12]


def _sweep(parent: Path, pattern: re.Pattern[str]) -> None:
    names: list[str] = []
    with suppress(OSError):  # a folder may allow writing and no listing
        names = os.listdir(parent)  # noqa: PTH208
    for match in filter(None, map(pattern.fullmatch, names)):
        path = parent / match[0]
        with suppress(OSError):  # it is another user's, or a neighbour has just removed it
            if _is_abandoned(path, match["machine"], int(match["pid"])):
                (shutil.rmtree if pattern is _FOLDER else os.unlink)(path)


def _is_abandoned(path: Path, machine: str, pid: int) -> bool:
    if machine != _machine():
        return time.time() - path.lstat().st_mtime > _ABANDONED_SECONDS
    import psutil

    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return not psutil.pid_exists(pid)
