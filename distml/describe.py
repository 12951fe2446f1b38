"""What a model file or a data file holds, as plain values."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from distml.io.atomic import PathLike
from distml.io.formats import format_of, open_data
from distml.io.layout import Layout
from distml.io.models import load, load_notes
from distml.io.names import as_text
from distml.io.read import expand, list_members
from distml.io.source import open_hdf5
from distml.io.streams import blamed_on
from distml.steps import steps_of


def describe_model(path: PathLike) -> dict[str, Any]:
    """Return a model's columns, classes, steps, and what is known of its training."""
    steps, notes = steps_of(load(path)), load_notes(path)
    facts: dict[str, Any] = {"kind": "model", "columns": getattr(steps[0], "n_features_in_", None)}
    for step, name in ((steps[0], "feature_names_in_"), (steps[-1], "classes_")):
        if hasattr(step, name):
            facts[name.removesuffix("_").removesuffix("_in")] = as_text(getattr(step, name))
    versions = notes.pop("versions", {})
    return _plain(facts | {"steps": describe_steps(steps), "training": notes, "versions": versions})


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
        described[key] = _plain(options | fitted)
    return described


def describe_data(path: PathLike, layout: Layout) -> dict[str, Any]:
    """Return the size of some data, its columns and how many rows each class has.

    Where it is not clear how to read the rows, return why, and the datasets of an HDF5 file.
    """
    path = expand(path)[0]
    facts: dict[str, Any] = {"kind": "data", "format": format_of(path, layout)}
    if facts["format"] == "hdf5":
        with open_hdf5(path) as file, blamed_on(path):
            members = list_members(file)
        facts["datasets"] = {name: f"{m.shape} {m.dtype}" for name, m in members.items()}
    try:
        return facts | _describe_rows(path, layout)
    except ValueError as error:
        with suppress(ValueError):
            return facts | _describe_rows(path, replace(layout, needs_label=False))
        if "datasets" in facts:
            return facts | {"to read it": str(error)}
        raise


def _describe_rows(path: PathLike, layout: Layout) -> dict[str, Any]:
    with open_data([path], layout) as data:
        n_rows, n_columns = data.X.shape
    facts = {"rows": n_rows, "columns": n_columns, "type": str(data.X.dtype)}
    if data.feature_names is not None:
        facts["feature_names"] = as_text(data.feature_names)
    if data.label_name is not None:
        facts["label"] = data.label_name
    if data.groups is not None:
        facts["groups"] = len(np.unique(data.groups))
    if data.lengths is not None:
        facts["sequences"] = len(data.lengths)
    if data.y is not None:
        classes, counts = np.unique(data.y, return_counts=True)
        facts["classes"] = dict(zip(as_text(classes), counts.tolist(), strict=True))
    return facts


def _plain(value: Any) -> Any:
    match value:
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [_plain(item) for item in value]
        case np.generic():
            return _plain(value.item())
        case np.ndarray():
            return f"array of shape {value.shape}"
        case BaseEstimator():
            return " ".join(repr(value).split())
    return value if isinstance(value, int | float | str | None) else type(value).__name__
