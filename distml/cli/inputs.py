"""The files that a command reads: its data, and the model that is applied to it."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

from distml.cli.runtime import running
from distml.inputs import checked_rows
from distml.io.atomic import check_output
from distml.io.dataset import Dataset
from distml.io.formats import open_data
from distml.io.layout import Expected, Layout
from distml.io.models import load, load_notes
from distml.io.read import expand
from distml.steps import names_checked, steps_of


def layout_of(arguments: Namespace, **options: Any) -> Layout:
    """Collect the flags that say how to read data. They win over `options`."""
    flags = {field.name: getattr(arguments, field.name, None) for field in fields(Layout)}
    flags["drop"] = tuple(name for names in arguments.drop or () for name in names.split(","))
    return Layout(**options | {name: value for name, value in flags.items() if value is not None})


def check_paths(arguments: Namespace) -> None:
    """Raise before any work is done if an input is missing or the output cannot be written."""
    others = [getattr(arguments, name, None) for name in ("model", "baseline", "label")]
    inputs = [*expand(arguments.data), *filter(None, others)]
    if getattr(arguments, "output", None):
        check_output(arguments.output, inputs)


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
    with running(arguments), names_checked():
        model = load(arguments.model)
        layout = layout_for(model, load_notes(arguments.model), arguments, needs_label)
        with checked_data(arguments.data, layout) as data:
            yield model, data


def layout_for(
    model: Any, notes: dict[str, Any], arguments: Namespace, needs_label: bool
) -> Layout:
    """Read data for a model as its training data was read."""
    first = steps_of(model)[0]
    if not hasattr(first, "n_features_in_"):
        raise ValueError(f"the model in {arguments.model} was saved before it was fitted")
    names = getattr(first, "feature_names_in_", None)
    expected = Expected(
        first.n_features_in_,
        None if names is None else tuple(names),
        notes.get("label"),
        tuple(notes.get("drop", ())),
    )
    images = {name: notes[name] for name in ("resize", "gray") if name in notes}
    return layout_of(arguments, needs_label=needs_label, expected=expected, **images)
