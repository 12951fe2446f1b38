"""Any data as a `Dataset`: in place where its format allows, and else by way of HDF5."""

import atexit
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from distml.core.progress import tracked
from distml.data.arrays import to_dask
from distml.data.dataset import Dataset
from distml.data.hdf5.read import read_files
from distml.data.importers.pieces import HELD_BYTES, Piece, following, held_pieces, join_pieces
from distml.data.importers.signatures import format_of
from distml.data.layout import FORMATS, Layout
from distml.data.locations import Location, locate
from distml.data.paths import PathLike, blamed_on, check_output
from distml.runtime.scratch import Scratch


def import_data(
    source: PathLike | Sequence[PathLike], output: PathLike, **options: Any
) -> tuple[int, ...]:
    """Stream tables, arrays or images to chunked HDF5.

    Parameters
    ----------
    source : path, glob pattern, URL, or list of them
        The rows of several files follow one another.
    output : path
        The file to write, atomically.
    **options
        The flags of `distml import`, with underscores: `format`, `features`, `label`, `groups`,
        `id`, `sequences`, `drop`, `categories` and `missing` (lists), `date_format`, `delimiter`,
        `decimal`, `skip_rows`, `header`, `encoding`, `resize` and `gray`. With
        `needs_label=False`, the rows may have no labels.

    Returns
    -------
    tuple of int
        `(n_rows, n_features)`.
    """
    paths, layout = locate(source), Layout(**options)
    check_output(output, paths)
    check_options(paths, layout)
    return join_pieces(output, _pieces(paths, layout))


def read_data(source: PathLike | Sequence[PathLike], **options: Any) -> Dataset:
    """Open data of any format, as the commands do.

    Large data that cannot be read in place is copied to a scratch file until Python exits.

    Parameters
    ----------
    source : path, glob pattern, URL, or list of them
    **options
        Those of `import_data`.

    Returns
    -------
    Dataset
        `X` is a dask array, whose columns our estimators know by name.
    """
    paths, layout = locate(source), Layout(**options)
    check_options(paths, layout)
    atexit.register((scratch := ExitStack()).close)
    data = _opened(paths, layout, scratch)
    return replace(data, X=to_dask(data.described(data.X)))


@contextmanager
def open_data(source: Sequence[PathLike], layout: Layout) -> Iterator[Dataset]:
    """Yield the rows of some files, with `X` as `Rows`."""
    with ExitStack() as scratch:
        yield _opened(locate(source), layout, scratch)


def check_options(paths: list[Location], layout: Layout) -> None:
    """Raise at an option that none of the files' formats would follow."""
    every = {option for entry in FORMATS.values() for option in entry.options}
    unused = {option for option in every if getattr(layout, option) != getattr(Layout, option)}
    formats = set()
    for path in paths:
        if not unused:
            return
        formats.add(name := format_of(path, layout))
        unused -= set(FORMATS[name].options)
    if unused:
        flag = min(unused).replace("_", "-")
        raise ValueError(f"--{flag} does not apply to the format {' or '.join(sorted(formats))}")


def _opened(paths: list[Location], layout: Layout, scratch: ExitStack) -> Dataset:
    name, *others = {format_of(path, layout) for path in paths}
    opener = None if others or layout.sequences else FORMATS[name].opener
    if opener and (data := _function(opener)(paths, layout)) is not None:
        return data
    pieces, head, n_bytes = _pieces(paths, layout), deque[Piece](), 0
    for piece in pieces:
        head.append(piece)
        if (n_bytes := n_bytes + piece.X.nbytes) > HELD_BYTES:
            copy = Path(scratch.enter_context(Scratch()), "rows.h5").absolute()
            join_pieces(copy, chain((head.popleft() for _ in range(len(head))), pieces))
            return read_files([copy], Layout(needs_label=False))
    return held_pieces(head)


def _pieces(paths: list[Location], layout: Layout) -> Iterator[Piece]:
    return tracked(_read_all(paths, layout), "read", None, lambda piece: len(piece.X))


def _read_all(paths: list[Location], layout: Layout) -> Iterator[Piece]:
    """The first file sets the columns that the others must have."""
    for name, run in groupby(paths, partial(format_of, layout=layout)):
        reads_shards = FORMATS[name].reads_shards
        for source in [list(run)] if reads_shards else run:
            last = None
            with nullcontext() if reads_shards else blamed_on(source):
                for last in _function(FORMATS[name].reader)(source, layout):
                    if layout.sequences and last.sequences is None:
                        raise ValueError(
                            "--sequences names a column of a table; store `lengths` here"
                        )
                    yield last
            if last is None:
                raise ValueError(f"{source[0] if reads_shards else source}: it has no rows")
            layout = following(last, layout)


def _function(name: str) -> Any:
    return resolve_name(f"distml.data.importers.{name}")
