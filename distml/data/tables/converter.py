"""A table's features as floats, batch by batch, with NaN for gaps and codes for categories."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distml.data.layout import Layout
from distml.data.schema import MAX_CATEGORIES, UNLISTED, Coding
from distml.data.tables import cells
from distml.data.tables.cells import BadCell, Spelling
from distml.data.tables.kinds import Kind, kind_of, spread_of
from distml.data.tables.sample import Sample, Slot, list_values

_LONGEST_CATEGORY = 200
_CODINGS: dict[Kind, Coding] = {
    "text": Coding("category"),
    "date": Coding("date"),
    "empty": Coding("empty"),
    "other": Coding("unused"),
}
_NO_GAPS = "the value is missing, and the model was trained without gaps; fill it in"


class Converter:
    """Must `learn` from each batch before it makes that batch's `matrix`.

    `features` are indices among the sample's columns. They are coded as `layout.expected` says,
    or else by what the sample holds.
    """

    def __init__(self, sample: Sample, features: Sequence[int | None], layout: Layout) -> None:
        expected = layout.expected
        self.slots = [None if index is None else sample.slots[index] for index in features]
        self.titles = ["" if index is None else sample.names.title(index) for index in features]
        self.spelling = Spelling(tuple(sample.gaps))
        self.is_for_model = bool(expected and expected.is_model)
        self.allows_gaps = not (expected and expected.is_model) or expected.schema.has_gaps
        self.has_gaps = bool(expected and not expected.is_model and expected.schema.has_gaps)
        self.codings = _codings(sample, features, layout)
        self.dtype = self._float_type(sample.batch)
        self._date_format = layout.date_format
        self._undated = {i for i, coding in self.codings.items() if coding.kind == "date"}
        self._listed: dict[int, pa.Array] = {}

    def columns(self) -> set[int]:
        """Return the columns of a batch that are read."""
        return {slot.column for _, slot in self._used_slots()}

    def _used_slots(self) -> Iterator[tuple[int, Slot]]:
        for index, slot in enumerate(self.slots):
            if slot and (index not in self.codings or self.codings[index].kind != "unused"):
                yield index, slot

    def number_columns(self) -> set[int]:
        return {slot.column for i, slot in enumerate(self.slots) if slot and i not in self.codings}

    def coded_columns(self) -> set[int]:
        """Return the columns that `learn` needs."""
        return self.columns() - self.number_columns()

    def learn(self, batch: pa.RecordBatch) -> None:
        """Note new categories, and what the columns that were empty so far turn out to hold."""
        for index, coding in list(self.codings.items()):
            if coding.kind != "unused" and (slot := self.slots[index]):
                with _blamed_on(index):
                    self._learn_column(index, batch.column(slot.column))

    def _learn_column(self, index: int, column: pa.Array) -> None:
        if self.codings[index].kind == "empty":
            kind = kind_of(column, self.spelling.gaps, self._date_format or "")
            if kind not in _CODINGS:
                del self.codings[index]
                return
            self.codings[index] = _CODINGS[kind]
            self._undated |= {index} if kind == "date" else set()
        if index in self._undated and cells.is_text(column.type):
            self._learn_date_format(index, column)
        elif self.codings[index].kind == "category":
            self._learn_categories(index, column)

    def _learn_date_format(self, index: int, column: pa.Array) -> None:
        words = cells.words(column, self.spelling.gaps)
        if sample := spread_of(words.drop_null().unique()):
            given = self._date_format or self.codings[index].date_format
            formats = cells.date_formats(sample, given) or [given]
            if {form[:2] for form in formats} >= {"%d", "%m"}:
                choices = " or ".join(f"--date-format {form}" for form in formats)
                fault = f"{sample[0]!r} may have the day or the month first; give {choices}"
                raise BadCell(pc.index(words, sample[0]).as_py(), fault)
            self.codings[index] = Coding("date", date_format=formats[0])
            self._undated.remove(index)

    def _learn_categories(self, index: int, column: pa.Array) -> None:
        known = self.codings[index].categories
        if index not in self._listed:
            self._listed[index] = pa.array(known, pa.large_string())
        distinct = self._words(column.unique()).drop_null().unique()
        new = distinct.filter(pc.invert(pc.is_in(distinct, self._listed[index])))
        if len(known) + len(new) > MAX_CATEGORIES and not self.is_for_model:
            self.codings[index] = Coding("unused")
            del self._listed[index]
        elif len(new := new[: MAX_CATEGORIES - len(known)]):
            self._listed[index] = pa.concat_arrays([self._listed[index], new])
            self.codings[index] = Coding("category", (*known, *new.to_pylist()))

    def _words(self, column: pa.Array) -> pa.Array:
        try:
            words = cells.words(column, self.spelling.gaps)
        except pa.ArrowNotImplementedError:  # such as the intervals that pandas.cut makes
            kind = getattr(column.type, "value_type", column.type)
            raise BadCell(0, f"categories must be words or numbers, not {kind}") from None
        return pc.utf8_slice_codeunits(words, 0, _LONGEST_CATEGORY)

    def matrix(self, batch: pa.RecordBatch) -> np.ndarray:
        """Return the features, or raise a `BadCell` whose column is an index among them."""
        blocks = list(self._blocks(batch))
        if len(blocks) == 1 and blocks[0][0] == list(range(len(self.slots))):
            X = blocks[0][1].astype(self.dtype, copy=False)
        else:
            X = np.zeros((len(batch), len(self.slots)), self.dtype)
            for indices, values in blocks:
                X[:, indices] = values
        if sentinels := self._sentinels():
            is_number = [index not in self.codings for index in range(len(self.slots))]
            X = np.where(np.isin(X, np.array(sentinels, X.dtype)) & is_number, np.nan, X)
        if not np.isfinite(X).all():
            self._check_gaps(X)
        return X

    def _blocks(self, batch: pa.RecordBatch) -> Iterator[tuple[list[int], np.ndarray]]:
        """Yield the values of each column of lists, and those of all other columns together."""
        lists: dict[Slot, dict[int, int]] = {}
        columns, float_type = {}, pa.from_numpy_dtype(self.dtype)
        for index, slot in self._used_slots():
            if slot.length:
                lists.setdefault(Slot(slot.column, 0, slot.length), {})[index] = slot.element
                continue
            columns[index] = column = batch.column(slot.column)
            if column.type != float_type or index in self.codings:
                with _blamed_on(index):
                    column = self._floats(index, column)
                is_final = column.type == float_type  # a call of Arrow's costs even then
                columns[index] = column if is_final else column.cast(float_type, safe=False)
        for slot, elements in lists.items():
            with _blamed_on(min(elements)):
                values = list_values(batch.column(slot.column), slot.length)
            is_whole = list(elements.values()) == list(range(slot.length))
            yield list(elements), values if is_whole else values[:, list(elements.values())]
        if columns:
            yield list(columns), _side_by_side(list(columns.values()))

    def _floats(self, index: int, column: pa.Array) -> pa.Array:
        coding = self.codings.get(index)
        if coding is None and (cells.is_text(column.type) or pa.types.is_dictionary(column.type)):
            return cells.to_numbers(column, self.spelling)
        if coding is None:
            return _as_numbers(column)
        if coding.kind == "date":
            return cells.to_days(column, coding.date_format, self.spelling.gaps)
        if coding.kind == "empty":
            return pa.nulls(len(column))
        coded = column.dictionary_encode()
        words = self._words(coded.dictionary)
        codes = pc.index_in(words, self._listed[index]).fill_null(UNLISTED)
        return pc.if_else(words.is_valid(), codes, None).take(coded.indices)

    def _sentinels(self) -> list[float]:
        """Return the numbers that were named as gaps, such as -9999."""
        named = [word for word in self.spelling.gaps if word not in cells.GAPS]
        numbers = (cells.bare_numbers(pa.array([word])) for word in named)
        return [number[0].as_py() for number in numbers if number is not None]

    def _check_gaps(self, X: np.ndarray) -> None:
        self.has_gaps = True
        if (is_bad := np.isinf(X) if self.allows_gaps else ~np.isfinite(X)).any():
            row, index = np.unravel_index(np.argmax(is_bad), X.shape)
            fault = "it is not a finite number; mend it, or give --missing inf if it marks a gap"
            raise BadCell(int(row), _NO_GAPS if np.isnan(X[row, index]) else fault, int(index))

    def _float_type(self, batch: pa.RecordBatch) -> np.dtype:
        """Keep the precision of a table that is all float16 or float32."""
        kinds = {batch.field(slot.column).type for slot in self.slots if slot}
        kinds = {getattr(kind, "value_type", kind) for kind in kinds}
        if self.codings or not kinds <= {pa.float16(), pa.float32()}:
            return np.dtype(np.float64)
        return np.dtype(np.float16 if kinds == {pa.float16()} else np.float32)


def _codings(sample: Sample, features: Sequence[int | None], layout: Layout) -> dict[int, Coding]:
    declared = sample.require(layout.categories, "--categories")
    known = layout.expected.schema.codings if layout.expected else None
    for index in declared:
        if index not in features or sample.slots[index].length:
            raise ValueError(f"--categories: {sample.names.title(index)} is not a single feature")
        if known is not None and features.index(index) not in known:
            raise ValueError(
                f"--categories: the model takes {sample.names.title(index)} as numbers"
            )
    if known is not None:
        return dict(known)
    kinds = {
        position: "text" if index in declared else sample.kind(index)
        for position, index in enumerate(features)
        if index is not None and not sample.slots[index].length
    }
    return {position: _CODINGS[kind] for position, kind in kinds.items() if kind in _CODINGS}


def _as_numbers(column: pa.Array) -> pa.Array:
    """Durations and times of day count in seconds."""
    if pa.types.is_duration(column.type) or pa.types.is_time(column.type):
        exact = pa.duration("us") if pa.types.is_duration(column.type) else pa.time64("us")
        ticks = column.cast(exact, safe=False).cast(pa.int64())
        return pc.divide(ticks.cast(pa.float64(), safe=False), 1e6)
    try:
        return column.cast(pa.float64(), safe=False)
    except pa.ArrowNotImplementedError:
        raise BadCell(0, f"numbers are needed, not {column.type}") from None


def _side_by_side(columns: list[pa.Array]) -> np.ndarray:
    if columns[0].type == pa.float16():  # which Arrow makes no tensor of
        return np.column_stack([column.to_numpy(zero_copy_only=False) for column in columns])
    return np.asarray(pa.record_batch(columns, [""] * len(columns)).to_tensor(null_to_nan=True))


@contextmanager
def _blamed_on(index: int) -> Iterator[None]:
    try:
        yield
    except BadCell as error:
        raise BadCell(error.row, error.fault, index) from None


@contextmanager
def cells_named(place: Callable[[int], str], titles: Sequence[str]) -> Iterator[None]:
    """Report a bad cell by the place of its row and the title of its column."""
    try:
        yield
    except BadCell as error:
        raise ValueError(f"{place(error.row)}, {titles[error.column]}: {error.fault}") from None
