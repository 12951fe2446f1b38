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
from distml.app.cli.holdout import held_out_lines, held_out_scores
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
from distml.app.workflow.parts import split_off, subset
from distml.app.workflow.steps import fit_steps, is_preparation, joined, matched, steps_of, through
from distml.app.workflow.training import Preparation, fit_learner, names_after, with_names
from distml.data.dataset import Dataset
from distml.data.wild import named_columns, numbered_rows
from distml.runtime.deadline import OutOfTime, as_seconds, finishing_by

logger = logging.getLogger(__name__)


def train(arguments: Namespace) -> Result:
    started = time.time()
    check_paths(arguments)
    require_hdf5_name(arguments.output)
    layout, learner = layout_of(arguments), build_learner(arguments)
    with running(arguments), weighted_data(arguments, layout) as (whole, layout, given):
        preparation, whole = preparation_of(arguments).suited_to(whole)
        table, numbers, held_out = _split(whole, arguments)
        if given is not None and held_out is not None and not given[held_out].any():
            raise ValueError("every held-out row has weight 0; raise --holdout")
        weights = given if given is None or numbers is None else given[numbers]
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
            facts["holdout"] = held_out_scores(model, whole, held_out, given)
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
    before, data = preparation.fit(table, options.get("sample_weight"))
    announce_duration(learner, data)
    with named_columns(names_after(before, table)):
        fit_learner(learner, data, **options)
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


def _split(table: Dataset, arguments: Namespace) -> tuple[Dataset, Any, Any]:
    """Return the rows to train on, and if they are not all, their numbers and the others'."""
    if arguments.holdout is None:
        return table, None, None
    kept, held_out = split_off(table, arguments.holdout, arguments.seed)
    return _part(table, kept), kept, held_out


def _part(table: Dataset, indices: np.ndarray) -> Dataset:
    """Rows without ids get their numbers in the file, so that `neighbors` answers with those."""
    part = subset(table, indices)
    return replace(part, ids=indices) if table.ids is None else part


def _lines(facts: dict[str, Any], output: str) -> Iterator[str]:
    if comparison := facts.get("comparison"):
        yield from table_lines(comparison)
        facts = facts | {"learner": comparison["winner"]}
    line = "trained {learner} on {rows:,} rows, {columns:,} columns and {classes} classes"
    yield f"{line.format(**facts)} in {facts['seconds']:g} s"
    if "holdout" in facts:
        yield from (f"held out: {line}" for line in held_out_lines(facts["holdout"]))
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
