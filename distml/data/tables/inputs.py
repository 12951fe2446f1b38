"""Any table as `Rows` that may have gaps and codes, and those in a model's columns and codes."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

from distml.core.masks import nan_filled
from distml.core.names import meaning_of
from distml.data.columns import kept_columns
from distml.data.hdf5.rows import lazy_rows
from distml.data.inputs import as_rows, refuse_lazy_frame
from distml.data.layout import Expected, Layout
from distml.data.rows import Rows
from distml.data.schema import UNLISTED, Coding, Schema
from distml.data.tables.frames import frame_rows


def table_rows(X: Any, layout: Layout) -> Rows:
    """Return a frame, an array or a file's rows with a schema. NaN and infinity are let through."""
    refuse_lazy_frame(X)
    if hasattr(X, "columns"):
        return frame_rows(X, layout)
    if issparse(X):
        rows = as_rows(X)
    elif (lazy := lazy_rows(X)) is not None:
        rows = lazy
    else:
        X = np.array(X, object) if _has_words(X) else nan_filled(X)
        array = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        rows = frame_rows(array, layout) if array.dtype.kind in "OSUTM" else Rows.from_array(array)
    if len(rows.shape) != 2 or 0 in rows.shape or rows.dtype.kind not in "biuf":
        raise ValueError(f"X must have rows and columns, not {rows.dtype} of shape {rows.shape}")
    return replace(rows, schema=rows.schema or Schema())


def _has_words(X: Any) -> bool:
    """NumPy would spell out the numbers of a list that also has text, and pad them all."""
    return isinstance(X, list | tuple) and np.asarray(X[:1]).dtype.kind in "OSU"


def in_model_codes(rows: Rows, expected: Expected) -> Rows:
    """Pick a model's columns, and give their categories the model's codes or `UNLISTED`."""
    schema = rows.schema or Schema()
    if rows.names is not None and rows.names != (expected.feature_names or rows.names):
        columns = kept_columns(np.array(rows.names), len(rows.names), Layout(expected=expected))[0]
        rows, schema = rows if columns is None else rows.take_columns(columns), schema.take(columns)
    tables = {}
    for index in sorted({*schema.codings, *expected.schema.codings}):
        found, wanted = schema.codings.get(index), expected.schema.codings.get(index)
        title = repr(expected.feature_names[index]) if expected.feature_names else index + 1
        if found != wanted and (table := _code_table(found, wanted, f"column {title}")):
            tables[index] = table
    if tables and rows.shape[1] == expected.n_features:
        dtype = np.promote_types(rows.dtype, np.float32)
        rows = rows.map(_recoded, tables, tail=rows.shape[1:], dtype=dtype, rowwise=True)
    return replace(rows, names=None, schema=None)


def _code_table(found: Coding | None, wanted: Coding | None, title: str) -> Any:
    """Return the sorted floats that a column may hold and the code of each, if they differ."""
    kind, wanted_kind = (coding.kind if coding else "number" for coding in (found, wanted))
    if wanted_kind == "unused" or kind == "empty" or kind == wanted_kind == "date":
        return None
    if wanted is not None and wanted_kind == "category":
        codes = {word: code for code, word in enumerate(wanted.categories)}
        meanings = {_meaning(word): code for word, code in codes.items()}
        if found is not None and kind == "category":
            words = found.categories
            table = [codes.get(word, meanings.get(_meaning(word), UNLISTED)) for word in words]
            return np.arange(-1.0, len(words)), np.array([UNLISTED, *table])
        numbers = sorted(item for item in meanings.items() if isinstance(item[0], float))
        if kind == "number" and numbers:
            return tuple(map(np.array, zip(*numbers, strict=True)))
    holds = {"number": "numbers", "date": "dates", "category": "categories", "unused": "free text"}
    raise ValueError(f"{title} has {holds[kind]}, but had {holds[wanted_kind]} in training")


def _meaning(word: str) -> str | float:
    """A new spelling, such as Red for red or 2.0 for 2, stands for the category that it means."""
    meaning = meaning_of(word)
    return (
        {"false": 0.0, "true": 1.0}.get(meaning, meaning)
        if isinstance(meaning, str)
        else float(meaning)
    )


def _recoded(block: np.ndarray, tables: dict[int, tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    block = block.astype(np.promote_types(block.dtype, np.float32))
    for index, (values, codes) in tables.items():
        column = block[:, index]
        places = np.minimum(np.searchsorted(values, column), len(values) - 1)
        found = np.where(values[places] == column, codes[places], UNLISTED)
        block[:, index] = np.where(np.isnan(column), np.nan, found)
    return block
