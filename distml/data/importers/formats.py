"""Any data as a `Dataset`: in place where its format allows, and else by way of HDF5."""

import atexit
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from distml.core.names import as_text
from distml.core.progress import tracked
from distml.data.arrays import to_dask
from distml.data.dataset import Dataset
from distml.data.hdf5.read import read_files
from distml.data.importers.pieces import Piece, join_pieces
from distml.data.importers.signatures import format_of
from distml.data.layout import FORMATS, Expected, Layout
from distml.data.locations import Location, locate
from distml.data.paths import PathLike, blamed_on, check_output
from distml.data.rows import Rows
from distml.runtime.scratch import Scratch

# Smaller data is held in memory, so that workers need not see the scratch folder.
_HELD_BYTES = 2**26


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
        `id`, `sequences`, `drop` (a list), `delimiter`, `decimal`, `skip_rows`, `header`,
        `encoding`, `resize` and `gray`. With `needs_label=False`, the rows may have no labels.

    Returns
    -------
    tuple of int
        `(n_rows, n_features)`.
    """
    paths, layout = locate(source), Layout(**options)
    check_output(output, paths)
    check_options(paths, layout)
    return _import(paths, output, layout)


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
    names = None if data.feature_names is None else tuple(as_text(data.feature_names))
    return replace(data, X=to_dask(replace(data.X, names=names)))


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
    _import(paths, copy := Path(scratch.enter_context(Scratch()), "rows.h5").absolute(), layout)
    data = read_files([copy], Layout(needs_label=False))
    if data.X.nbytes <= _HELD_BYTES:
        data = replace(data, X=Rows.from_array(data.X.to_numpy()))
        scratch.close()
    return data


def _import(paths: list[Location], output: PathLike, layout: Layout) -> tuple[int, ...]:
    pieces = tracked(_read_all(paths, layout), "read", None, lambda piece: len(piece.X))
    return join_pieces(output, pieces)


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
            layout = _following(last, layout)


def _following(last: Piece, layout: Layout) -> Layout:
    names = None if last.feature_names is None else tuple(as_text(last.feature_names))
    expected = layout.expected or Expected(last.X.shape[1], names, last.label_name)
    return replace(layout, expected=expected)


def _function(name: str) -> Any:
    return resolve_name(f"distml.data.importers.{name}")
