"""`--weights`: one number for each row, read apart from the features."""

import re
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from distml.app.cli.inputs import labelled_data
from distml.app.cli.paths import layout_of
from distml.core.names import as_text
from distml.core.weights import checked_weights
from distml.data.dataset import Dataset
from distml.data.importers.formats import open_data
from distml.data.importers.signatures import format_of
from distml.data.layout import FORMATS, Layout
from distml.data.locations import locate


@contextmanager
def weighted_data(
    arguments: Namespace, layout: Layout
) -> Iterator[tuple[Dataset, Layout, np.ndarray | None]]:
    """Yield labelled data, the layout that it was read by, and any weights."""
    name, paths = getattr(arguments, "weights", None), arguments.data
    if (weights := read_weights(arguments)) is not None and _is_table(paths, layout):
        layout = replace(layout, drop=(*layout.drop, arguments.weights))
    with labelled_data(paths, layout) as data:
        if data.feature_names is not None and name in as_text(data.feature_names):
            raise ValueError(f"the weights {name!r} are also a feature; add --drop {name}")
        yield data, layout, weights


def read_weights(arguments: Namespace) -> np.ndarray | None:
    """Return the weights that `--weights` names, if it was given."""
    if (name := getattr(arguments, "weights", None)) is None:
        return None
    paths, layout = arguments.data, layout_of(arguments)
    read = _column if _is_table(paths, layout) else _vector
    try:
        values = read(paths, layout, name)
        return checked_weights(values, len(values))
    except (ValueError, FileNotFoundError) as error:
        raise ValueError(_reworded(error, name)) from None


def _is_table(paths: list[str], layout: Layout) -> bool:
    return "categories" in FORMATS[format_of(locate(paths)[0], layout)].options


def _column(paths: list[str], layout: Layout, name: str) -> np.ndarray:
    alone = replace(layout, features=name, drop=(), categories=(), needs_label=False)
    with open_data(paths, alone) as data:
        if data.X.shape[1] != 1 or (data.schema and data.schema.codings):
            raise ValueError("it must be one column of numbers")
        return data.X.to_numpy()[:, 0]


def _vector(paths: list[str], layout: Layout, name: str) -> Any:
    """Beside arrays, weights are kept as groups are: in a dataset or a file of their own."""
    if name.isdecimal():
        raise ValueError("beside arrays it must name a dataset or a file")
    with open_data(paths, replace(layout, groups=name)) as data:
        return data.groups


def _reworded(error: Exception, name: str) -> str:
    """Name the flag that was given, and not those that the weights were read by."""
    text = re.sub(r"\b(sample_weight|groups(?= has))\b", "it", str(error)).partition("; mend it")[0]
    text = text.replace("--features", "--weights").replace("--groups", "--weights")
    return text if "--weights" in text else f"--weights {name}: {text}"
