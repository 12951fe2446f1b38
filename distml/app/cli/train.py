"""`distml train`."""

import logging
import time
from argparse import Namespace
from typing import Any

import numpy as np

from distml.app.cli.inputs import encoded, labelled_data, reading_notes
from distml.app.cli.learners import build_learner
from distml.app.cli.messages import Result
from distml.app.cli.paths import check_paths, data_title, layout_of, require_hdf5_name
from distml.app.cli.runtime import running
from distml.app.model_files import save
from distml.app.workflow.baselines import baseline_to_fit
from distml.app.workflow.steps import fit_steps, joined, through
from distml.core.labels import encode_labels
from distml.core.names import as_text
from distml.data.dataset import Dataset
from distml.data.rows import Rows
from distml.data.wild import ordinary_rows
from distml.learners.preprocessing.pca import PCA
from distml.learners.preprocessing.scaler import StandardScaler
from distml.runtime.settings import fits

logger = logging.getLogger(__name__)

_WIDE_COLUMNS = 500
_KEPT_VARIANCE = 0.95


def train(arguments: Namespace) -> Result:
    started = time.monotonic()
    check_paths(arguments)
    require_hdf5_name(arguments.output)
    layout, learner = layout_of(arguments), build_learner(arguments)
    with running(arguments), labelled_data(arguments.data, layout) as table:
        if isinstance(k := getattr(learner[-1], "n_neighbors", 0), int) and k > len(table.X):
            raise ValueError(f"-k is {k}, but there are only {len(table.X)} rows")
        encoder, data = encoded(table, standardize=arguments.standardize)
        preparation = _preparation(arguments, data.X.shape, bool(encoder))
        rows = _prepared(preparation, data, arguments) if preparation else data.X
        fit_steps(learner, rows, data)
        baseline = None
        if not arguments.no_baseline and (plain := baseline_to_fit(learner)):
            fit_steps(plain, rows, data)
            baseline = _model([*encoder, *preparation, *plain], table)
        facts = _facts(arguments, table, learner) | {"seconds": _since(started)}
        model = _model([*encoder, *preparation, *learner], table)
        notes = facts | reading_notes(layout, table)
        ids = table.ids if hasattr(learner[-1], "kneighbors") else None
        save(model, arguments.output, baseline=baseline, notes=notes, ids=ids)
    line = "trained {learner} on {rows:,} rows, {columns:,} columns and {classes} classes"
    return Result(
        facts | {"model": arguments.output},
        [f"{line.format(**facts)} in {facts['seconds']:g} s", f"wrote {arguments.output}"],
    )


def _preparation(arguments: Namespace, shape: tuple[int, ...], is_encoded: bool) -> list[Any]:
    steps: list[Any] = [StandardScaler()] if arguments.standardize and not is_encoded else []
    wanted = _KEPT_VARIANCE if arguments.pca is None and shape[1] > _WIDE_COLUMNS else arguments.pca
    if wanted:
        _check_pca(wanted, min(shape))
        steps.append(PCA(wanted))
    return steps


def _prepared(steps: list[Any], data: Dataset, arguments: Namespace) -> Rows:
    """Fit the steps, and return what they make of the rows."""
    codes = encode_labels(data.y, len(data.X))[1]  # a bad label need not wait for these passes
    is_worth_holding = not data.X.in_place and fits(data.X.nbytes)  # decompress it once
    rows = data.X.cached() if is_worth_holding else data.X
    ordinary = ordinary_rows(rows, codes, type(steps[0]).__name__)
    fit_steps(steps, ordinary.rows, Dataset(ordinary.rows, ordinary.codes))
    if not len(ordinary.set_aside):  # else all go on, and so keep their numbers
        rows = ordinary.rows
    if isinstance(pca := steps[-1], PCA):
        logger.info(
            "keeping %d principal components of %d columns, with %.1f%% of the variance%s",
            pca.n_components_,
            rows.shape[1],
            100 * pca.explained_variance_ratio_.sum(),
            "" if arguments.pca else "; --pca 0 turns this off",
        )
    return through(steps, rows).cached()


def _check_pca(wanted: Any, most: int) -> None:
    """PCA's own message would name n_components, which is a flag of some learners."""
    is_count = type(wanted) is int and 1 <= wanted <= most
    if not (is_count or (isinstance(wanted, float) and 0 < wanted < 1)):
        raise ValueError(
            f"--pca must be a count up to {most} or a share between 0 and 1, not {wanted!r}"
        )


def _model(steps: list[Any], data: Dataset) -> Any:
    if data.feature_names is not None:
        steps[0].feature_names_in_ = np.array(as_text(data.feature_names), object)
    return joined(steps)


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
