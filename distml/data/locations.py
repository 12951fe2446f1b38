"""Where data is: paths, patterns, URLs, and the folders of parts that Dask and Spark write."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from distml.core.names import listed
from distml.data.paths import PathLike, expand, natural_order

# A `Path`, or an fsspec URL as a `str`.
Location = Any

_PART = re.compile(
    r"(?i)\.(csv|tsv|part|parquet|parq|pq)(\.gz|\.bz2|\.xz)?$|(^|/)(part\W.*|[\d_]+)$"
)
_SPLIT = re.compile(r"(?:^|/)(train|test|val)[a-z]*\b(?!=)")
_MARKER = re.compile(r"/_(SUCCESS|(common_)?metadata|(started|committed)_\d+)$")


def is_url(source: PathLike) -> bool:
    return isinstance(source, str) and re.match(r"[a-z][a-z0-9+]+://", source) is not None


def locate(source: PathLike | Sequence[PathLike]) -> list[Location]:
    """Return the files and folders that some paths, patterns or URLs stand for."""
    patterns = [source] if isinstance(source, str | os.PathLike) else list(source)
    if not any(map(is_url, patterns)):
        found = expand(patterns)
    else:
        found = [path for one in patterns for path in (_at_url if is_url(one) else expand)(one)]
    return [path for path in found if not _MARKER.search(str(path))] or found


def file_system(location: Location) -> tuple[Any, str]:
    """Return the fsspec file system of a location, and its path there."""
    from fsspec.core import url_to_fs

    # A kept listing would hide that a folder was written again.
    system, path = url_to_fs(location if is_url(location) else Path(location).as_posix())
    system.invalidate_cache(path)
    return system, path


def is_folder(location: Location) -> bool:
    if not is_url(location):
        return location.is_dir()
    system, path = file_system(location)
    return system.isdir(path)


def files_in(folder: Location) -> list[Location]:
    """List a folder's files at any depth, in order, less hidden ones and those like _SUCCESS."""
    system, root = file_system(folder)
    names = [path.removeprefix(root).lstrip("/") for path in system.find(root)]
    visible = [name for name in names if not re.search(r"(^|/)[._][^/=]*(/|$)", name)]
    return [inside(folder, name) for name in sorted(visible, key=natural_order)]


def table_files(folder: Location) -> list[Location]:
    """List the parts of a table. As in Dask, other files beside those of Parquet are left out."""
    files = files_in(folder)
    files = [file for file in files if str(file).endswith((".parquet", ".parq", ".pq"))] or files
    names = [str(file).removeprefix(str(folder))[1:] for file in files]
    if (others := [name for name in names if not _PART.search(name)]) or not names:
        raise ValueError(
            f"a folder must hold images or the parts of one table, but this has "
            f"{listed(others, 3) or 'no files'}; give the files themselves, or a pattern"
        )
    if len(splits := sorted({split for name in names for split in _SPLIT.findall(name)})) > 1:
        raise ValueError(f"it has the splits {listed(splits)}; give a pattern for the parts of one")
    return files


def inside(folder: Location, name: str) -> Location:
    return f"{folder}/{name}".rstrip("/") if is_url(folder) else folder / name


def _at_url(url: Any) -> list[Location]:
    system, path = file_system(url)
    if system.exists(path):
        return [url.rstrip("/")]
    if not (matches := sorted(system.glob(path), key=natural_order)):
        raise FileNotFoundError(f"no such file: {url}")
    return [system.unstrip_protocol(match) for match in matches]
