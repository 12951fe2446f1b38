"""What a column holds, as far as a table's first rows show."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from distml.data.tables import cells

Kind = Literal["whole", "fraction", "boolean", "date", "text", "empty", "other"]
NUMBERS = ("whole", "fraction")

# Words among numbers are slips up to this count or this share of the cells.
_FEW_SLIPS, _SLIP_SHARE = 3, 0.2
# In a scale of few steps, such as 0, 1, 2 and 3+, each word has this count and share at least.
_STEPS, _STEP_ROWS, _STEP_SHARE = 12, 5, 0.04
_DATE_SAMPLE = 200

# So many values would differ by chance less than once in e to this power.
_CHANCE = 12


def kind_of(column: pa.Array, gaps: Sequence[str], date_format: str = "") -> Kind:
    """A column with a few words among its numbers is of numbers, so that the words are reported."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return "text"
    if pa.types.is_integer(kind) or pa.types.is_duration(kind) or pa.types.is_time(kind):
        return "whole"
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return _kind_of_numbers(column.cast(pa.float64(), safe=False))
    if pa.types.is_boolean(kind):
        return "boolean"
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return "date"
    try:
        return _kind_of_text(column, gaps, date_format)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # such as a struct, or a picture's bytes
        return "other"


def _kind_of_numbers(numbers: pa.Array) -> Kind:
    values = np.from_dlpack(numbers.drop_null())
    if not len(values := values[~np.isnan(values)]):
        return "empty"
    return "whole" if (values == np.floor(values)).all() else "fraction"


def _kind_of_text(column: pa.Array, gaps: Sequence[str], date_format: str) -> Kind:
    if cells.is_text(column.type) and (numbers := cells.bare_numbers(column)) is not None:
        return _kind_of_numbers(numbers)
    distinct, counts = pc.value_counts(cells.words(column, gaps).drop_null()).flatten()
    if not len(distinct):
        return "empty"
    if cells.are_booleans(distinct):
        return "boolean"
    is_number = cells.is_number(distinct)
    if _are_numbers(np.from_dlpack(counts), is_number.to_numpy(zero_copy_only=False)):
        has_fraction = pc.match_substring_regex(distinct.filter(is_number), "[.,][0-9]*[1-9]|%")
        return "fraction" if pc.any(has_fraction).as_py() else "whole"
    return "date" if cells.date_formats(spread_of(distinct), date_format) else "text"


def _are_numbers(counts: np.ndarray, is_number: np.ndarray) -> bool:
    words, n_cells = counts[~is_number], counts.sum()
    if not len(words):
        return True
    if len(counts) <= _STEPS and words.min() >= max(_STEP_ROWS, _STEP_SHARE * n_cells):
        return False
    if len(words) <= _FEW_SLIPS and is_number.sum() > _STEPS:  # such as "unknown", however often
        return True
    return 2 * words.sum() <= n_cells and words.sum() <= max(_FEW_SLIPS, _SLIP_SHARE * n_cells)


def spread_of(distinct: pa.Array) -> list[str]:
    """Return some words from all over a column, which may be sorted."""
    picked = np.random.default_rng(0).permutation(len(distinct))[:_DATE_SAMPLE]
    return distinct.take(picked).to_pylist()


def is_counter(values: np.ndarray) -> bool:
    """Tell whole numbers that all differ where measurements could not: row numbers in any order."""
    if len(values) < 2 or not np.isfinite(values).all():
        return False
    # This many pairs would be equal, if the values were drawn from their range.
    pairs = len(values) ** 2 / (2 * (np.ptp(values) + 1))
    return bool(pairs >= _CHANCE and len(np.unique(values)) == len(values))


def could_be_classes(counts: np.ndarray) -> bool:
    """Tell from the rows that each value has whether a column could be of labels."""
    is_few = len(counts) <= 10
    return is_few or bool(np.mean(counts == 1) <= 0.2 and 2 * len(counts) <= counts.sum())
