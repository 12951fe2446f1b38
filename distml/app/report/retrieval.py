"""The report's section on retrieval: the model's distance beside plain cosine."""

from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from distml.app.workflow.retrieval import Space, near_copies, space_of, titled
from distml.app.workflow.steps import is_preparation, steps_of, through
from distml.catalog import entry_of
from distml.core.labels import classes_and_codes
from distml.core.names import as_text
from distml.data.dataset import Dataset
from distml.data.inputs import checked_rows
from distml.data.rows import Rows
from distml.learners.retrieval import count_classmates, nearest_others, retrieval_scores

# A query costs as much as it has classmates, so large classes get fewer queries.
_MOST_QUERIES, _FEWEST_QUERIES, _MOST_NEIGHBORS = 5000, 200, 5_000_000
_SHOWN_QUERIES = _SHOWN_NEIGHBORS = 5


class Shown(NamedTuple):
    """A row as the page shows it."""

    name: str
    label: str
    is_classmate: bool


def retrieval_section(model: Any, data: Dataset) -> dict[str, Any] | None:
    """Search for some rows among the others, unless there is no distance or no classmate."""
    classes, codes = classes_and_codes(data.y, len(data.X))
    groups = near_copies(data)
    n_classmates = count_classmates(codes, groups)
    if not n_classmates.any() or (learned := space_of(model, data.X)) is None:
        return None
    spaces = [learned.cached(), Space(_numbers(model, data.X), "cosine").cached()]
    eligible = np.flatnonzero(n_classmates)
    count = np.clip(_MOST_NEIGHBORS / n_classmates[eligible].mean(), _FEWEST_QUERIES, _MOST_QUERIES)
    drawn = np.random.default_rng(0).permutation(eligible)[: int(count)]
    queries, shown = np.sort(drawn), np.sort(drawn[:_SHOWN_QUERIES])
    n_others = len(codes) - (1 if groups is None else int(np.bincount(groups).max()))
    k, scores, neighbors = min(_SHOWN_NEIGHBORS, n_others), [], []
    for space in spaces:
        searched = space.queries(queries), codes[queries], space.gallery, codes, queries
        scores.append(retrieval_scores(*searched, groups=groups, metric=space.metric))
        neighbors.append(
            nearest_others(space.queries(shown), space.gallery, shown, groups, k, space.metric)
        )

    def describe(rows: np.ndarray, query: int) -> list[Shown]:
        names = (
            [f"row {row + 1:,}" for row in rows] if data.ids is None else as_text(data.ids[rows])
        )
        return list(map(Shown, names, as_text(classes[codes[rows]]), codes[rows] == codes[query]))

    return {
        "model": scores[0],
        "cosine": scores[1],
        "figures": [
            (title, share, titled(scores[1])[title]) for title, share in titled(scores[0]).items()
        ],
        "n_rows": len(codes),
        "has_groups": groups is not None,
        "is_sample": len(queries) < len(eligible),
        "examples": [
            (describe(np.array([query]), query)[0], describe(ours, query), describe(plain, query))
            for query, ours, plain in zip(shown, *neighbors, strict=True)
        ],
    }


def _numbers(model: Any, rows: Rows) -> Rows:
    """Pass rows through the first steps, if those may be what makes numbers of them."""

    def is_encoder(step: Any) -> bool:
        is_ours = isinstance(step, BaseEstimator) and entry_of(step)
        return is_preparation(step) and (not is_ours or get_tags(step).input_tags.allow_nan)

    return checked_rows(through(list(takewhile(is_encoder, steps_of(model)[:-1])), rows))
