"""The steps that `distml train` fits: a learner's own, and those that come before it."""

import logging
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from distml.app.workflow.parts import subset
from distml.app.workflow.steps import fit_steps, through
from distml.catalog import resolve
from distml.core.errors import is_heard
from distml.core.labels import encode_labels
from distml.core.names import as_text
from distml.data.dataset import Dataset
from distml.data.distinct import equal_where
from distml.data.inputs import as_rows, checked_rows
from distml.data.rows import Rows
from distml.data.schema import Schema
from distml.data.sentinels import has_sentinels
from distml.data.sources import InMemory
from distml.data.sparse import sparse_matrix
from distml.data.table import Table
from distml.data.wild import named_columns, ordinary_rows, rows_of_these
from distml.learners.neighbors.classifier import Voting
from distml.learners.preprocessing.encoder import TableEncoder
from distml.learners.preprocessing.normalizer import Normalizer
from distml.learners.preprocessing.pca import PCA
from distml.learners.preprocessing.scaler import StandardScaler
from distml.runtime.blas import single_blas_thread
from distml.runtime.settings import fits

logger = logging.getLogger(__name__)
logger.addFilter(is_heard)

_WIDE_COLUMNS = 500
_KEPT_VARIANCE = 0.95
# A share of the variance needs every eigenvector, and of sparse text it would keep most of them.
_VAST_SPARSE_SIZE, _SPARSE_COMPONENTS = 4000, 200
_MOST_COPIES, _FEW_VALUES = 4, 2**20


class Preparation(NamedTuple):
    """The options of `distml train`. A `pca` of None reduces wide rows only, and 0 none."""

    standardize: bool = False
    pca: float | None = None
    normalize: bool = False
    encode: bool = False

    def suited_to(self, table: Dataset, *, sentinels: bool = True) -> tuple["Preparation", Dataset]:
        """Settle whether a whole table needs encoding, so that any part of it is treated alike."""
        rows, schema = table.X, table.schema or Schema()
        if schema.has_gaps and not rows.in_place:
            rows = rows.cached()  # so that looking for gaps costs no second decoding
        encode = bool(schema.codings or (schema.has_gaps and Table(rows).reduce(_count_gaps)))
        encode = encode or (sentinels and has_sentinels(rows))
        _check_pca(self.pca, len(rows) if encode else min(rows.shape))
        return self._replace(encode=encode), replace(table, X=rows if encode else _checked(rows))

    def fit(self, table: Dataset, weights: np.ndarray | None = None) -> tuple[list[Any], Dataset]:
        """Return the fitted steps, and the data as they leave it."""
        if weights is None or not (self.encode or self._steps(table.X)):
            return self._fit_plain(table)
        copies = _copies(weights, table.X.shape[1])
        with rows_of_these(copies):
            steps = self._fit_plain(subset(replace(table, lengths=None), copies))[0]
        rows = through(steps[:1], table.described(table.X)) if self.encode else table.X
        rows = _prepared(steps[self.encode :], rows)
        return steps, replace(table, X=rows, feature_names=None, schema=None)

    def _fit_plain(self, table: Dataset) -> tuple[list[Any], Dataset]:
        encoder, data = [], table
        if self.encode:
            rows = table.described(table.X)
            encoder = [TableEncoder(standardize=self.standardize or "auto").fit(rows)]
            data = replace(table, X=through(encoder, rows), feature_names=None, schema=None)
        steps = self._steps(data.X)
        if steps:
            with named_columns(names_after(encoder, table)):
                data = replace(data, X=self._fitted(steps, data), feature_names=None)
        return [*encoder, *steps], data

    def _steps(self, rows: Rows) -> list[Any]:
        steps: list[Any] = [StandardScaler()] if self.standardize and not self.encode else []
        if self.pca or (self.pca is None and rows.shape[1] > _WIDE_COLUMNS):
            is_vast = sparse_matrix(rows) is not None and min(rows.shape) > _VAST_SPARSE_SIZE
            default = _SPARSE_COMPONENTS if is_vast else _KEPT_VARIANCE
            steps.append(PCA(min(self.pca or default, *rows.shape)))
        return steps + [Normalizer()] * self.normalize

    def _fitted(self, steps: list[Any], data: Dataset) -> Rows:
        """Fit steps that take plain numbers, and return what they make of the rows."""
        # A bad label need not wait for these passes.
        codes = encode_labels(data.y, len(data.X), min_classes=1, any_number=True)[1]
        is_worth_holding = not data.X.in_place and fits(data.X.nbytes)  # decompress it once
        rows = data.X.cached() if is_worth_holding else data.X
        ordinary = ordinary_rows(rows, codes, type(steps[0]).__name__)
        fit_steps(steps, ordinary.rows, Dataset(ordinary.rows, ordinary.codes))
        if not len(ordinary.set_aside):  # else all go on, and so keep their numbers
            rows = ordinary.rows
        for pca in (step for step in steps if isinstance(step, PCA)):
            logger.info(
                "keeping %d principal components of %d columns, with %.1f%% of the variance%s",
                pca.n_components_,
                rows.shape[1],
                100 * pca.explained_variance_ratio_.sum(),
                "" if self.pca else "; --pca 0 turns this off",
            )
        return _prepared(steps, rows)


