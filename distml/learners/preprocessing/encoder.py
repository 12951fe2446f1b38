"""Tables with gaps, categories and dates as plain numbers."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from distml.core.errors import is_heard
from distml.core.names import listed
from distml.core.options import check_count
from distml.core.stored import Stored
from distml.data.arrays import to_dask
from distml.data.inputs import deliver
from distml.data.layout import Expected, Layout
from distml.data.rows import Rows
from distml.data.schema import Coding, Schema
from distml.data.sentinels import find_sentinels, without_sentinels
from distml.data.table import Table
from distml.learners.preprocessing.base import Preprocessor
from distml.learners.preprocessing.outputs import Output, Plan, encoded_block
from distml.learners.preprocessing.survey import (
    Survey,
    centres_and_scales,
    common_categories,
    survey,
)

logger = logging.getLogger(__name__)
logger.addFilter(is_heard)

# Fewer gaps than these are filled without being marked.
_MARKED_ROWS, _MARKED_SHARE = 5, 0.01


@dataclass(eq=False, repr=False, kw_only=True)
class TableEncoder(Preprocessor):
    """Turn a table with gaps, categories, booleans and dates into numbers, from one pass.

    It takes a frame of pandas, polars, Arrow or Dask, an array, or the `X` of `read_data`. A gap
    among numbers gets the median, and a column that has many gains another that marks them. Each
    category gets a column of 0 and 1, and a date counts in days. Free text, and columns that
    mostly name single rows, are left out. A sentinel, such as a -9999 that many rows hold far from
    the rest of its column, is a gap, and costs a second pass.

    Parameters
    ----------
    standardize : {"auto", True, False}
        Whether numbers and dates get mean 0 and variance 1, which no wild value sways. "auto"
        does so if the table has categories or dates, which share no unit with its numbers.
    max_categories : int
        The most that a column keeps. The rarer ones, and any seen once, share one more column.
    categorical : list of str
        A frame's columns to take as categories whatever they hold.
    missing : list of str
        What marks a gap in a frame, besides nulls, NaN, empty cells, `NA`, `?` and their like.
    date_format : str, optional
        Of a frame's dates, as `strptime` takes it, if their text could mean two days.

    Attributes
    ----------
    summary_ : list of str
        A few lines that say what is done to each column.
    codings_ : dict
        The kind, categories and date format of each column that is not of numbers, by its index.
    outputs_ : list of tuple
        For each output, the index of its column and which part of that it holds.
    fill_, mean_, scale_ : ndarray of shape (n_features,)
        What a gap among numbers gets, and what is then subtracted and divided by.
    marks_ : ndarray of shape (n_features,)
        The value that marks a gap: one standard deviation.
    missing_ : tuple of str
        The marks of a gap that `missing`, or the options of reading, named.
    sentinels_ : dict
        The numbers that were found to mark a gap, by the index of their column.
    """

    standardize: bool | str = "auto"
    max_categories: int = 100
    categorical: Sequence[str] = ()
    missing: Sequence[str] = ()
    date_format: str | None = None

    _stored = Stored(
        "summary_",
        "codings_",
        "outputs_",
        "fill_",
        "mean_",
        "scale_",
        "marks_",
        "missing_",
        "sentinels_",
    )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the columns of X, a table of shape (n_rows, n_features)."""
        self._check_options(X)
        rows = self._rows(X, Layout(categories=self.categorical))
        self.n_features_in_ = rows.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if rows.names is not None:
            self.feature_names_in_ = np.array(rows.names, object)
        schema = rows.schema or Schema()
        codings, self.missing_ = schema.codings, schema.missing
        found = survey(rows, codings)
        self.sentinels_ = {
            i: v for i, v in find_sentinels(found.sample).items() if i not in codings
        }
        if self.sentinels_:
            found = survey(without_sentinels(rows, self.sentinels_), codings)
        rows.verify()
        self._choose_outputs(found, dict(codings), len(rows))
        self._choose_scales(found)
        self.summary_ = self._summary(found)
        for line in self.summary_:
            logger.info("%s", line)
        return self

    def transform(self, X: Any) -> Any:
        """Return rows of finite numbers; lazily for a dask array or a Dask frame."""
        rows = without_sentinels(self.aligned(X), self.sentinels_)
        outputs, dtype = list(map(Output._make, self.outputs_)), np.promote_types(rows.dtype, "f4")
        plan = Plan.of(outputs, self.fill_, self.mean_, self.scale_, self.marks_)
        table = Table(rows, Rows.arange(len(rows)))
        result = table.map(encoded_block, plan, tail=(len(outputs),), dtype=dtype)
        return to_dask(result) if hasattr(X, "to_dask_array") else deliver(result, X)

    def aligned(self, X: Any) -> Rows:
        """Return a table as floats in the fitted order, with NaN for gaps and the fitted codes."""
        from distml.data.tables.inputs import in_model_codes

        check_is_fitted(self)
        if isinstance(X, Rows) and X.schema is None:  # which this method has made
            return X
        names = getattr(self, "feature_names_in_", None)
        names = None if names is None else tuple(names)
        expected = Expected(self.n_features_in_, names, schema=self.schema())
        rows = self._rows(X, Layout(expected=expected))
        if (rows.names is None or names is None) and rows.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {rows.shape[1]} features, but TableEncoder is expecting "
                f"{self.n_features_in_} features as input"
            )
        return in_model_codes(rows, expected)

    def schema(self) -> Schema:
        """Return how a table is to be read for this encoder."""
        codings = {index: Coding(*coding) for index, coding in self.codings_.items()}
        return Schema(codings, has_gaps=True, missing=self.missing_)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the outputs, such as `age`, `age is missing` and `island=Dream`."""
        check_is_fitted(self)
        names, codings = self._names(input_features), self.schema().codings
        endings = {"value": "", "gap": " is missing", "other": " is rare"}

        def ending(index: int, part: str | int) -> str:
            return endings[part] if isinstance(part, str) else f"={codings[index].categories[part]}"

        return np.array(
            [names[index] + ending(index, part) for index, part in self.outputs_], object
        )

    def _check_options(self, X: Any) -> None:
        check_count("max_categories", self.max_categories)
        if self.standardize not in ("auto", True, False):
            raise ValueError(f"standardize must be 'auto', True or False, not {self.standardize!r}")
        for name in () if hasattr(X, "columns") else ("categorical", "missing", "date_format"):
            if getattr(self, name):
                raise ValueError(f"{name} is for frames; `read_data` has such an option for files")

    def _rows(self, X: Any, layout: Layout) -> Rows:
        from distml.data.tables.inputs import table_rows

        return table_rows(X, replace(layout, missing=self.missing, date_format=self.date_format))

    def _names(self, given: Any = None) -> list[str]:
        names = getattr(self, "feature_names_in_", None) if given is None else given
        return [f"x{i}" for i in range(self.n_features_in_)] if names is None else list(names)

    def _choose_outputs(self, found: Survey, codings: dict[int, Coding], n_rows: int) -> None:
        outputs: list[Output] = []
        for index, n_gaps in enumerate(found.n_gaps):
            parts: list[str | int] = ["value"]
            is_marked = n_gaps >= max(_MARKED_ROWS, _MARKED_SHARE * n_rows)
            if index in found.counts:
                counts, words = found.counts[index], codings[index].categories
                kept, has_others = common_categories(counts, words, self.max_categories)
                codings[index] = Coding("category", tuple(kept))
                parts, is_marked = [*range(len(kept)), *["other"] * has_others], n_gaps > 0
            if not parts or n_gaps == n_rows or codings.get(index) == Coding("unused"):
                codings[index] = Coding("unused")
            else:
                outputs += [Output(index, part) for part in parts + ["gap"] * bool(is_marked)]
        if not outputs:
            raise ValueError("no column is left for the features: each is empty or free text")
        self.outputs_, self.codings_ = outputs, codings

    def _choose_scales(self, found: Survey) -> None:
        columns = np.array([index for index, part in self.outputs_ if part == "value"], np.intp)
        if len(bad := columns[np.isinf(found.highest[columns] - found.lowest[columns])]):
            raise ValueError(f"X has infinity in column {self._names()[bad[0]]!r}")
        self.fill_, self.mean_, self.scale_ = centres_and_scales(found, columns)
        self.marks_ = np.ones(self.n_features_in_)
        has_units = any(coding.kind != "unused" for coding in self.schema().codings.values())
        if not (has_units if self.standardize == "auto" else self.standardize):
            self.marks_, self.mean_, self.scale_ = self.scale_, 0 * self.marks_, self.marks_
        elif self.standardize == "auto":  # a rare flag would else outweigh every other column
            is_binary = np.isin(np.nan_to_num(found.sample), (0, 1)).all(axis=0)
            is_flag = is_binary & (found.highest == 1)
            self.mean_[is_flag], self.scale_[is_flag] = 0, 1

    def _summary(self, found: Survey) -> list[str]:
        has_names, outputs = hasattr(self, "feature_names_in_"), set(self.outputs_)
        columns: dict[str, list[str]] = {}
        for index, name in enumerate(self._names()):
            for fate in self._fates(index, found, outputs):
                columns.setdefault(fate, []).append(name if has_names else f"column {index + 1}")
        return [f"{fate}: {listed(names)}" for fate, names in sorted(columns.items())]

    def _fates(self, index: int, found: Survey, outputs: set[Output]) -> Iterator[str]:
        kind = self.codings_[index].kind if index in self.codings_ else "number"
        if kind == "unused":
            is_empty = np.isnan(found.highest[index])
            yield f"left out, as {'empty' if is_empty else 'free text or names of rows'}"
        elif kind == "category":
            others = ", and one for the rare ones" * ((index, "other") in outputs)
            yield f"a column of 0 and 1 for each category{others}"
        elif found.n_gaps[index]:
            mark = ", and a column that marks them" * ((index, "gap") in outputs)
            yield f"gaps get the median{mark}"
        for sentinel in self.sentinels_.get(index, ()):
            yield f"{sentinel:.7g} marks a gap"
        if kind == "date":
            yield "dates, counted in days"
        if self.scale_[index] != 1:
            yield "scaled to variance 1"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
