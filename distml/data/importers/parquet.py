"""Parquet files and folders, here or at a URL. Large ones are read in place, by row groups."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from distml.core.limits import check_shape
from distml.data.dataset import Dataset
from distml.data.importers.parts import Keys, parts_of, with_keys
from distml.data.importers.pieces import Piece, Vectors, following
from distml.data.importers.streams import BLOCK_BYTES
from distml.data.importers.typed import TableReader, row_numbers, sampled, with_range_index
from distml.data.layout import Layout
from distml.data.locations import Location, file_system, is_url
from distml.data.paths import blamed_on, natural_order
from distml.data.rows import Rows
from distml.data.sources import Stacked, stack
from distml.data.tables.converter import Converter, cells_named
from distml.runtime.partitions import PARTITION_VALUES
from distml.runtime.parts import Call, Part
from distml.runtime.placement import is_kept_here
from distml.runtime.settings import fits, thread_count, whereabouts
from distml.runtime.streaming import map_ahead

# Files of this size in all are read at once, so that workers need not see them.
_SMALL_BYTES = 2**23
# A row group is decoded from its start for each read, so larger ones are held or copied.
_GROUP_VALUES = 16 * PARTITION_VALUES


class _File(NamedTuple):
    """A file as it was when it was listed. `edges` are those of its row groups."""

    location: Location
    keys: Keys
    stamp: tuple[Any, ...]
    schema: pa.Schema
    edges: tuple[int, ...]
    width: int

    @classmethod
    def of(cls, part: tuple[Location, Keys]) -> "_File":
        location, keys = part
        stamp = _stamp(location)
        with blamed_on(location), _opened(location) as file:
            facts = file.metadata
            check_shape((facts.num_rows, facts.num_columns), 8, "it")
            groups = [facts.row_group(index) for index in range(facts.num_row_groups)]
            edges = 0, *accumulate(group.num_rows for group in groups)
            chunks = map(groups[0].column, range(facts.num_columns)) if groups else ()
            width = sum(chunk.num_values for chunk in chunks) // max(1, edges[:2][-1])
            return cls(location, keys, stamp, file.schema_arrow, edges, max(1, width))

    def batches(
        self, group: int | None = None, columns: Collection[int] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield one row group or all. Columns that are not asked for are all null."""
        names, groups = self.schema.names, None if group is None else [group]
        wanted = None if columns is None else [names[i] for i in columns if i < len(names)]
        step = min(2**14, max(256, BLOCK_BYTES // (4 * self.width)))
        with _opened(self.location) as file:
            batches = file.iter_batches(step, groups, wanted, use_threads=False)
            if wanted is not None:
                batches = (self._padded(batch) for batch in batches)
            for batch in with_range_index(batches, self.edges[group or 0]):
                yield with_keys(batch, self.keys)

    def _padded(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        read = dict(zip(batch.schema.names, batch.columns, strict=True))
        nulls = pa.nulls(len(batch))
        columns = [read.get(name, nulls) for name in self.schema.names]
        return pa.record_batch(columns, self.schema.names, metadata=self.schema.metadata)

    def verify(self) -> None:
        if _stamp(self.location) != self.stamp:
            raise OSError(f"{self.location} has changed since it was opened; read it again")


class _RowGroup(NamedTuple):
    file: _File
    number: int
    converter: Converter

    def span(self, start: int, stop: int) -> Part:
        return Call(_read_rows, self, start, stop)


def read_parquet(paths: list[Location], layout: Layout) -> Iterator[Piece]:
    """Yield the rows of some files and folders in pieces."""
    for _, alike in groupby(_files(paths), _columns_of):
        files = list(alike)
        reader = _reader(files, layout)
        for file in files:
            with blamed_on(file.location):
                start = 0
                for batch in filter(len, file.batches(columns=_used_columns(reader))):
                    yield (piece := reader.piece(batch, row_numbers(start)))
                    start += len(batch)
        layout = following(piece, layout)


def open_in_place(paths: list[Location], layout: Layout) -> Dataset | None:
    """Read the labels and the categories here, and leave the rest to the workers."""
    files = _files(paths)
    is_small = sum(file.stamp[0] for file in files) <= _SMALL_BYTES
    if is_small or any(_columns_of(file) != _columns_of(files[0]) for file in files):
        return None
    sizes = np.concatenate([np.diff(file.edges) for file in files])
    n_values = sizes * files[0].width
    if n_values.max() <= _GROUP_VALUES and fits(8 * n_values.max() * thread_count()):
        return _dataset(files, sizes, layout)
    if not is_kept_here(8 * n_values.sum()):
        return None
    data = _dataset(files, sizes, layout)
    return replace(data, X=data.X.cached())


def _dataset(files: list[_File], sizes: np.ndarray, layout: Layout) -> Dataset:
    reader = _reader(files, layout)
    converter, edges = reader.converter, [0, *accumulate(sizes[sizes > 0].tolist())]
    groups = [
        _RowGroup(file, number, converter)
        for file in files
        for number in np.flatnonzero(np.diff(file.edges)).tolist()
    ]
    vectors = _survey(groups, reader).joined(edges[-1])
    shape, guards = (edges[-1], len(converter.slots)), tuple(file.verify for file in files)
    rows = Rows(Stacked(groups, edges), shape, converter.dtype, guards=guards, block_edges=edges)
    facts = reader.facts()
    facts["schema"] = replace(facts["schema"], has_gaps=converter.allows_gaps)
    return Dataset(rows, **vectors, **facts)


def _survey(groups: list[_RowGroup], reader: TableReader) -> Vectors:
    """Read the vectors and the categories. A column that proves to be free text is read no more."""

    def read(job: tuple[_RowGroup, set[int]]) -> list[pa.RecordBatch]:
        (file, number, _), columns = job
        with blamed_on(file.location):
            return list(file.batches(number, columns))

    vectors, own = Vectors(), _vector_columns(reader)
    jobs = ((group, own | reader.converter.coded_columns()) for group in groups)
    for group, batches in zip(groups, map_ahead(read, jobs), strict=True):
        start = group.file.edges[group.number]
        with blamed_on(group.file.location):
            for batch in batches:
                vectors.add(reader.learn(batch, row_numbers(start)))
                start += len(batch)
    return vectors


def _read_rows(group: _RowGroup, start: int, stop: int) -> np.ndarray:
    try:
        with blamed_on(group.file.location):
            return stack(_matrices(group, start, stop), stop - start)
    finally:  # a change is also the likelier cause of any damage
        group.file.verify()


def _matrices(group: _RowGroup, start: int, stop: int) -> Iterator[np.ndarray]:
    file, number, converter = group
    at = 0
    for batch in file.batches(number, converter.columns()):
        if at + len(batch) > start:
            first = max(start, at)
            with cells_named(row_numbers(file.edges[number] + first), converter.titles):
                yield converter.matrix(batch[first - at : stop - at])
        if (at := at + len(batch)) >= stop:
            return


def _files(paths: list[Location]) -> list[_File]:
    """List the files that have rows. A shell puts part.10 before part.2, which is undone."""
    names = list(map(str, paths))
    if names == sorted(names) and len({re.sub("[0-9]+", "", name) for name in names}) == 1:
        paths = sorted(paths, key=natural_order)
    if files := [file for file in map_ahead(_File.of, parts_of(paths)) if file.edges[-1]]:
        return files
    raise ValueError(f"{paths[0]}: it has no rows")


def _columns_of(file: _File) -> tuple[Any, ...]:
    return file.schema, [name for name, _ in file.keys]


def _reader(files: list[_File], layout: Layout) -> TableReader:
    with blamed_on(files[0].location):
        first, _ = sampled(filter(len, chain.from_iterable(file.batches() for file in files)))
        return TableReader(first, layout)


def _vector_columns(reader: TableReader) -> set[int]:
    return {reader.sample.slots[index].column for index in reader.columns.vectors.values()}


def _used_columns(reader: TableReader) -> set[int]:
    return _vector_columns(reader) | reader.converter.columns()


def _stamp(location: Location) -> tuple[Any, ...]:
    system, path = file_system(location)
    try:
        facts = system.info(path)
    except FileNotFoundError:
        raise FileNotFoundError(f"{whereabouts()} cannot see the file {location}") from None
    return facts["size"], *(facts.get(name) for name in ("mtime", "ETag", "etag"))


def _opened(location: Location) -> pyarrow.parquet.ParquetFile:
    """From a URL, each row group is fetched in a few large requests."""
    opened = partial(pyarrow.parquet.ParquetFile, page_checksum_verification=True)
    if not is_url(location):
        return opened(location, buffer_size=2**16, pre_buffer=False)
    system, path = file_system(location)
    return opened(system.open(path, cache_type="none"), pre_buffer=True)
