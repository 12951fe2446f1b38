"""`distml train`."""

import logging
import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from distml.app.cli.compare import table_lines
from distml.app.cli.evaluate import error_lines
from distml.app.cli.inputs import reading_notes
from distml.app.cli.learners import build_learner, preparation_of
from distml.app.cli.messages import Result
from distml.app.cli.paths import check_paths, data_title, layout_of, require_hdf5_name
from distml.app.cli.runtime import running
from distml.app.cli.weights import weighted_data
from distml.app.comparison.estimator import AutoClassifier
from distml.app.comparison.table import comparison_of
from distml.app.model_files import save
from distml.app.workflow.baselines import baseline_to_fit, best_scaled
from distml.app.workflow.durations import announce_duration
from distml.app.workflow.evaluation import evaluate
from distml.app.workflow.parts import split_off, subset
from distml.app.workflow.steps import fit_steps, is_preparation, joined, matched, steps_of, through
from distml.app.workflow.training import Preparation, names_after, with_names
from distml.data.dataset import Dataset
from distml.data.wild import named_columns, numbered_rows
from distml.runtime.deadline import OutOfTime, as_seconds, finishing_by

logger = logging.getLogger(__name__)

_BY_CLASS = "classes", "per_class", "confusion"


def train(arguments: Namespace) -> Result:
    started = time.time()
    check_paths(arguments)
    require_hdf5_name(arguments.output)
    layout, learner = layout_of(arguments), build_learner(arguments)
    with running(arguments), weighted_data(arguments, layout) as (whole, layout, weights):
        preparation, whole = preparation_of(arguments).suited_to(whole)
        table, numbers, held_out = _split(whole, arguments)
        if weights is not None and numbers is not None:
            weights = weights[numbers]
        options = {} if weights is None else {"sample_weight": weights}
        if isinstance(learner[0], AutoClassifier):
            model = learner[0]._fit(preparation, table, started, weights)
            before, learner, data = _winner(model, table)
            if weights is not None and model.sample_indices_ is not None:
                options["sample_weight"] = weights[model.sample_indices_]
        else:
            with numbered_rows(numbers):
                before, data = _fit(learner, preparation, table, **options)
            model = joined(with_names([*before, *learner], table))
        baseline = None
        if not arguments.no_baseline and (plain := baseline_to_fit(learner)):
            baseline = _baseline(before, plain, data, table, _deadline(model, started), **options)
        facts = _facts(arguments, data, table, learner) | {"seconds": _since(started)}
        if held_out is not None:
            facts["holdout"] = _scores(model, held_out)
        notes = facts | reading_notes(layout, whole)
        if comparison := comparison_of(model):
            facts["comparison"], notes["learner_seconds"] = comparison, model.seconds_
        ids = data.ids if hasattr(learner[-1], "kneighbors") else None
        save(model, arguments.output, baseline=baseline, notes=notes, ids=ids)
    return Result(facts | {"model": arguments.output}, list(_lines(facts, arguments.output)))


def _fit(
    learner: list[Any], preparation: Preparation, table: Dataset, **options: Any
) -> tuple[list[Any], Dataset]:
    """Return the steps before a learner, and the data that it was fitted on."""
    if isinstance(k := getattr(learner[-1], "n_neighbors", 0), int) and k > len(table.X):
        raise ValueError(f"-k is {k}, but there are only {len(table.X)} rows")
    before, data = preparation.fit(table)
    announce_duration(learner, data)
    with named_columns(names_after(before, table)):
        fit_steps(learner, data.X, data, **options)
    return before, data


def _winner(model: AutoClassifier, table: Dataset) -> tuple[list[Any], list[Any], Dataset]:
    """The same for the winner of a comparison, with its own steps between the two."""
    if model.sample_indices_ is not None:
        table = _part(table, model.sample_indices_)
    steps = steps_of(model)
    before = list(takewhile(is_preparation, steps))
    rows = through(before, matched(model, table).X)
    return before, steps[len(before) :], replace(table, X=rows, feature_names=None)


def _deadline(model: Any, started: float) -> float:
    return started + as_seconds("time_limit", getattr(model, "time_limit", None))


def _baseline(
    before: list[Any],
    plain: list[Any],
    data: Dataset,
    table: Dataset,
    deadline: float,
    **options: Any,
) -> Any:
    try:
        with finishing_by(deadline):
            fit_steps(plain, data.X, data, **options)
            plain = best_scaled(before, plain)
    except OutOfTime:
        logger.info("the time limit leaves no room to fit the report's baseline")
        return None
    return joined(with_names([*before, *plain], table))


def _split(table: Dataset, arguments: Namespace) -> tuple[Dataset, Any, Dataset | None]:
    """Return the rows to train on, their numbers if they are not all, and those held out."""
    if arguments.holdout is None:
        return table, None, None
    kept, held_out = split_off(table, arguments.holdout, arguments.seed)
    return _part(table, kept), kept, subset(table, held_out)


def _part(table: Dataset, indices: np.ndarray) -> Dataset:
    """Rows without ids get their numbers in the file, so that `neighbors` answers with those."""
    part = subset(table, indices)
    return replace(part, ids=indices) if table.ids is None else part


def _scores(model: Any, held_out: Dataset) -> dict[str, Any]:
    summary = evaluate(model, held_out).summary()
    return {key: value for key, value in summary.items() if key not in _BY_CLASS}


def _lines(facts: dict[str, Any], output: str) -> Iterator[str]:
    if comparison := facts.get("comparison"):
        yield from table_lines(comparison)
        facts = facts | {"learner": comparison["winner"]}
    line = "trained {learner} on {rows:,} rows, {columns:,} columns and {classes} classes"
    yield f"{line.format(**facts)} in {facts['seconds']:g} s"
    if "holdout" in facts:
        yield from (f"held out: {line}" for line in error_lines(facts["holdout"]))
    yield f"wrote {output}"


def _facts(
    arguments: Namespace, data: Dataset, table: Dataset, learner: list[Any]
) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "learner": arguments.learner,
        "rows": len(data.X),
        "columns": table.X.shape[1],
        "classes": len(learner[-1].classes_),
        "data": data_title(arguments),
    }
    if weights := getattr(arguments, "weights", None):
        facts["weights"] = Path(weights).name
    for name in ("objective", "n_iter", "stop_reason"):
        if np.isscalar(value := getattr(learner[0], f"{name}_", None)):
            facts[name] = np.asarray(value).item()
    return facts


def _since(started: float) -> float:
    return round(time.time() - started, 1)
