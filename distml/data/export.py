"""Stream results to HDF5, CSV or Parquet."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from isal import igzip

from distml.core.names import as_text
from distml.core.vectors import is_text
from distml.data.formulas import inert
from distml.data.hdf5.write import NamedArrays, write_blocks
from distml.data.paths import PathLike, replacing
from distml.runtime.streaming import map_ahead

Headings = Mapping[str, Sequence[str]]


def write_table(path: PathLike | None, blocks: Iterable[NamedArrays], headings: Headings) -> None:
    """Write by the path's extension, or as CSV to standard output.

    HDF5 gets a dataset for each name. The others get columns, which `headings` may name. In
    Parquet, a matrix whose heading is one string is one column of float32 lists.
    """
    if path is None:
        sys.stdout.writelines(str(text, "utf-8") for text in _lines(",", blocks, headings))
    else:
        writer_for(path)(path, blocks, headings)


def writer_for(path: PathLike) -> Any:
    """Return the function that writes files with this extension."""
    writers: dict[str, Any] = {".h5": _write_hdf5, ".hdf5": _write_hdf5, ".parquet": _write_parquet}
    for extension, delimiter in ((".csv", ","), (".tsv", "\t")):
        writers[extension] = partial(_write_text, open, delimiter)
        writers[f"{extension}.gz"] = partial(_write_text, igzip.open, delimiter)
    for extension, writer in writers.items():
        if Path(path).name.lower().endswith(extension):
            return writer
    raise ValueError(f"cannot tell the format of {path}: end it in one of {', '.join(writers)}")


def is_hdf5_name(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".h5", ".hdf5")


def _write_hdf5(path: PathLike, blocks: Iterable[NamedArrays], headings: Headings) -> None:
    first = next(blocks := iter(blocks))
    names = {
        "feature_names" if name == "X" else f"{name}_names": list(columns)
        for name, columns in headings.items()
        if np.ndim(first.get(name, 0)) == 2
    }
    write_blocks(path, chain([first], blocks, [names]))


def _write_parquet(path: PathLike, blocks: Iterable[NamedArrays], headings: Headings) -> None:
    import pyarrow.parquet

    tables = (pa.table(dict(_columns(block, headings))) for block in blocks)
    first = next(tables)
    with (
        replacing(path) as unfinished,
        pyarrow.parquet.ParquetWriter(unfinished, first.schema) as out,
    ):
        for table in chain([first], tables):
            out.write_table(table)


def _write_text(
    opener: Any, delimiter: str, path: PathLike, blocks: Iterable[NamedArrays], headings: Headings
) -> None:
    with replacing(path) as unfinished, opener(unfinished, "wb") as out:
        out.writelines(_lines(delimiter, blocks, headings))


def _lines(
    delimiter: str, blocks: Iterable[NamedArrays], headings: Headings
) -> Iterator[pa.Buffer]:
    """Arrow quotes all text, which keeps spreadsheets from splitting it at a semicolon."""

    def spell(numbered: tuple[int, NamedArrays]) -> pa.Buffer:
        index, block = numbered
        table = pa.table({inert(name): _cells(v) for name, v in _columns(block, headings)})
        options = pyarrow.csv.WriteOptions(include_header=index == 0, delimiter=delimiter)
        pyarrow.csv.write_csv(table, text := pa.BufferOutputStream(), options)
        return text.getvalue()

    return map_ahead(spell, enumerate(blocks))


def _columns(block: NamedArrays, headings: Headings) -> Iterator[tuple[str, Any]]:
    taken: set[str] = set()
    for name, values in block.items():
        if is_text(values) and isinstance(values.flat[0], bytes):
            values = np.array(as_text(values.ravel()), object).reshape(values.shape)
        columns: Any = values.reshape(len(values), -1).T
        numbered = [f"{name}_{number}" for number in range(1, len(columns) + 1)]
        titles = headings.get(name, numbered if values.ndim == 2 else [name])
        if isinstance(titles, str):
            flat = pa.array(values.astype(np.float32).ravel())
            titles, columns = [titles], [pa.FixedSizeListArray.from_arrays(flat, len(columns))]
        for title, column in zip(titles, columns, strict=True):
            while title in taken:
                title += "_"
            taken.add(title)
            yield title, column


def _cells(column: np.ndarray) -> pa.Array:
    """Floats are spelled so that they read back as the same float64."""
    if column.dtype.kind in "iuf":
        return pa.array(column.astype(np.float64) if column.dtype.kind == "f" else column)
    coded = pa.table([column], ["words"])[0].combine_chunks().dictionary_encode()
    return pa.array([inert(str(word)) for word in coded.dictionary.to_pylist()]).take(coded.indices)
