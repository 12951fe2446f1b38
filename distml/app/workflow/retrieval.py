"""Retrieval scores of any model that has a distance."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from distml.app.workflow.evaluation import respelled
from distml.app.workflow.parts import inseparable
from distml.app.workflow.steps import embed, matched, steps_of, through
from distml.catalog import entry_of
from distml.core.labels import classes_and_codes
from distml.core.names import as_text
from distml.core.options import check_choice, check_count
from distml.data.columns import kept_columns
from distml.data.dataset import Dataset
from distml.data.inputs import as_rows, checked_rows
from distml.data.layout import Expected, Layout
from distml.data.rows import Rows
from distml.data.sparse import columns_of
from distml.learners.retrieval import KS, RetrievalScores, retrieval_scores
from distml.search.index import METRICS

logger = logging.getLogger(__name__)


class Space(NamedTuple):
    """Rows as a model compares them. `as_queries` maps them further, if direction matters."""

    gallery: Rows
    metric: str
    as_queries: Callable[[Rows], Rows] | None = None

    def queries(self, indices: np.ndarray | None = None) -> Rows:
        rows = self.gallery if indices is None else self.gallery.select(indices)
        return rows if self.as_queries is None else self.as_queries(rows)

    def cached(self) -> "Space":
        return self._replace(gallery=self.gallery.cached())


def evaluate_retrieval(
    model: Any,
    data: Dataset,
    gallery: Dataset | None = None,
    *,
    metric: str | None = None,
    ks: Sequence[int] = KS,
) -> RetrievalScores:
    """Score how well a distance ranks the rows of each query's class first.

    The classes need not be those of training. Queries with no classmate to find are left out.

    Parameters
    ----------
    model : estimator or None
        A fitted metric learner, neighbour search or transformer, or a `Pipeline` that ends in one.
        None takes the rows as they are.
    data : Dataset
        The queries, with their labels.
    gallery : Dataset, optional
        The labelled rows to search. By default each row of `data` is searched among the others,
        but for those of its own group or sequence.
    metric : {"euclidean", "cosine", "inner_product"}, optional
        How mapped rows are compared. By default as the model does, and by cosine if there is none.
    ks : sequence of int
        Where recall is measured.

    Returns
    -------
    RetrievalScores
    """
    for k in ks:
        check_count("each of ks", k)
    if metric is not None:
        check_choice("metric", metric, METRICS)
    rows = _rows(model, data)
    classes, codes = classes_and_codes(data.y, len(rows))
    space = required_space(model, rows)
    searched: tuple[Rows, np.ndarray, np.ndarray | None]
    if gallery is None:
        space = space.cached()
        searched = space.gallery, codes, np.arange(len(rows))
    else:
        others = _rows(model, gallery) if model is not None else _aligned(gallery, data, rows)
        gallery_codes = _codes_among(classes, gallery.y, len(others))
        searched = required_space(model, others).cached().gallery, gallery_codes, None
    groups = near_copies(data) if gallery is None else None
    scores = retrieval_scores(
        space.queries(), codes, *searched, groups=groups, metric=metric or space.metric, ks=ks
    )
    rows.verify()
    if n_lone := len(rows) - scores.n_queries:
        logger.info(
            "%s queries have no row of their class to find, and are left out", f"{n_lone:,}"
        )
    return scores


def near_copies(data: Dataset) -> np.ndarray | None:
    """Number the sets of rows that must not find each other, if the data names any."""
    return None if data.groups is None and data.lengths is None else inseparable(data)


def titled(scores: RetrievalScores) -> dict[str, float]:
    """Return the scores by the titles that they are shown under."""
    return {
        "MAP@R": scores.map_at_r,
        "R-precision": scores.r_precision,
        "Precision@1": scores.precision_at_1,
        "MRR": scores.mrr,
    } | {f"Recall@{k}": share for k, share in scores.recall_at.items()}


def space_of(model: Any, rows: Rows) -> Space | None:
    """Lazily map rows to where a model compares them, if it has a distance."""
    if model is None:
        return Space(rows, "cosine")
    *before, last = steps = steps_of(model)
    # The `metric` of another library's transformer is that of its input.
    is_search, own = hasattr(last, "kneighbors"), getattr(last, "metric", None)
    metric = getattr(last, "effective_metric_", own) if is_search or entry_of(last) else None
    if metric not in (None, *METRICS):
        return None
    if is_search and not hasattr(last, "components_"):
        rows, metric = checked_rows(through(before, rows)), metric or "euclidean"
        if entry_of(last):
            return Space(last._embed(rows), metric, last._as_queries)
        return Space(rows, metric)
    mapped = embed(steps, rows)
    return None if mapped is None else Space(checked_rows(mapped), metric or "euclidean")


def required_space(model: Any, rows: Rows) -> Space:
    if (space := space_of(model, rows)) is None:
        raise ValueError(
            f"{type(steps_of(model)[-1]).__name__} has no Euclidean, cosine or inner-product "
            "distance between rows, so it cannot retrieve them"
        )
    return space


def _rows(model: Any, data: Dataset) -> Rows:
    if not isinstance(data, Dataset):
        raise TypeError(
            f"give rows and their labels as distml.Dataset(X, y), not {type(data).__name__}"
        )
    return as_rows(data.X) if model is None else matched(model, data).X


def _aligned(gallery: Dataset, data: Dataset, queries: Rows) -> Rows:
    """Return a gallery's rows with the columns of the queries."""
    rows = _rows(None, gallery)
    ours = queries.names if data.feature_names is None else tuple(as_text(data.feature_names))
    theirs = rows.names if gallery.feature_names is None else gallery.feature_names
    layout = Layout(expected=Expected(queries.shape[1], ours))
    try:
        columns = kept_columns(None if theirs is None else np.array(theirs), rows.shape[1], layout)[
            0
        ]
    except ValueError as error:
        raise ValueError(f"the gallery does not suit the queries: {error}") from None
    return columns_of(rows, columns)


def _codes_among(classes: np.ndarray, y: Any, n_rows: int) -> np.ndarray:
    """Code labels as the queries' classes are, however spelled. All others share the next code."""
    found, codes = classes_and_codes(y, n_rows)
    known = as_text(classes)
    index = {name: code for code, name in enumerate(known)}
    names = respelled(as_text(found), known)
    return np.array([index.get(name, len(index)) for name in names], np.int32)[codes]
