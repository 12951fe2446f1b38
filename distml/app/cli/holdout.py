"""The scores that `distml train --holdout` prints."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from distml.app.cli.evaluate import error_lines
from distml.app.workflow.evaluation import evaluate
from distml.app.workflow.parts import copies_in, subset
from distml.app.workflow.retrieval import evaluate_retrieval
from distml.app.workflow.steps import is_preparation, steps_of
from distml.core.vectors import factorized
from distml.data.dataset import Dataset

logger = logging.getLogger(__name__)

_BY_CLASS = "classes", "per_class", "confusion"

# Ranking takes time by the square of the rows.
_MOST_RANKED_ROWS = 10_000


def held_out_scores(
    model: Any, whole: Dataset, indices: np.ndarray, weights: np.ndarray | None
) -> dict[str, Any]:
    """Score a model on some of the rows, as `distml evaluate` would."""
    data = subset(whole, indices)
    if data.groups is None and data.lengths is None:  # copies err together
        data = replace(data, groups=copies_in(data))
    summary = evaluate(model, data, None if weights is None else weights[indices]).summary()
    scores = {key: value for key, value in summary.items() if key not in _BY_CLASS}
    if whole.groups is not None:
        scores["groups"] = len(factorized(whole.groups[indices])[0])
    learner = next(step for step in steps_of(model) if not is_preparation(step))
    if not hasattr(learner, "predict") or getattr(model, "scoring", None) == "map_at_r":
        scores |= _retrieval(model, data)
    return scores


def _retrieval(model: Any, data: Dataset) -> dict[str, Any]:
    count = min(len(data.X), _MOST_RANKED_ROWS)
    picked = np.sort(np.random.default_rng(0).choice(len(data.X), count, replace=False))
    try:
        scores = evaluate_retrieval(model, subset(data, picked))
    except ValueError as error:  # which must not cost the user the model
        logger.warning("the held-out rows have no MAP@R: %s", error)
        return {}
    return {"map_at_r": scores.map_at_r, "ranked_rows": count}


def held_out_lines(scores: dict[str, Any]) -> Iterator[str]:
    if n_groups := scores.get("groups"):
        one = "one group, so the interval says nothing of other groups"
        yield one if n_groups == 1 else f"{n_groups:,} whole groups"
    yield from error_lines(scores)
    if "map_at_r" in scores:
        yield f"MAP@R {scores['map_at_r']:.2%} among {scores['ranked_rows']:,} rows"
