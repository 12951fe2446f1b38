"""Tables as Arrow's batches, whichever format they came in."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from distml.data.formulas import unescaped
from distml.data.importers.pieces import Coded, Piece
from distml.data.importers.streams import open_bytes
from distml.data.layout import Layout
from distml.data.schema import Schema
from distml.data.tables import cells
from distml.data.tables.choice import choose_columns
from distml.data.tables.converter import Converter, cells_named
from distml.data.tables.frames import arrow_array
from distml.data.tables.sample import Sample, slot_values

# Names a batch's row in a message, given its index.
Place = Callable[[int], str]

SAMPLE_ROWS, _BATCH_ROWS = 1000, 2**13


class TableReader:
    """Chooses a table's columns by its first rows, and then makes a piece of each batch.

    With `is_typed_in`, labels are as people type them, with spaces and spreadsheets' apostrophes.
    """

    def __init__(self, first: pa.RecordBatch, layout: Layout, *, is_typed_in: bool = False) -> None:
        self.sample = Sample(first, (*cells.GAPS, *layout.gap_words), layout.date_format or "")
        self.columns = choose_columns(self.sample, layout)
        self.converter = Converter(self.sample, self.columns.features, layout)
        self._layout, self._is_typed_in = layout, is_typed_in
        self._roles = self.columns.roles(self.sample.names.count)
        self._feature_names = self._names_of_features()

    def piece(self, batch: pa.RecordBatch, place: Place) -> Piece:
        vectors = self.learn(batch, place)
        with cells_named(place, self.converter.titles):
            return Piece(self.converter.matrix(batch), **vectors, **self.facts())

    def learn(self, batch: pa.RecordBatch, place: Place) -> dict[str, Any]:
        """Note a batch's categories, and return its labels and other vectors."""
        with cells_named(place, self.converter.titles):
            self.converter.learn(batch)
        vectors = {}
        for field, index in self.columns.vectors.items():
            with cells_named(place, [self.sample.names.title(index)]):
                vectors[field] = self._vector(field, slot_values(batch, self.sample.slots[index]))
        return vectors

    def facts(self) -> dict[str, Any]:
        """Return the fields of a `Dataset` that describe all of the rows so far."""
        keys = {field: self.sample.names.key(i) for field, i in self.columns.vectors.items()}
        codings, has_gaps = dict(self.converter.codings), self.converter.has_gaps
        label, words = keys.pop("y", None), self._layout.gap_words
        schema = Schema(codings, has_gaps, self._roles, keys, words)
        return {"feature_names": self._feature_names, "label_name": label, "schema": schema}

    def _names_of_features(self) -> np.ndarray | None:
        names, expected = self.sample.names, self._layout.expected
        if names.names and expected and expected.feature_names:
            return np.array(expected.feature_names)
        keys = [names.key(index) for index in self.columns.features if index is not None]
        return np.array(keys) if names.names else None

    def _vector(self, field: str, column: pa.Array) -> Any:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        layout = self._layout
        is_needed = {"y": layout.needs_label, "groups": layout.groups, "ids": False}.get(
            field, True
        )
        is_plain = pa.types.is_primitive(column.type) and not pa.types.is_temporal(column.type)
        if is_plain and not column.null_count:
            return column.to_numpy(zero_copy_only=False)
        if pa.types.is_nested(column.type):
            raise cells.BadCell(0, f"one value is needed for each row, not {column.type}")
        words = column.cast(pa.large_string()).fill_null("")
        if field == "ids" and (integers := _integers(words)) is not None:
            return integers  # many times smaller than their text
        coded = Coded.of(words)
        if self._is_typed_in:
            coded = Coded([unescaped(word.strip()) for word in coded.values], coded.codes)
        for code, word in enumerate(coded.values):
            if is_needed and not word:
                fault = f"the {'label' if field == 'y' else field[:-1]} is missing"
            elif self._is_typed_in and ("\n" in word or "\r" in word):
                fault = "the cell goes on to the next line; check its quotes"
            else:
                continue
            raise cells.BadCell(int(np.argmax(coded.codes == code)), fault)
        return coded


def _integers(words: pa.Array) -> np.ndarray | None:
    with suppress(pa.ArrowInvalid):
        words[:16].cast(pa.int64())
        if (integers := words.cast(pa.int64())).cast(words.type).equals(words):
            return np.from_dlpack(integers)
    return None


def read_batches(batches: Iterable[pa.RecordBatch], layout: Layout) -> Iterator[Piece]:
    """Yield pieces from Arrow's batches. `layout.features` names columns here."""
    first, batches = sampled(with_range_index(filter(len, batches)))
    if first is not None:
        reader, start = TableReader(first, layout), 0
        for batch in batches:
            yield reader.piece(batch, row_numbers(start))
            start += len(batch)


def sampled(batches: Iterator[pa.RecordBatch]) -> tuple[Any, Iterator[pa.RecordBatch]]:
    """Return enough of the first rows to judge by, if there are any, and all the batches."""
    head: list[pa.RecordBatch] = []
    while sum(map(len, head)) < SAMPLE_ROWS and (batch := next(batches, None)) is not None:
        head.append(batch)
    alike = [batch for batch in head if batch.schema.equals(head[0].schema)]
    joined = pa.Table.from_batches(alike).combine_chunks().to_batches()[0] if head else None
    return joined, chain(head, batches)


def row_numbers(start: int) -> Place:
    return lambda row: f"row {start + row + 1:,}"


def with_range_index(batches: Iterable[pa.RecordBatch], start: int = 0) -> Iterator[pa.RecordBatch]:
    """Spell out a named index that pandas saved as no more than a range."""
    for batch in batches:
        for index in (batch.schema.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(index, dict) and index["name"] not in (None, *batch.schema.names):
                values = index["start"] + index["step"] * np.arange(start, start + len(batch))
                batch = batch.append_column(str(index["name"]), pa.array(values))
        yield batch
        start += len(batch)


def read_arrow(path: Path, layout: Layout) -> Iterator[Piece]:
    """Yield the rows of an Arrow or Feather file, or of an Arrow stream."""
    with open_bytes(path) as file:
        is_stream = file.read(6) != b"ARROW1"
        file.seek(0)
        reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        whole = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        yield from read_batches(chain.from_iterable(map(_checked_slices, whole)), layout)


def _checked_slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    batch.validate(full=True)  # Arrow follows a file's offsets without looking
    return (batch[row : row + _BATCH_ROWS] for row in range(0, len(batch), _BATCH_ROWS))


def read_records(blocks: Iterable[Mapping[str, np.ndarray]], layout: Layout) -> Iterator[Piece]:
    """Yield pieces from blocks of named columns, of the array that `layout.features` named."""
    batches = (pa.record_batch({name: arrow_array(v) for name, v in b.items()}) for b in blocks)
    return read_batches(batches, replace(layout, features=None))


def read_matrix(blocks: Iterable[np.ndarray], layout: Layout) -> Iterator[Piece]:
    """Yield pieces from blocks of a matrix, some of whose columns are not features."""
    batches = (pa.record_batch(list(map(arrow_array, b.T)), [""] * b.shape[1]) for b in blocks)
    return read_batches(batches, replace(layout, features=None))
