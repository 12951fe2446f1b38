"""The files that a command reads: its data, and the model that is applied to it."""

import inspect
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from distml.app.cli.paths import check_paths, layout_of
from distml.app.cli.runtime import running
from distml.app.model_files import load_with_notes
from distml.app.workflow.steps import column_names, steps_of
from distml.core.names import as_text
from distml.data.dataset import Dataset
from distml.data.importers.formats import open_data
from distml.data.inputs import checked_rows
from distml.data.layout import Expected, Layout
from distml.data.schema import Schema
from distml.learners.preprocessing.encoder import TableEncoder


@contextmanager
def labelled_data(paths: Sequence[str], layout: Layout) -> Iterator[Dataset]:
    """Yield data as it is in its files, and raise if it lacks labels that are needed."""
    with open_data(paths, layout) as data:
        if layout.needs_label and data.y is None:
            raise ValueError(f"{paths[0]} has no labels; say where they are with --label")
        yield data


@contextmanager
def checked_data(paths: Sequence[str], layout: Layout) -> Iterator[Dataset]:
    """Yield rows that raise at a NaN as they are read, unless they go to a model's encoder."""
    with labelled_data(paths, layout) as data:
        rows = data.described(data.X)
        is_encoded = layout.expected and layout.expected.schema.has_gaps
        yield replace(data, X=replace(rows if is_encoded else checked_rows(rows), names=None))


@contextmanager
def model_and_data(arguments: Namespace, *, needs_label: bool) -> Iterator[tuple[Any, Dataset]]:
    """Yield the model, and the data with its columns in the model's order."""
    check_paths(arguments)
    with running(arguments):
        model, notes = load_with_notes(arguments.model)
        layout = layout_for(model, notes, arguments, needs_label)
        with checked_data(arguments.data, layout) as data:
            yield model, data


def reading_notes(layout: Layout, data: Dataset) -> dict[str, Any]:
    """Return what `layout_for` needs to read more data of the same kind."""
    schema = data.schema or Schema()
    notes = {
        "label": data.label_name,
        "drop": [*layout.drop, *filter(None, [layout.groups, layout.id, layout.sequences])],
        **schema.sources,
        "other_columns": {str(index + 1): role for index, role in schema.roles.items()},
        "missing": list(schema.missing),
        "resize": layout.resize,
        "gray": layout.gray,
    }
    return {name: value for name, value in notes.items() if value}


def layout_for(
    model: Any, notes: dict[str, Any], arguments: Namespace, needs_label: bool
) -> Layout:
    """Read data for a model as its training data was read."""
    first, last = steps_of(model)[0], steps_of(model)[-1]
    if not hasattr(first, "n_features_in_"):
        raise ValueError(f"the model in {arguments.model} was saved before it was fitted")
    names = column_names(model)
    takes_lengths = "lengths" in inspect.signature(getattr(last, "predict", last.fit)).parameters
    wanted = ["ids", *["groups"] * needs_label, *["sequences"] * takes_lengths]
    schema = replace(
        first.schema()
        if isinstance(first, TableEncoder)
        else Schema(missing=tuple(notes.get("missing", ()))),
        roles=_roles(notes, wanted),
        sources={field: notes[field] for field in wanted if field in notes},
    )
    expected = Expected(
        first.n_features_in_,
        None if names is None else tuple(names),
        notes.get("label"),
        tuple(notes.get("drop", ())),
        schema,
        tuple(as_text(getattr(last, "classes_", ()))),
        matrix=notes.get("matrix"),
        knows_counters="other_columns" in notes,
    )
    images = {name: notes[name] for name in ("resize", "gray") if name in notes}
    return layout_of(arguments, needs_label=needs_label, expected=expected, **images)


def _roles(notes: dict[str, Any], wanted: list[str]) -> dict[int, str]:
    """Return the training table's other columns. Some files have only the numbers in options."""
    roles = notes.get("other_columns")
    if roles is None:
        roles = dict.fromkeys(notes.get("drop", ()), "dropped") | {notes.get("label", ""): "y"}
        if not all(key.isdecimal() for key in roles):
            return {}
    return {int(k) - 1: role if role in ("y", *wanted) else "dropped" for k, role in roles.items()}
