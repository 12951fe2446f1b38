"""Stream results to HDF5, CSV or Parquet."""

import csv
import gzip
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from distml.io.formulas import inert
from distml.io.hdf5.files import new_hdf5
from distml.io.hdf5.write import append
from distml.io.paths import PathLike, replacing

# Some consecutive rows of each of a result's vectors and matrices.
Block = dict[str, np.ndarray]
Headings = Mapping[str, Sequence[str]]


def write_table(path: PathLike | None, blocks: Iterable[Block], headings: Headings) -> None:
    """Write by the path's extension, or as CSV to standard output.

    HDF5 gets a dataset for each name. The others get columns, which `headings` may name.
    """
    if path is None:
        _write_rows(sys.stdout, ",", blocks, headings)
    else:
        writer_for(path)(path, blocks, headings)


def writer_for(path: PathLike) -> Any:
    """Return the function that writes files with this extension."""
    writers: dict[str, Any] = {".h5": _write_hdf5, ".hdf5": _write_hdf5, ".parquet": _write_parquet}
    for extension, delimiter in ((".csv", ","), (".tsv", "\t")):
        writers[extension] = partial(_write_text, open, delimiter)
        writers[f"{extension}.gz"] = partial(_write_text, gzip.open, delimiter)
    for extension, writer in writers.items():
        if Path(path).name.lower().endswith(extension):
            return writer
    raise ValueError(f"cannot tell the format of {path}: end it in one of {', '.join(writers)}")


def is_hdf5_name(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".h5", ".hdf5")


def _write_hdf5(path: PathLike, blocks: Iterable[Block], headings: Headings) -> None:
    with new_hdf5(path) as file:
        for block in blocks:
            for name, values in block.items():
                append(file, name, values)
        for name, columns in headings.items():
            if name in file and file[name].ndim == 2:
                append(file, "feature_names" if name == "X" else f"{name}_names", list(columns))


def _write_parquet(path: PathLike, blocks: Iterable[Block], headings: Headings) -> None:
    import pyarrow.parquet

    tables = (pyarrow.table(dict(_columns(block, headings))) for block in blocks)
    first = next(tables)
    with (
        replacing(path) as unfinished,
        pyarrow.parquet.ParquetWriter(unfinished, first.schema) as out,
    ):
        out.write_table(first)
        for table in tables:
            out.write_table(table)


def _write_text(
    opener: Any, delimiter: str, path: PathLike, blocks: Iterable[Block], headings: Headings
) -> None:
    with (
        replacing(path) as unfinished,
        opener(unfinished, "wt", encoding="utf-8", newline="") as out,
    ):
        _write_rows(out, delimiter, blocks, headings)


def _write_rows(out: IO[str], delimiter: str, blocks: Iterable[Block], headings: Headings) -> None:
    # All text is quoted, for spreadsheets that would split it at a semicolon.
    writer = csv.writer(out, delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    for index, block in enumerate(blocks):
        names, columns = zip(*_columns(block, headings), strict=True)
        if index == 0:
            writer.writerow(map(inert, names))
        writer.writerows(zip(*map(_cells, columns), strict=True))


def _columns(block: Block, headings: Headings) -> Iterator[tuple[str, np.ndarray]]:
    taken: set[str] = set()
    for name, values in block.items():
        if values.dtype.kind == "S":
            values = np.char.decode(values, "utf-8", "replace")
        columns = values.reshape(len(values), -1).T
        numbered = [f"{name}_{number}" for number in range(1, len(columns) + 1)]
        titles = headings.get(name, numbered if values.ndim == 2 else [name])
        for title, column in zip(titles, columns, strict=True):
            while title in taken:
                title += "_"
            taken.add(title)
            yield title, column


def _cells(column: np.ndarray) -> list[Any]:
    values = column.tolist()
    return values if column.dtype.kind in "biuf" else [inert(str(value)) for value in values]
