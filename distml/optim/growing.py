"""Fitting on a sample that grows until held-out rows stop gaining.

A metric has few parameters, so past some size more rows only cost time. That size depends on the
data and not on how many rows there are. A fit's time goes with the square of its sample, so that
square is also held to a multiple of the rows, and even a gain without end leaves the time linear.
"""

import logging
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from distml.core.holdout import MAX_HELD_OUT_ROWS, hold_out
from distml.core.options import check_count
from distml.core.sampling import stratified_sample

logger = logging.getLogger("distml.progress")

Model = TypeVar("Model")

FIRST_ROWS = 10_000

# A smaller step gains too little to tell from chance.
_GROWTH = 3

# Chance then passes for a gain one time in forty. The next fit may cost nine times the last.
_STANDARD_ERRORS = 2

# The square of a sample may be this many times the rows: 90,000 of any, and 270,000 of 2.5 million.
_PAIRS_PER_ROW, _FEWEST_BUDGET_ROWS = 30_000, 270_000

_HELD_OUT_SHARE = 0.2
_FEWEST_CLASSMATES = 8


def check_max_samples(max_samples: Any) -> None:
    check_count("max_samples", max_samples, minimum=2, also=["auto", None])


def fit_on_sample(
    fit: Callable[[np.ndarray | None, Model | None], Model],
    mistakes: Callable[[Model, np.ndarray, np.ndarray], np.ndarray],
    codes: np.ndarray,
    groups: np.ndarray | None,
    random: np.random.RandomState,
    max_samples: int | str | None = "auto",
    first_rows: int = FIRST_ROWS,
) -> Model:
    """Return a model of all the rows (None), of about `max_samples`, or of enough ("auto").

    `fit(sample, last)` learns from some increasing row indices, or from all rows if they are None,
    and may begin at the last model. `mistakes(model, sample, held_out)` says which held-out rows a
    model gets wrong when the sample votes. No group has rows on both sides.
    """
    if not isinstance(max_samples, str):
        is_whole = max_samples is None or max_samples >= len(codes)
        return fit(None if is_whole else _sample(codes, max_samples or 0, random), None)
    if len(codes) <= _GROWTH * first_rows:
        return fit(None, None)
    kept, held_out = _split(codes, groups, random)
    size, last = first_rows, None
    most = math.sqrt(_PAIRS_PER_ROW * max(len(codes), _FEWEST_BUDGET_ROWS))
    while size < len(kept):
        if last is not None and size > most:
            return last
        sample = kept[_sample(codes[kept], size, random)]
        model = fit(sample, last)
        if last is not None:
            before, after = (mistakes(each, sample, held_out) for each in (last, model))
            message = "held-out error %.2f%% from %d rows, and %.2f%% from the sample before"
            logger.info(message, 100 * after.mean(), len(sample), 100 * before.mean())
            if not has_gained(before, after):
                return model
        size, last = _GROWTH * size, model
    return last if last is not None and len(codes) > most else fit(None, last)


def has_gained(before: np.ndarray, after: np.ndarray) -> bool:
    """McNemar's test, on which of the same rows two models get wrong."""
    mended, spoilt = np.sum(before & ~after), np.sum(after & ~before)
    return bool(mended - spoilt > _STANDARD_ERRORS * np.sqrt(mended + spoilt))


def _split(
    codes: np.ndarray, groups: np.ndarray | None, random: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray]:
    """Few rows are tested, but from a tenth of the groups: those of one group err together."""
    most = max(MAX_HELD_OUT_ROWS, len(codes) // 10)
    try:
        kept, held_out = hold_out(codes, groups, _HELD_OUT_SHARE, random, most)
    except ValueError:  # every group has a class to itself, so only single rows can be spared
        kept, held_out = hold_out(codes, None, _HELD_OUT_SHARE, random, most)
    count = min(len(held_out), MAX_HELD_OUT_ROWS)
    return kept, np.sort(random.choice(held_out, count, replace=False))


def _sample(codes: np.ndarray, size: int, random: np.random.RandomState) -> np.ndarray:
    """A row with no classmate teaches little, so a small class gives more than its share.

    Where that would far exceed the size, only some of the classes take part.
    """
    sample = stratified_sample(codes, size, random, _FEWEST_CLASSMATES)
    if len(sample) <= 2 * size:
        return sample
    counts = np.bincount(codes[sample])
    classes = random.permutation(np.flatnonzero(counts))
    n_chosen = max(2, np.searchsorted(np.cumsum(counts[classes]), size))
    return sample[np.isin(codes[sample], classes[:n_chosen])]
