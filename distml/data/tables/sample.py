"""A table's first rows, by which its columns are chosen."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distml.core.limits import check_shape
from distml.core.names import Names
from distml.data.tables import cells
from distml.data.tables.kinds import Kind, kind_of

_EQUAL_SHARE = 0.75


class Slot(NamedTuple):
    """One of a batch's columns, or one element of a column of lists of this length."""

    column: int
    element: int = 0
    length: int = 0


class Sample:
    """A batch in which a column of equally long lists, such as embeddings, counts as several."""

    def __init__(
        self, batch: pa.RecordBatch, gaps: Sequence[str] = cells.GAPS, date_format: str = ""
    ) -> None:
        self.batch, self.gaps, self.date_format = batch, gaps, date_format
        self.slots: list[Slot] = []
        self._lists: dict[str, range] = {}
        self._kinds: dict[int, Kind] = {}
        header: list[str] = []
        for index, field in enumerate(batch.schema):
            if length := _list_length(batch, index, field):
                self._lists[field.name] = range(len(header), len(header) + length)
                self.slots += [Slot(index, element, length) for element in range(length)]
                header += [f"{field.name}_{element + 1}" for element in range(length)]
            else:
                self.slots.append(Slot(index))
                header.append(field.name)
        check_shape((0, len(header)), 8, "it")
        self.names = Names(header if any(header) else None, len(header))

    def __len__(self) -> int:
        return len(self.batch)

    def require(self, keys: Collection[str], flag: str) -> list[int]:
        """Return the columns that an option lists. A list's name stands for all its elements."""
        lists, indices = Names(list(self._lists), len(self._lists)), list[int]()
        for key in keys:
            found = None if key in (self.names.names or ()) else lists.named(key)
            indices += (
                [self.names.require(key, flag)] if found is None else self._lists[lists.name(found)]
            )
        return list(dict.fromkeys(indices))

    @cached_property
    def index_names(self) -> list[str]:
        """Return the columns that pandas or Dask saved as the frame's index."""
        saved = (self.batch.schema.pandas_metadata or {}).get("index_columns", ())
        return [name for one in saved if (name := one if isinstance(one, str) else one["name"])]

    @cached_property
    def _saved_as_categories(self) -> set[str]:
        """Parquet gives categories of numbers back as numbers, but pandas notes what they were."""
        columns = (self.batch.schema.pandas_metadata or {}).get("columns", ())
        return {column["name"] for column in columns if column["pandas_type"] == "categorical"}

    def values(self, index: int) -> pa.Array:
        return slot_values(self.batch, self.slots[index])

    def kind(self, index: int) -> Kind:
        if self.names.name(index) in self._saved_as_categories:
            return "text"
        if index not in self._kinds:
            self._kinds[index] = kind_of(self.values(index), self.gaps, self.date_format)
        return self._kinds[index]

    def counts(self, index: int) -> np.ndarray:
        """Count the rows that each distinct value of a column has."""
        return np.from_dlpack(pc.value_counts(self.values(index)).field("counts"))

    def words(self, index: int) -> list[str]:
        return cells.words(self.values(index), self.gaps).drop_null().to_pylist()

    def numbers(self, index: int) -> np.ndarray | None:
        """Return a column of plain numbers that has no gaps."""
        column = self.values(index)
        if self.kind(index) not in ("whole", "fraction") or pa.types.is_temporal(column.type):
            return None
        is_text = cells.is_text(column.type)
        values = cells.bare_numbers(column) if is_text else column.cast(pa.float64(), safe=False)
        return None if values is None or values.null_count else np.from_dlpack(values)


def slot_values(batch: pa.RecordBatch, slot: Slot) -> pa.Array:
    column = batch.column(slot.column)
    if not slot.length:
        return column
    return pc.list_slice(column, slot.element, slot.element + 1, return_fixed_size_list=True).values


def list_values(column: pa.Array, length: int) -> np.ndarray:
    """Return a column of lists as a matrix, with NaN for those that are null."""
    if (row := pc.index(pc.not_equal(pc.list_value_length(column), length), True).as_py()) >= 0:
        raise cells.BadCell(row, f"the list has {len(column[row])} values, and the others {length}")
    flat = column.flatten()
    flat = flat if pa.types.is_floating(flat.type) else flat.cast(pa.float64(), safe=False)
    values = flat.to_numpy(zero_copy_only=False).reshape(-1, length)
    if not column.null_count:
        return values
    filled = np.full((len(column), length), np.nan, values.dtype)
    filled[column.is_valid().to_numpy(zero_copy_only=False)] = values
    return filled


def _list_length(batch: pa.RecordBatch, index: int, field: pa.Field) -> int:
    """Return the length of a column's lists, if they hold numbers and nearly all have one."""
    if not isinstance(field.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return 0
    inner = field.type.value_type
    if not (pa.types.is_primitive(inner) or pa.types.is_decimal(inner)):
        return 0
    lengths = pc.list_value_length(batch.column(index)).drop_null()
    length, count = pc.mode(lengths)[0].as_py().values() if len(lengths) else (0, 0)
    if count < _EQUAL_SHARE * len(lengths):
        return 0
    check_shape((0, length), 8, f"column {field.name!r}")
    return length
