"""What is timed on arrays. A job runs in a child, takes an input's path, and returns its steps."""

import inspect
import pickle
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from . import checks
from .inputs import arrays, sequence_lengths
from .peers import K, construct


class Step(NamedTuple):
    """Only `run` is timed. `prepare` precedes it, and `check` turns its result into facts.

    `output` is deleted before each run, as some file systems flush a file that replaces another.
    """

    run: Callable
    check: Callable = lambda _: {}
    output: Path | None = None
    prepare: Callable = lambda: None


def ours(name, *arguments, **options):
    return construct(f"distml:{name}", *arguments, **options)


def call(method, X, *arguments):
    """Call an estimator's method, with the lengths of sequences if it takes them."""
    if "lengths" in inspect.signature(method).parameters:
        return partial(method, X, *arguments, lengths=sequence_lengths(len(X)))
    return partial(method, X, *arguments)


def estimator(build, method, max_queries, path):
    """Fit, apply `method` to the test rows, and apply it to one of them."""
    X, y, X_test, y_test = arrays(path)
    X_test, y_test, model, calls = X_test[:max_queries], y_test[:max_queries], build(), {}

    def renew():
        """Ours put off work such as indexing until first used, which must count every time."""
        unused = deepcopy(model) if type(model).__module__.startswith("distml") else model
        function = getattr(unused, method)
        calls.update(many=call(function, X_test), one=call(function, X_test[:1]))

    check = {
        "predict": partial(checks.error, y_test),
        "transform": partial(checks.nearest_error, y_test),
        "kneighbors": lambda found: checks.neighbour_distance(X, X_test, found[1]),
    }[method]
    if method == "transform" and hasattr(model, "kneighbors_graph"):
        check = checks.graph_distance
    return {
        "fit": Step(call(model.fit, X, y)),
        "apply": Step(lambda: calls["many"](), check, prepare=renew),
        "one row": Step(lambda: calls["one"](), prepare=lambda: calls or renew()),
    }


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
