"""Treat a lone estimator and a pipeline alike, and give each step what it takes of a `Dataset`."""

import inspect
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import get_tags

from distml.app.workflow import foreign
from distml.catalog import entry_of
from distml.core.names import as_text
from distml.data.dataset import Dataset
from distml.data.inputs import as_rows, in_fitted_order, query_rows
from distml.data.rows import Rows
from distml.learners.neighbors.classifier import KNeighborsClassifier
from distml.learners.neighbors.nearest import NearestNeighbors
from distml.learners.preprocessing.encoder import TableEncoder
from distml.learners.preprocessing.linear import project

logger = logging.getLogger(__name__)


def steps_of(model: Any) -> list[Any]:
    """Return the estimators that rows pass through, in order. `AutoClassifier` is its winner."""
    if hasattr(model, "best_estimator_") and entry_of(model):
        return steps_of(model.best_estimator_)
    if not isinstance(model, Pipeline):
        return [model]
    steps = [step for _, step in model.steps if step not in (None, "passthrough")]
    return [inner for step in steps for inner in steps_of(step)]


def joined(steps: list[Any]) -> Any:
    """Return the one model that some steps form."""
    return make_pipeline(*steps) if len(steps) > 1 else steps[0]


def is_preparation(step: Any) -> bool:
    """Tell a step that transforms rows without learning from labels, as scaling and PCA do."""
    if not hasattr(step, "transform") or hasattr(step, "predict"):
        return False
    return not (isinstance(step, BaseEstimator) and get_tags(step).target_tags.required)


def column_names(model: Any) -> np.ndarray | None:
    """Return the names of the columns that a model was fitted on, if they had any."""
    return getattr(steps_of(model)[0], "feature_names_in_", None)


def matched(model: Any, data: Dataset) -> Dataset:
    """Return the data with `X` as `Rows` that hold the model's columns, in the model's order."""
    first = steps_of(model)[0]
    if isinstance(first, TableEncoder):
        rows = first.aligned(_as_table(data))
        return replace(data, X=rows, feature_names=column_names(model), schema=first.schema())
    rows = as_rows(data.X) if entry_of(first) else foreign.unchecked_rows(data.X)
    names: Any = rows.names if data.feature_names is None else data.feature_names
    rows = replace(rows, names=None if names is None else tuple(as_text(names)))
    kept = rows.names if column_names(model) is None else column_names(model)
    rows = query_rows(first, rows) if entry_of(first) else in_fitted_order(first, rows)
    return replace(data, X=rows, feature_names=None if kept is None else np.array(kept))


def _as_table(data: Dataset) -> Any:
    """Return the features with whatever the data says of their names and their codes."""
    if hasattr(data.X, "columns") or (data.feature_names is None and data.schema is None):
        return data.X
    return data.described(foreign.unchecked_rows(data.X))


def call(
    method: Callable[..., Any], rows: Rows, data: Dataset, *arguments: Any, **options: Any
) -> Any:
    """Call a method on rows, with the `groups` and `lengths` of the data if it takes them."""
    if data.lengths is None and "lengths" in inspect.signature(method).parameters:
        logger.warning(
            "the data has no `lengths`, so all rows are one sequence; in a table, --sequences "
            "names the column that tells them apart"
        )
    return method(rows, *arguments, **taken_by(method, data), **options)


def taken_by(method: Callable[..., Any], data: Dataset) -> dict[str, np.ndarray]:
    """Return those of `groups` and `lengths` that the data has and a method takes."""
    names = inspect.signature(method).parameters.keys() & {"groups", "lengths"}
    return {name: getattr(data, name) for name in names if getattr(data, name) is not None}


def fit_steps(steps: Sequence[Any], rows: Rows, data: Dataset, **options: Any) -> None:
    """Fit each step on the output of the one before. The last one's `fit` gets the options."""
    for step in steps[:-1]:
        call(step.fit, _input_of(step, rows), data, data.y)
        rows = through([step], rows)
    call(steps[-1].fit, _input_of(steps[-1], rows), data, data.y, **options)


def through(steps: Sequence[Any], rows: Rows) -> Rows:
    """Transform rows by some fitted steps: lazily, if the steps are ours."""
    return foreign.unchecked_rows(_transformed(steps, rows))


def _transformed(steps: Sequence[Any], X: Any) -> Any:
    for step in steps:
        if entry_of(step):  # past any `set_output`
            X = inspect.unwrap(type(step).transform)(step, _input_of(step, X))
        else:
            X = step.transform(_input_of(step, X))
    return X


def _input_of(step: Any, X: Any) -> Any:
    """Only our steps take `Rows`. What passes between two others is left as it is."""
    if not entry_of(step):
        return foreign.in_memory(X, column_names(step)) if isinstance(X, Rows) else X
    if isinstance(step, TableEncoder):
        return X if isinstance(X, Rows) else step.aligned(X)
    return as_rows(X.toarray() if issparse(X) else X)


def embed(steps: Sequence[Any], rows: Rows) -> Rows | None:
    """Lazily map rows to where the metric of some steps is Euclidean, if they have one."""
    if not steps:
        return None
    *before, last = steps
    if hasattr(last, "transform"):
        return through(steps, rows)
    if np.ndim(getattr(last, "components_", 0)) == 2:
        return project(through(before, rows), last.components_, dtype=np.float64)
    is_euclidean = isinstance(last, NearestNeighbors | KNeighborsClassifier)
    return through(before, rows) if before and is_euclidean else None


def apply(model: Any, method: str, data: Dataset) -> Rows:
    """Return what a method of the model's last step, such as "predict", makes of the data."""
    *before, last = steps_of(model)
    if not hasattr(last, method):
        raise ValueError(f"the model ends in {type(last).__name__}, which has no {method}")
    result = call(getattr(last, method), _input_of(last, _transformed(before, data.X)), data)
    return result if isinstance(result, Rows) else Rows.from_array(np.asarray(result))


def describe_steps(steps: list[Any]) -> dict[str, dict[str, Any]]:
    """Return each step's options, and those of its fitted attributes that are single values."""
    described: dict[str, dict[str, Any]] = {}
    for step in steps:
        name = type(step).__name__
        fitted = {key: v for key, v in vars(step).items() if key.endswith("_") and np.isscalar(v)}
        fitted.pop("n_features_in_", None)
        options = step.get_params(deep=False)
        options.pop("callback", None)
        key = f"{name} {len(described) + 1}" if name in described else name
        described[key] = as_plain(options | fitted)
    return described


def as_plain(value: Any) -> Any:
    match value:
        case dict():
            return {str(key): as_plain(item) for key, item in value.items()}
        case list() | tuple():
            return [as_plain(item) for item in value]
        case np.generic():
            return as_plain(value.item())
        case np.ndarray():
            return f"array of shape {value.shape}"
        case BaseEstimator():
            return " ".join(repr(value).split())
    return value if isinstance(value, int | float | str | None) else type(value).__name__
