"""`distml predict`, `transform` and `neighbors`: a model's answers, streamed to a table."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from distml.app.cli.inputs import checked_data, labelled_data, model_and_data
from distml.app.cli.messages import Result
from distml.app.cli.paths import check_paths, layout_of
from distml.app.cli.runtime import running
from distml.app.model_files import is_model_file, load_ids
from distml.app.workflow.steps import apply, embed, steps_of, through
from distml.app.workflow.training import encoded
from distml.catalog import resolve
from distml.core.names import as_text
from distml.core.progress import tracked
from distml.data.dataset import Dataset
from distml.data.export import Headings, is_hdf5_name, write_table, writer_for
from distml.data.hdf5.write import NamedArrays
from distml.data.layout import Expected, Layout
from distml.data.rows import Rows
from distml.data.schema import Schema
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
    if arguments.list_column and not (arguments.output or "").lower().endswith(".parquet"):
        raise ValueError("--list-column needs -o with a .parquet file")
    with model_and_data(arguments, needs_label=False) as (model, data):
        if (mapped := embed(steps_of(model), data.X)) is None:
            name = type(steps_of(model)[-1]).__name__
            raise ValueError(f"this {name} has no single learned metric to transform by")
        copied = {"ids": data.ids, "groups": data.groups, "y": data.y}
        headings: dict[str, Any] = {"y": [data.label_name or "label"]}
        if arguments.list_column:
            headings["X"] = arguments.list_column
        return _write(arguments, {"X": mapped}, copied, headings, data.lengths)


def neighbors(arguments: Namespace) -> Result | None:
    _check_format(arguments)
    opened = _search_in_model if is_model_file(arguments.model) else _search_in_data
    with opened(arguments) as (search, ids, queries):
        distances, indices = search.kneighbors(queries.X, n_neighbors=arguments.n_neighbors)
        results = {"neighbors": indices, "distances": distances}
        return _write(arguments, results, {"ids": queries.ids}, {}, neighbor_ids=ids)


@contextmanager
def _search_in_model(arguments: Namespace) -> Iterator[tuple[Any, Any, Dataset]]:
    for option in ("query_features", "metric", "normalize"):
        if getattr(arguments, option):
            flag = option.replace("_", "-")
            raise ValueError(f"--{flag} is for searching a data file; a model has its own settings")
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
        yield last, load_ids(arguments.model), Dataset(through(before, queries.X), ids=queries.ids)


@contextmanager
def _search_in_data(arguments: Namespace) -> Iterator[tuple[Any, Any, Dataset]]:
    check_paths(arguments, arguments.model)
    layout = layout_of(arguments, needs_label=False, may_have_label=True)
    with running(arguments), labelled_data([arguments.model], layout) as table:
        encoder, data = encoded(table)
        layout = _query_layout(layout, table, encoder, arguments.query_features)
        with checked_data(arguments.data, layout) as queries:
            unit = [resolve("Normalizer")().fit(data.X)] if arguments.normalize else []
            search = resolve("NearestNeighbors")(metric=arguments.metric or "euclidean")
            search.fit(through(unit, data.X))
            yield search, table.ids, Dataset(through(encoder + unit, queries.X), ids=queries.ids)


def _query_layout(
    layout: Layout, table: Dataset, encoder: list[Any], features: str | None
) -> Layout:
    """Read the queries as the searched rows were. They need have no labels and no ids."""
    schema, own = encoder[0].schema() if encoder else Schema(), table.schema or Schema()
    schema = replace(own, codings=schema.codings, has_gaps=schema.has_gaps)
    names = None if table.feature_names is None or features else tuple(as_text(table.feature_names))
    expected = Expected(table.X.shape[1], names, layout.label or table.label_name, schema=schema)
    own_id = None if "ids" in schema.sources else layout.id
    features = features or layout.features
    return replace(layout, features=features, label=None, id=own_id, expected=expected)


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
    neighbor_ids: np.ndarray | None = None,
) -> Result | None:
    n_rows = len(next(iter(results.values())))
    if lengths is not None and not is_hdf5_name(arguments.output or ""):
        copied = copied | {"sequence": np.repeat(np.arange(len(lengths)), lengths)}
        lengths = None
    blocks = _side_by_side(results, {k: v for k, v in copied.items() if v is not None})
    if neighbor_ids is not None:
        blocks = (block | {"neighbor_ids": neighbor_ids[block["neighbors"]]} for block in blocks)
    blocks = tracked(blocks, "write", n_rows, lambda block: len(next(iter(block.values()))))
    if lengths is not None:
        blocks = chain(blocks, [{"lengths": lengths}])
    write_table(arguments.output, blocks, headings)
    if arguments.output is None:
        return None
    facts = {"rows": n_rows, "output": arguments.output}
    return Result(facts, [f"wrote {n_rows:,} rows to {arguments.output}"])


def _side_by_side(results: dict[str, Rows], copied: dict[str, np.ndarray]) -> Iterator[NamedArrays]:
    """Compute the same rows of each result in one graph, so that shared work is done once."""
    spans = next(iter(results.values())).natural_spans()
    computed = in_waves([[rows.span(*span) for rows in results.values()] for span in spans])
    for (start, stop), values in zip(spans, computed, strict=True):
        block = {name: vector[start:stop] for name, vector in copied.items()}
        yield block | dict(zip(results, values, strict=True))
