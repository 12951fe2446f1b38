"""Any data file as a `Dataset`: HDF5 is read in place, and the rest by way of HDF5."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import h5py

from distml.core.names import as_text
from distml.core.options import check_choice
from distml.core.progress import tracked
from distml.data.dataset import Dataset
from distml.data.hdf5.read import is_table, read_files
from distml.data.importers.pieces import Piece, join_pieces
from distml.data.importers.streams import open_bytes
from distml.data.layout import FORMATS, Expected, Layout
from distml.data.paths import PathLike, blamed_on, check_output, expand
from distml.data.rows import Rows
from distml.runtime.scratch import Scratch

_READERS = {
    "hdf5": "hdf5:read_in_pieces",
    "csv": "text.reader:read_csv",
    "parquet": "typed:read_parquet",
    "npy": "arrays:read_array",
    "idx": "arrays:read_array",
    "npz": "arrays:read_npz",
    "libsvm": "libsvm:read_libsvm",
    "images": "images:read_images",
}
_SIGNATURES = {
    "parquet": rb"PAR1[\x15\x00]",
    "npy": rb"\x93NUMPY",
    "idx": rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x08]",
    "images": rb"(?s)\x89PNG|\xff\xd8\xff|GIF8[79]a|II\*\0|MM\0\*|RIFF.{4}WEBP|BM.{4}\0{4}"
    rb"|P[1-6]\s+(#[^\n]*\n\s*)*\d+\s+\d+\s",
    "libsvm": rb"(\xef\xbb\xbf)?(\s*(#.*|[-+.\d]+ *\r?)\n)*"  # comments, and rows of zeros
    rb"\s*\S+([ \t]+(qid|\d+):[-+.\w]+)+[ \t]*([#\r\n]|\Z)",
}
_UNREADABLE = {
    rb"MATLAB 5": "it is an old MATLAB file; save it with -v7.3",
    rb"\xd0\xcf\x11\xe0": "it is a spreadsheet; save it as CSV",
    rb"\x80[\x02-\x05]": "it is a pickle, which could run code; save it as .npz or Parquet",
    rb"(?s).{257}ustar": "it is a tar archive; unpack it",
    rb"\x89HDF": "it is compressed HDF5; unpack it",
}
# Smaller data is held in memory, so that workers need not see the scratch folder.
_HELD_BYTES = 2**26


def import_data(
    source: PathLike | Sequence[PathLike], output: PathLike, **options: Any
) -> tuple[int, ...]:
    """Stream tables, arrays or images to chunked HDF5.

    Parameters
    ----------
    source : path, glob pattern, or list of them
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
    paths = expand(source)
    check_output(output, paths)
    pieces = tracked(_read_all(paths, Layout(**options)), "read", None, lambda piece: len(piece.X))
    return join_pieces(output, pieces)


@contextmanager
def open_data(source: Sequence[PathLike], layout: Layout) -> Iterator[Dataset]:
    """Yield the rows of some files, with `X` as `Rows`."""
    paths = expand(source)
    is_in_place = (
        format_of(path, layout) == "hdf5" and not is_table(path, layout) for path in paths
    )
    if not layout.sequences and all(is_in_place):
        yield read_files(paths, layout)
        return
    with Scratch() as folder:
        import_data(paths, copy := Path(folder, "rows.h5").absolute(), **vars(layout))
        data = read_files([copy], Layout(needs_label=False))
        if data.X.nbytes <= _HELD_BYTES:
            data = replace(data, X=Rows.from_array(data.X.to_numpy()))
        yield data


def format_of(path: Path, layout: Layout) -> str:
    """Tell a file's format by its content."""
    if not (path.is_file() or path.is_dir()):
        raise OSError(f"{path} is not a regular file; save the data to one")
    if layout.format is not None:
        check_choice("format", layout.format, FORMATS)
        return layout.format
    if path.is_dir():
        return "images"
    if h5py.is_hdf5(path) or path.suffix.lower() in (".h5", ".hdf5"):
        return "hdf5"
    with blamed_on(path), open_bytes(path) as file:
        start = file.read(4096)
        if start.startswith(b"PK\x03\x04"):
            return _zip_format(path)
        for signature, advice in _UNREADABLE.items():
            if re.match(signature, start):
                raise ValueError(advice)
    start = start if len(start) < 4096 else start.rstrip(b"0123456789+-.:eE")
    return next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, start)), "csv")


def _zip_format(path: Path) -> str:
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if "xl/workbook.xml" in names or "content.xml" in names:
        raise ValueError("it is a spreadsheet; save it as CSV")
    return "npz" if all(name.endswith(".npy") for name in names) else "images"


def _read_all(paths: list[Path], layout: Layout) -> Iterator[Piece]:
    """The first file sets the columns that the others must have."""
    for path in paths:
        reader, last = (
            resolve_name(f"distml.data.importers.{_READERS[format_of(path, layout)]}"),
            None,
        )
        with blamed_on(path):
            for last in reader(path, layout):
                if layout.sequences and last.sequences is None:
                    raise ValueError("--sequences names a column of a table; store `lengths` here")
                yield last
            if last is None:
                raise ValueError("it has no rows")
        names = None if last.feature_names is None else tuple(as_text(last.feature_names))
        expected = layout.expected or Expected(last.X.shape[1], names, last.label_name)
        layout = replace(layout, expected=expected)
