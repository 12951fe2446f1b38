"""Roughly how long a fit will take, from the size of its data. No result depends on this.

The figures are CPU seconds on one recent core. `benchmarks/errors.py` sets them beside real
fits. How many steps a solver needs depends on the data, so a factor of three is to be expected.
"""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

from distml.catalog import entry_of
from distml.core.labels import classes_and_codes
from distml.core.progress import LONG_SECONDS, roughly
from distml.data.dataset import Dataset
from distml.runtime.roster import roster_of
from distml.runtime.settings import active_client, thread_count

logger = logging.getLogger("distml.progress")

# Where a growing sample usually stops, and the share of a fit that more cores do not speed up.
_USUAL_SAMPLE, _SERIAL_SHARE = 90_000, 0.02


class Size(NamedTuple):
    rows: int
    columns: int
    classes: int


def announce_duration(steps: list[Any], data: Dataset) -> None:
    """Say how long some steps will take to fit, if that is long."""
    n_rows, n_columns = data.X.shape
    size = Size(n_rows, n_columns, len(classes_and_codes(data.y, n_rows)[0]))
    supply = roster_of(client).supply if (client := active_client()) else None
    n_cores = max(thread_count(), supply.n_workers if supply else 1)  # some may still be queued
    work = sum(cpu_seconds(step, size) for step in steps)
    if (seconds := work * (_SERIAL_SHARE + (1 - _SERIAL_SHARE) / n_cores)) > LONG_SECONDS:
        cores = "one core" if n_cores == 1 else f"{n_cores} cores"
        logger.info("training should take %s on %s, as a rough guess", roughly(seconds), cores)


def cpu_seconds(estimator: Any, size: Size) -> float:
    """Guess the work of a fit, or return 0 for a learner of which nothing is known."""
    guess = _BY_COMMAND.get((entry := entry_of(estimator)) and entry.command)
    return guess(estimator, size) if guess else 0.0


def _count(estimator: Any, option: str, default: int) -> int:
    """Options are not checked yet, and many may be words."""
    return value if isinstance(value := getattr(estimator, option, None), int) else default


def _sample(estimator: Any, size: Size) -> int:
    is_whole = estimator.max_samples is None
    return min(
        size.rows, size.rows if is_whole else _count(estimator, "max_samples", _USUAL_SAMPLE)
    )


def _vote(_: Any, size: Size) -> float:
    return 5e-8 * size.rows * size.columns


def _lmnn(estimator: Any, size: Size) -> float:
    """Steps over each row's pairs, and searches among all the rows."""
    rows = size.rows if estimator.alpha == 0 else _sample(estimator, size)
    columns = _count(estimator, "n_landmarks", size.columns)
    return rows * (3e-5 + 7e-9 * columns**2) + 1.5e-11 * rows**2 * columns


def _likelihood(estimator: Any, size: Size) -> float:
    n_components = _count(estimator, "n_components", 1)
    return 1e-10 * size.rows * size.columns**2 * (50 * n_components if n_components > 1 else 1)


def _margin(estimator: Any, size: Size) -> float:
    """Most steps are taken on samples, and on very wide rows none is."""
    entries = size.classes * _count(estimator, "n_components", 1) * size.columns**2
    if estimator.max_iter == 0 or (estimator.C == "auto" and entries > 200 * size.rows):
        return _likelihood(estimator, size)
    return 1.3e-9 * entries * min(size.rows, 1e5 + size.rows / 8)


def _megm(estimator: Any, size: Size) -> float:
    rows = _sample(estimator, size)
    return rows * min(rows, _count(estimator, "max_voters", rows)) * (2e-8 + 1.6e-9 * size.columns)


def _nca(estimator: Any, size: Size) -> float:
    return _sample(estimator, size) ** 2 * (1e-9 + 6e-11 * size.columns)


def _svm(estimator: Any, size: Size) -> float:
    if n_landmarks := _count(estimator, "n_landmarks", 0):
        return 7e-9 * size.rows * n_landmarks
    return size.rows**2 * (1.5e-9 + 8e-11 * size.columns)


def _gasvm(estimator: Any, size: Size) -> float:
    """The choice is made on samples, and many rows get landmarks unless those are turned off."""
    is_given = estimator.n_landmarks != "auto"
    return 15 * min(1, size.rows / 8000) + (_svm(estimator, size) if is_given else 3e-5 * size.rows)


_BY_COMMAND: dict[Any, Callable[[Any, Size], float]] = {
    "knn": _vote,
    "lmnn": _lmnn,
    "klmnn": _lmnn,
    "mmlmnn": lambda estimator, size: 5 * _lmnn(estimator, size),
    "oasis": lambda _, size: size.rows * (1e-5 + 2.5e-9 * size.columns**2),
    "gmm": _likelihood,
    "lmgmm": _margin,
    "lmhmm": lambda estimator, size: 3 * _margin(estimator, size) + 5e-5 * size.rows,
    "megm": _megm,
    "nca": _nca,
    "svm": _svm,
    "gasvm": _gasvm,
}
