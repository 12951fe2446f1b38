"""`distml info`: what a model file or a data file holds."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from distml.app.cli.compare import table_lines
from distml.app.cli.messages import Result
from distml.app.cli.paths import layout_of
from distml.app.cli.runtime import running
from distml.app.comparison.table import comparison_of
from distml.app.model_files import is_model_file, load_with_notes
from distml.app.workflow.steps import as_plain, describe_steps, steps_of
from distml.core.names import as_text
from distml.core.vectors import factorized
from distml.data.hdf5.files import open_hdf5
from distml.data.hdf5.read import list_members
from distml.data.importers.formats import check_options, open_data
from distml.data.importers.signatures import format_of
from distml.data.layout import Layout
from distml.data.locations import locate
from distml.data.paths import PathLike, blamed_on

_LISTED = 12


def info(arguments: Namespace) -> Result:
    with running(arguments):
        if is_model_file(arguments.file):
            facts = _describe_model(arguments.file)
        else:
            facts = _describe_data(arguments.file, layout_of(arguments))
    lines = list(_outline({key: value for key, value in facts.items() if key != "comparison"}))
    if "comparison" in facts:
        lines += ["comparison:", *(f"  {line}" for line in table_lines(facts["comparison"]))]
    return Result(facts, lines)


def _outline(facts: dict[str, Any], indent: str = "") -> Iterator[str]:
    entries = list(facts.items())
    shown = entries[: 2 * _LISTED] if indent else entries
    for name, value in shown:
        if isinstance(value, dict):
            yield f"{indent}{name}:"
            yield from _outline(value, f"{indent}  ")
        elif isinstance(value, list):
            rest = f", and {len(value) - _LISTED:,} more" if len(value) > _LISTED else ""
            yield f"{indent}{name}: {', '.join(map(str, value[:_LISTED]))}{rest}"
        else:
            yield f"{indent}{name}: {value}"
    if len(shown) < len(entries):
        yield f"{indent}and {len(entries) - len(shown):,} more"


def _describe_model(path: PathLike) -> dict[str, Any]:
    """Return a model's columns, classes, steps, and what is known of its training."""
    model, notes = load_with_notes(path)
    steps = steps_of(model)
    facts: dict[str, Any] = {"kind": "model", "columns": getattr(steps[0], "n_features_in_", None)}
    for step, name in ((steps[0], "feature_names_in_"), (steps[-1], "classes_")):
        if hasattr(step, name):
            facts[name.removesuffix("_").removesuffix("_in")] = as_text(getattr(step, name))
    if comparison := comparison_of(model, notes):
        facts["comparison"] = comparison
    versions, _ = notes.pop("versions", {}), notes.pop("learner_seconds", None)
    return as_plain(
        facts | {"steps": describe_steps(steps), "training": notes, "versions": versions}
    )


def _describe_data(path: PathLike, layout: Layout) -> dict[str, Any]:
    """Return the size of some data, its columns and how many rows each class has.

    Where it is not clear how to read the rows, return why, and the datasets of an HDF5 file.
    """
    path = locate(path)[0]
    check_options([path], layout)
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
    titles = {"category": "categories", "date": "dates", "empty": "empty", "unused": "free text"}
    for index, coding in sorted(data.schema.codings.items()) if data.schema else ():
        name = index + 1 if data.feature_names is None else facts["feature_names"][index]
        facts.setdefault(titles[coding.kind], []).append(name)
    if data.label_name is not None:
        facts["label"] = data.label_name
    if data.groups is not None:
        facts["groups"] = len(factorized(data.groups)[0])
    if data.lengths is not None:
        facts["sequences"] = len(data.lengths)
    if data.y is not None:
        classes, codes = factorized(data.y)
        facts["classes"] = dict(zip(as_text(classes), np.bincount(codes).tolist(), strict=True))
    return facts
