"""The files that a command reads: its data, and the model that is applied to it."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from distml.app.cli.paths import check_paths, layout_of
from distml.app.cli.runtime import running
from distml.app.model_files import load_with_notes
from distml.app.workflow.steps import column_names, steps_of
from distml.data.dataset import Dataset
from distml.data.importers.formats import open_data
from distml.data.inputs import checked_rows
from distml.data.layout import Expected, Layout


@contextmanager
def checked_data(paths: Sequence[str], layout: Layout) -> Iterator[Dataset]:
    """Yield data whose rows raise at a NaN or an infinity as they are read."""
    with open_data(paths, layout) as data:
        if layout.needs_label and data.y is None:
            raise ValueError(f"{paths[0]} has no labels; say where they are with --label")
        yield replace(data, X=checked_rows(data.X))


@contextmanager
def model_and_data(arguments: Namespace, *, needs_label: bool) -> Iterator[tuple[Any, Dataset]]:
    """Yield the model, and the data with its columns in the model's order."""
    check_paths(arguments)
    with running(arguments):
        model, notes = load_with_notes(arguments.model)
        layout = layout_for(model, notes, arguments, needs_label)
        with checked_data(arguments.data, layout) as data:
            yield model, data


def layout_for(
    model: Any, notes: dict[str, Any], arguments: Namespace, needs_label: bool
) -> Layout:
    """Read data for a model as its training data was read."""
    first = steps_of(model)[0]
    if not hasattr(first, "n_features_in_"):
        raise ValueError(f"the model in {arguments.model} was saved before it was fitted")
    names = column_names(model)
    expected = Expected(
        first.n_features_in_,
        None if names is None else tuple(names),
        notes.get("label"),
        tuple(notes.get("drop", ())),
    )
    images = {name: notes[name] for name in ("resize", "gray") if name in notes}
    return layout_of(arguments, needs_label=needs_label, expected=expected, **images)
