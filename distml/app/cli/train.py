"""`distml train`."""

import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from distml.app.cli.evaluate import error_lines
from distml.app.cli.inputs import labelled_data, reading_notes
from distml.app.cli.learners import build_learner
from distml.app.cli.messages import Result
from distml.app.cli.paths import check_paths, data_title, layout_of, require_hdf5_name
from distml.app.cli.runtime import running
from distml.app.model_files import save
from distml.app.workflow.baselines import baseline_to_fit
from distml.app.workflow.evaluation import evaluate
from distml.app.workflow.parts import split_off, subset
from distml.app.workflow.steps import fit_steps, joined
from distml.app.workflow.training import Preparation, with_names
from distml.data.dataset import Dataset

_BY_CLASS = "classes", "per_class", "confusion"


def train(arguments: Namespace) -> Result:
    started = time.monotonic()
    check_paths(arguments)
    require_hdf5_name(arguments.output)
    layout, learner = layout_of(arguments), build_learner(arguments)
    with running(arguments), labelled_data(arguments.data, layout) as whole:
        preparation, whole = preparation_of(arguments).suited_to(whole)
        table, held_out = _split(whole, arguments)
        if isinstance(k := getattr(learner[-1], "n_neighbors", 0), int) and k > len(table.X):
            raise ValueError(f"-k is {k}, but there are only {len(table.X)} rows")
        before, data = preparation.fit(table)
        fit_steps(learner, data.X, data)
        baseline = None
        if not arguments.no_baseline and (plain := baseline_to_fit(learner)):
            fit_steps(plain, data.X, data)
            baseline = joined(with_names([*before, *plain], table))
        facts = _facts(arguments, table, learner) | {"seconds": _since(started)}
        model = joined(with_names([*before, *learner], table))
        if held_out is not None:
            facts["holdout"] = _scores(model, held_out)
        notes = facts | reading_notes(layout, whole)
        ids = table.ids if hasattr(learner[-1], "kneighbors") else None
        save(model, arguments.output, baseline=baseline, notes=notes, ids=ids)
    return Result(facts | {"model": arguments.output}, list(_lines(facts, arguments.output)))


def preparation_of(arguments: Namespace) -> Preparation:
    return Preparation(arguments.standardize, arguments.pca, arguments.normalize)


def _split(table: Dataset, arguments: Namespace) -> tuple[Dataset, Dataset | None]:
    """Rows without ids get their numbers in the file, so that `neighbors` answers with those."""
    if arguments.holdout is None:
        return table, None
    kept, held_out = split_off(table, arguments.holdout, arguments.seed)
    training = subset(table, kept)
    return replace(training, ids=kept) if table.ids is None else training, subset(table, held_out)


def _scores(model: Any, held_out: Dataset) -> dict[str, Any]:
    summary = evaluate(model, held_out).summary()
    return {key: value for key, value in summary.items() if key not in _BY_CLASS}


def _lines(facts: dict[str, Any], output: str) -> Iterator[str]:
    line = "trained {learner} on {rows:,} rows, {columns:,} columns and {classes} classes"
    yield f"{line.format(**facts)} in {facts['seconds']:g} s"
    if "holdout" in facts:
        yield from (f"held out: {line}" for line in error_lines(facts["holdout"]))
    yield f"wrote {output}"


def _facts(arguments: Namespace, data: Dataset, learner: list[Any]) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "learner": arguments.learner,
        "rows": len(data.X),
        "columns": data.X.shape[1],
        "classes": len(learner[-1].classes_),
        "data": data_title(arguments),
    }
    for name in ("objective", "n_iter", "stop_reason"):
        if np.isscalar(value := getattr(learner[0], f"{name}_", None)):
            facts[name] = np.asarray(value).item()
    return facts


def _since(started: float) -> float:
    return round(time.monotonic() - started, 1)
