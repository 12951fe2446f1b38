"""What is timed on arrays. A job runs in a child, takes an input's path, and returns its steps."""

import inspect
import pickle
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from . import checks
from .inputs import arrays, sequence_lengths
from .peers import K, construct


class Step(NamedTuple):
    """Only `run` is timed. `check` turns what it returned into facts to record.

    `output` is deleted before each run, as some file systems flush a file that replaces another.
    """

    run: Callable
    check: Callable = lambda _: {}
    output: Path | None = None


def ours(name, *arguments):
    return construct(f"distml:{name}", *arguments)


def call(method, X, *arguments):
    """Call an estimator's method, with the lengths of sequences if it takes them."""
    if "lengths" in inspect.signature(method).parameters:
        return partial(method, X, *arguments, lengths=sequence_lengths(len(X)))
    return partial(method, X, *arguments)


def estimator(build, method, max_queries, path):
    """Fit, apply `method` to the test rows, and apply it to one of them."""
    X, y, X_test, y_test = arrays(path)
    spread = slice(None, None, max(1, len(X_test) // (max_queries or len(X_test))))
    X_test, y_test, model = np.ascontiguousarray(X_test[spread]), y_test[spread], build()
    steps = {"fit": Step(call(model.fit, X, y))}
    if hasattr(model, method):
        check = {
            "predict": partial(checks.error, y_test),
            "transform": partial(checks.nearest_error, y_test),
            "kneighbors": lambda found: checks.neighbour_distance(X, X_test, found[1]),
        }[method]
        steps["apply"] = Step(call(getattr(model, method), X_test), check)
        steps["one row"] = Step(call(getattr(model, method), X_test[:1]))
    return steps


def search(build, path):
    X, _, queries, _ = arrays(path)
    check = partial(checks.neighbour_distance, X, queries)
    return {"search": Step(lambda: build().fit(X).kneighbors(queries)[1], check)}


def targets(find, path):
    X, y, *_ = arrays(path)
    return {"fit": Step(partial(find, X, y), partial(checks.neighbour_distance, X, X))}


def impostors(find, path):
    X, y, *_ = arrays(path)
    nearest = ours("target_neighbors", X, y, K)
    return {"fit": Step(partial(find, X, y, nearest), checks.row_count)}


def our_impostors(X, y, nearest):
    return ours("find_impostors", X, y, nearest).compute()


@lru_cache(1)
def fitted(name, path):
    model = ours(name)
    return call(model.fit, *arrays(path)[:2])()


def model_file(name, path):
    model, file = fitted(name, path), path.with_name("model.h5")
    save = Step(partial(ours, "save", model, file), lambda _: {"bytes": file.stat().st_size}, file)
    return {"save": save, "load": Step(partial(ours, "load", file))}


def pickle_file(name, path):
    model, file = fitted(name, path), path.with_name("model.pickle")

    def save():
        with file.open("wb") as stream:
            pickle.dump(model, stream, pickle.HIGHEST_PROTOCOL)

    def load():
        with file.open("rb") as stream:
            return pickle.load(stream)

    return {"save": Step(save, output=file), "load": Step(load)}
