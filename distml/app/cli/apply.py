"""`distml predict`, `transform` and `neighbors`: a model's answers, streamed to a table."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from distml.app.cli.inputs import checked_data, model_and_data
from distml.app.cli.messages import Result
from distml.app.cli.paths import check_paths, layout_of
from distml.app.cli.runtime import running
from distml.app.model_files import is_model_file
from distml.app.workflow.steps import apply, embed, steps_of, through
from distml.catalog import resolve
from distml.core.names import as_text
from distml.core.progress import tracked
from distml.data.dataset import Dataset
from distml.data.export import Headings, is_hdf5_name, write_table, writer_for
from distml.data.hdf5.write import Block
from distml.data.layout import Expected
from distml.data.rows import Rows
from distml.runtime.streaming import in_waves


def predict(arguments: Namespace) -> Result | None:
    _check_format(arguments)
    with model_and_data(arguments, needs_label=False) as (model, data):
        results, headings = {"predicted": apply(model, "predict", data)}, {}
        if arguments.probabilities:
            results["probability"] = apply(model, "predict_proba", data)
            classes = as_text(steps_of(model)[-1].classes_)
            headings["probability"] = [f"probability_{name}" for name in classes]
        return _write(arguments, results, {"ids": data.ids}, headings)


def transform(arguments: Namespace) -> Result | None:
    _check_format(arguments)
    with model_and_data(arguments, needs_label=False) as (model, data):
        if (mapped := embed(steps_of(model), data.X)) is None:
            name = type(steps_of(model)[-1]).__name__
            raise ValueError(f"this {name} has no single learned metric to transform by")
        copied = {"ids": data.ids, "groups": data.groups, "y": data.y}
        headings = {"y": [data.label_name or "label"]}
        return _write(arguments, {"X": mapped}, copied, headings, data.lengths)


def neighbors(arguments: Namespace) -> Result | None:
    _check_format(arguments)
    opened = _search_in_model if is_model_file(arguments.model) else _search_in_data
    with opened(arguments) as (search, queries):
        distances, indices = search.kneighbors(queries.X, n_neighbors=arguments.n_neighbors)
        results = {"neighbors": indices, "distances": distances}
        return _write(arguments, results, {"ids": queries.ids}, {})


@contextmanager
def _search_in_model(arguments: Namespace) -> Iterator[tuple[Any, Dataset]]:
    with model_and_data(arguments, needs_label=False) as (model, queries):
        *before, last = steps_of(model)
        if not hasattr(last, "kneighbors"):
            advice = (
                "for Euclidean neighbours, give the training data in place of the model"
                if embed([*before, last], queries.X) is None
                else "`distml transform` both the rows and the queries, and give those two files "
                "to `distml neighbors`"
            )
            raise ValueError(f"{type(last).__name__} keeps no training rows to search; {advice}")
        yield last, Dataset(through(before, queries.X), ids=queries.ids)


@contextmanager
def _search_in_data(arguments: Namespace) -> Iterator[tuple[Any, Dataset]]:
    check_paths(arguments)
    layout = layout_of(arguments, needs_label=False, may_have_label=True)
    with running(arguments), checked_data([arguments.model], layout) as data:
        names = None if data.feature_names is None else tuple(as_text(data.feature_names))
        expected = Expected(data.X.shape[1], names, layout.label or data.label_name)
        layout = replace(layout, label=None, expected=expected)
        with checked_data(arguments.data, layout) as queries:
            yield resolve("NearestNeighbors")().fit(data.X), queries


def _check_format(arguments: Namespace) -> None:
    if arguments.output:
        writer_for(arguments.output)
    elif arguments.json:
        raise ValueError("--json needs -o, as the table would go to standard output too")


def _write(
    arguments: Namespace,
    results: dict[str, Rows],
    copied: dict[str, np.ndarray | None],
    headings: Headings,
    lengths: np.ndarray | None = None,
) -> Result | None:
    n_rows = len(next(iter(results.values())))
    if lengths is not None and not is_hdf5_name(arguments.output or ""):
        copied = copied | {"sequence": np.repeat(np.arange(len(lengths)), lengths)}
        lengths = None
    blocks = _side_by_side(results, {k: v for k, v in copied.items() if v is not None})
    blocks = tracked(blocks, "write", n_rows, lambda block: len(next(iter(block.values()))))
    if lengths is not None:
        blocks = chain(blocks, [{"lengths": lengths}])
    write_table(arguments.output, blocks, headings)
    if arguments.output is None:
        return None
    facts = {"rows": n_rows, "output": arguments.output}
    return Result(facts, [f"wrote {n_rows:,} rows to {arguments.output}"])


def _side_by_side(results: dict[str, Rows], copied: dict[str, np.ndarray]) -> Iterator[Block]:
    """Compute the same rows of each result in one graph, so that shared work is done once."""
    spans = next(iter(results.values())).natural_spans()
    computed = in_waves([[rows.span(*span) for rows in results.values()] for span in spans])
    for (start, stop), values in zip(spans, computed, strict=True):
        block = {name: vector[start:stop] for name, vector in copied.items()}
        yield block | dict(zip(results, values, strict=True))
