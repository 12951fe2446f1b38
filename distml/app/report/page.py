"""Put the report together."""

import logging
from typing import Any

from distml.app.comparison.table import comparison_of
from distml.app.report import charts, findings
from distml.app.report.comparison import comparison_section
from distml.app.report.mistakes import scoring_method, worst_mistakes
from distml.app.report.rendering import write_page
from distml.app.report.retrieval import retrieval_section
from distml.app.workflow.baselines import baseline_title, implied_baseline
from distml.app.workflow.evaluation import Evaluation, evaluate, weighted
from distml.app.workflow.steps import (
    column_names,
    describe_steps,
    is_preparation,
    matched,
    steps_of,
)
from distml.data.dataset import Dataset
from distml.data.paths import PathLike
from distml.data.rows import Rows

logger = logging.getLogger(__name__)

_LISTED = 10
_MAIN_FIGURES = "error", "interval", "balanced_error", "macro_f1"


def write_report(
    path: PathLike,
    model: Any,
    data: Dataset,
    *,
    baseline: Any = None,
    notes: dict[str, Any] | None = None,
    title: str = "test data",
    only_retrieval: bool = False,
    sample_weight: Any = None,
) -> dict[str, Any]:
    """Write one HTML page, with no scripts and no links, on how a model does on labelled rows.

    Parameters
    ----------
    model : estimator
        A fitted classifier or transformer, ours or scikit-learn's, alone or ending a `Pipeline`.
    data : Dataset
        Rows that the model was not trained on, with their labels.
    baseline : estimator, optional
        A fitted model to compare with. An `LMNNClassifier` brings its own.
    notes : dict, optional
        How the model was made, as `save` takes them.
    title : str
        The name of the data.
    only_retrieval : bool
        Whether to leave out classification, as for classes that training never saw.
    sample_weight : array-like of shape (n_rows,), optional
        How much each row counts in the errors and the verdict, as for `evaluate`.

    Returns
    -------
    dict
        The "error" and its "interval", the "balanced_error", "macro_f1" and "worst_mistakes", and
        the "baseline_error" if there is a baseline. If the model has a distance, also "map_at_r"
        and "cosine_map_at_r".
    """
    given, data = data, matched(model, data)
    steps, retrieval = steps_of(model), retrieval_section(model, data)
    if not only_retrieval and hasattr(steps[-1], "predict"):
        content, facts = _classification(model, baseline, data, given, sample_weight)
    elif retrieval is None:
        raise ValueError("retrieval needs a model with a distance, and rows that share a class")
    else:
        content, facts = {"summary": None, "name": _name(model), "steps": describe_steps(steps)}, {}
    if retrieval:
        facts["map_at_r"] = retrieval["model"].map_at_r
        facts["cosine_map_at_r"] = retrieval["cosine"].map_at_r
    training, comparison = dict(notes or {}), comparison_of(model, notes)
    training.pop("learner_seconds", None)
    match training.get("holdout"):
        case {"rows": n_rows, "error": error}:
            del training["holdout"]
            training |= {"held-out rows": n_rows, "held-out error": error}
    content |= {"versions": training.pop("versions", {}), "training": training, "title": title}
    content |= {"retrieval": retrieval, "comparison": comparison and comparison_section(comparison)}
    n_rows = training.get("rows", 0) + training.get("held-out rows", 0)
    if is_seen := training.get("data") == title and n_rows == len(data.X):
        logger.warning("these look like the training rows, so the report is too optimistic")
    write_page(path, "page.html", content | {"is_seen": is_seen})
    return facts


def _classification(
    model: Any, baseline: Any, data: Dataset, given: Dataset, weights: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the page's content on errors, and its main figures."""
    baseline = implied_baseline(model) if baseline is None else baseline
    result, plain = evaluate(model, data), None
    scored = weighted(result, weights)
    if baseline is not None:  # without names of its own, it has the model's columns
        plain = evaluate(baseline, data if column_names(baseline) is None else given, weights)
    content = _errors(model, scored, baseline, plain) | _insides(model, data.X, result)
    worst = worst_mistakes(model, data, result, _LISTED)
    content |= {"worst": worst, "has_probabilities": scoring_method(model) == "predict_proba"}
    facts = {key: content["summary"][key] for key in _MAIN_FIGURES}
    facts["worst_mistakes"] = [mistake._asdict() for mistake in worst]
    return content, facts if plain is None else facts | {"baseline_error": plain.error}


def _name(model: Any) -> str:
    learner = [step for step in steps_of(model) if not is_preparation(step)]
    return " + ".join(type(step).__name__ for step in learner or steps_of(model))


def _errors(
    model: Any, result: Evaluation, baseline: Any, plain: Evaluation | None
) -> dict[str, Any]:
    name = _name(model)
    compared = {name: result}
    if plain is not None:
        compared[baseline_title(baseline)] = plain
    summary, confusion = result.summary(), result.sparse_confusion()
    hardest = sorted(summary["per_class"].items(), key=lambda item: -item[1]["error"])
    return {
        "name": name,
        "summary": summary,
        "n_units": None if result.units is None else int(result.units.max()) + 1,
        "baseline": plain,
        "baseline_phone_error": plain and plain.sequence_errors().get("phone_error"),
        "difference": plain and findings.difference(result, plain),
        "errors": charts.error_bars(compared),
        "matrix": charts.matrix(result.classes, confusion),
        "mistakes": result.commonest_mistakes(_LISTED),
        "hardest": [item for item in hardest[:_LISTED] if item[1]["wrong"]],
    }


def _insides(model: Any, rows: Rows, result: Evaluation) -> dict[str, Any]:
    indices = findings.sample_indices(rows.shape)
    sample, truth = rows.select(indices).to_numpy(), result.truth[indices]
    colours, rounds = charts.class_colours(truth), findings.training_rounds(steps_of(model))
    objectives = [float(record["objective"]) for record in rounds]
    relevance = findings.relevance(model, sample)
    return {
        "curve": len(objectives) > 1 and charts.curve(objectives),
        "costs": sorted({float(record["C"]) for record in rounds if "C" in record}),
        "is_blended": bool(getattr(steps_of(model)[-1], "blend_", 0)),
        "views": {
            title: charts.scatter(plane, truth, colours)
            for title, plane in findings.views(model, sample).items()
        },
        "colours": colours,
        "grey": charts.GREY,
        "n_grey": len(set(truth.tolist())) - len(colours),
        "relevance": relevance,
        "features": relevance and relevance.is_telling and charts.feature_bars(relevance),
        "steps": describe_steps(steps_of(model)),
    }