def _prepared(steps: list[Any], rows: Rows) -> Rows:
    """Keep equal rows equal, for learners to merge. BLAS rounds a row by its place in a block."""
    prepared = through(steps, rows).cached()
    is_multiplied = any(isinstance(step, PCA) for step in steps) and sparse_matrix(rows) is None
    return equal_where(prepared, rows) if is_multiplied else prepared


def learner_steps(name: str, options: dict[str, Any]) -> list[Any]:
    """Return a learner's estimators, each with those of the options that it has.

    A learner that only transforms is followed by a vote, and a vote chooses its own size.
    """
    steps = [resolve(name)()]
    if not hasattr(steps[0], "predict"):
        steps.append(
            resolve("KNeighborsClassifier")(metric=getattr(steps[0], "metric", "euclidean"))
        )
    if hasattr(steps[-1], "kneighbors"):
        options = {"n_neighbors": "auto"} | options
    for step in steps:
        step.set_params(**{key: options[key] for key in options.keys() & step.get_params()})
        inner = [key for key in step.get_params() if key.endswith("__random_state")]
        step.set_params(**dict.fromkeys(inner, options.get("random_state")))
    return steps


def fit_learner(steps: list[Any], data: Dataset, **options: Any) -> None:
    """Fit the steps of a final model, whose probabilities allow for what a map has learned."""
    fit_steps(steps, data.X, data, **options)
    if len(steps) == 2 and isinstance(steps[1], Voting):
        learned = getattr(steps[0], "dual_components_", getattr(steps[0], "components_", ()))
        with single_blas_thread():
            steps[1]._calibrate_after_map(data.X.cached(), np.size(learned))


def encoded(table: Dataset) -> tuple[list[Any], Dataset]:
    """Return a fitted encoder if a table needs one, and the data as plain numbers."""
    preparation, table = Preparation(pca=0).suited_to(table, sentinels=False)
    return preparation.fit(table)


def with_names(steps: list[Any], table: Dataset) -> list[Any]:
    """Tell a model's first step the names of the table's columns."""
    if table.feature_names is not None:
        steps[0].feature_names_in_ = np.array(as_text(table.feature_names), object)
    return steps


def names_after(steps: list[Any], table: Dataset) -> Any:
    """Return the names of the columns that fitted steps make of a table's, if those have any."""
    if table.feature_names is None:
        return None
    names: Any = as_text(table.feature_names)
    for step in steps:
        names = step.get_feature_names_out(names)
    return names


def _copies(weights: np.ndarray, n_columns: int) -> np.ndarray:
    """List each row as often as its weight. Fractions and large weights are scaled to about 1."""
    room = max(_MOST_COPIES * len(weights), _FEW_VALUES // n_columns)
    if (weights % 1).any() or weights.sum() > room:
        weights = np.maximum(np.round(weights / weights[weights > 0].mean()), weights > 0)
    return np.repeat(np.arange(len(weights)), weights.astype(np.intp))


def _checked(rows: Rows) -> Rows:
    if isinstance(rows.source, InMemory):  # checked at once, so that a learner needs no copy
        return replace(as_rows(rows.source.array), guards=rows.guards)
    return checked_rows(rows)


def _count_gaps(block: np.ndarray) -> int:
    return int(np.isnan(block).sum())


def _check_pca(wanted: Any, most: int) -> None:
    """PCA's own message would name n_components, which is a flag of some learners."""
    is_count = type(wanted) is int and 1 <= wanted <= most
    if wanted and not (is_count or (isinstance(wanted, float) and 0 < wanted < 1)):
        raise ValueError(
            f"--pca must be a count up to {most} or a share between 0 and 1, not {wanted!r}"
        )
