"""The learners that suit the shape of some data, each named as `distml train` would fit it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from distml.app.comparison.scores import Score
from distml.app.workflow.steps import steps_of
from distml.app.workflow.training import Preparation, learner_steps
from distml.catalog import ESTIMATORS
from distml.core.names import listed
from distml.data.dataset import Dataset

_COMMANDS = {entry.command: name for name, entry in ESTIMATORS.items() if entry.command}

# Rough times of a fit, where the slowest take 1. Quick learners cost little to keep in the race.
_QUICK = 0.05
_COSTS = {"knn": _QUICK, "gmm": _QUICK, "svm": 0.1, "lmgmm": 0.2, "nca": 0.2}
_COSTS |= {"lmnn": 0.3, "klmnn": 0.4}

# From here on, columns are mostly an embedding's or pixels, which share one unit.
_WIDE_COLUMNS = 100

# A sample with fewer sequences says little about a learner of them.
_FEWEST_SEQUENCES = 20

# GASVM's own choices cost so much that a smaller sample would save little.
_FEWEST_GASVM_ROWS = 10_000

# With fewer rows in a class, several full Gaussians overfit.
_MIXTURE_ROWS_PER_COLUMN = 10


class Candidate(NamedTuple):
    """Unfitted steps. On a sample of under `fewest_rows` they are neither tried nor dropped."""

    name: str
    steps: list[Any]
    standardize: bool = False
    cost: float = 1.0
    fewest_rows: int = 0

    @property
    def is_sequential(self) -> bool:
        return has_fit_parameter(self.steps[-1], "lengths")

    @property
    def takes_weights(self) -> bool:
        return has_fit_parameter(self.steps[-1], "sample_weight")

    @property
    def is_quick(self) -> bool:
        return self.cost <= _QUICK

    def preparation(self, shared: Preparation) -> Preparation:
        return shared._replace(standardize=shared.standardize or self.standardize)


class Shape(NamedTuple):
    """What the choice rests on. `is_scaled` says that a step has given the columns one unit."""

    n_columns: int
    class_sizes: np.ndarray
    n_sequences: int
    is_scaled: bool

    @classmethod
    def of(cls, data: Dataset, preparation: Preparation) -> "Shape":
        is_scaled = preparation.standardize or bool(data.schema and data.schema.codings)
        n_sequences = 0 if data.lengths is None else len(data.lengths)
        return cls(data.X.shape[1], np.bincount(np.asarray(data.y)), n_sequences, is_scaled)

    @property
    def n_rows(self) -> int:
        return int(self.class_sizes.sum())

    @property
    def is_wide(self) -> bool:
        return self.n_columns >= _WIDE_COLUMNS

    @property
    def has_units(self) -> bool:
        return not (self.is_scaled or self.is_wide)


def candidates_for(
    learners: Any, shape: Shape, score: Score, seed: int, *, is_weighted: bool
) -> list[Candidate]:
    """Return the candidates that the `learners` option stands for, the favourite first."""
    candidates = _chosen(learners, shape, score, seed)
    if not is_weighted:
        return candidates
    able = [candidate for candidate in candidates if candidate.takes_weights]
    if not able and learners == "auto":
        raise ValueError(f"weights cannot go with {score.title}, as none of its learners takes any")
    if not able or (learners != "auto" and len(able) < len(candidates)):
        name = next(candidate.name for candidate in candidates if not candidate.takes_weights)
        raise ValueError(f"{name} takes no weights; the GMMs and the SVMs do")
    return able


def _chosen(learners: Any, shape: Shape, score: Score, seed: int) -> list[Candidate]:
    usual = list(_retrievers(shape) if score.is_retrieval else _classifiers(shape))
    if learners == "auto":
        return [_seeded(candidate, seed) for candidate in usual]
    if isinstance(learners, str):
        learners = [name.strip() for name in learners.split(",")]
    if isinstance(learners, Mapping):
        chosen = [Candidate(str(name), steps_of(clone(one))) for name, one in learners.items()]
    elif isinstance(learners, list | tuple) and all(isinstance(name, str) for name in learners):
        chosen = [_seeded(c, seed) for name in learners for c in _named(name, usual, shape)]
    else:
        raise ValueError(f"learners must be names, or a dict of estimators, not {learners!r}")
    if not chosen:
        raise ValueError("learners is empty")
    return list({candidate.name: candidate for candidate in chosen}.values())


def _classifiers(shape: Shape) -> Iterator[Candidate]:
    yield _candidate("gasvm")._replace(fewest_rows=_FEWEST_GASVM_ROWS)
    if shape.n_sequences and shape.n_rows > 2 * shape.n_sequences:
        fewest = _FEWEST_SEQUENCES * shape.n_rows // shape.n_sequences
        yield _candidate("lmhmm")._replace(fewest_rows=fewest)
    yield _candidate("nca") if shape.is_wide else _kernel_lmnn(shape)
    yield _candidate("lmnn")
    yield _candidate("lmgmm")
    yield _candidate("gmm")
    if np.median(shape.class_sizes) > _MIXTURE_ROWS_PER_COLUMN * shape.n_columns:
        yield _candidate("gmm", n_components=4)
    yield from _votes(shape)


def _retrievers(shape: Shape) -> Iterator[Candidate]:
    yield _candidate("nca", standardize=shape.has_units)
    if not shape.is_wide:
        yield _kernel_lmnn(shape)
    yield _candidate("lmnn")
    yield from _votes(shape)


def _kernel_lmnn(shape: Shape) -> Candidate:
    """On narrow tables, 200 landmarks do as well as the usual 500 in a quarter of the time."""
    return _candidate("klmnn", standardize=shape.has_units, n_landmarks=200)


def _votes(shape: Shape) -> Iterator[Candidate]:
    if not shape.is_scaled:
        yield _candidate("knn", standardize=True)
    yield _candidate("knn")
    if shape.is_wide:
        yield _candidate("knn", metric="cosine")


def _named(name: str, usual: list[Candidate], shape: Shape) -> list[Candidate]:
    """Return a command's usual forms or its plain one, or the form of that name in the table."""
    if " " in name and (forms := [candidate for candidate in usual if candidate.name == name]):
        return forms
    known = [command for command in _COMMANDS if command != "auto"]
    if name not in known:
        raise ValueError(f"there is no learner {name!r}; there are {listed(known, len(known))}")
    forms = [candidate for candidate in usual if candidate.name.split()[0] == name]
    return forms or [_candidate(name, standardize=shape.has_units and name != "gasvm")]


def _candidate(command: str, *, standardize: bool = False, **options: Any) -> Candidate:
    steps = learner_steps(_COMMANDS[command], options)
    flags = [f"--{name.replace('_', '-')} {value}" for name, value in options.items()]
    name = " ".join([command, *["--standardize"] * standardize, *flags])
    return Candidate(name, steps, standardize, _COSTS.get(command, 1.0))


def _seeded(candidate: Candidate, seed: int) -> Candidate:
    for step in candidate.steps:
        if "random_state" in step.get_params():
            step.set_params(random_state=seed)
    return candidate
