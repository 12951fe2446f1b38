"""What is timed on arrays. A job runs in a child, takes an input's path, and returns its steps."""

import pickle
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache, partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

import numpy as np

from . import checks
from .baselines import GRAPH_NEIGHBORS, OASIS_OPTIONS, K, construct, triplet_count
from .inputs import arrays, sequence_lengths


class Step(NamedTuple):
    """Only `run` is timed. `prepare` precedes it, and `check` turns its result into facts.

    `output` is deleted before each run, as some file systems flush a file that replaces another.
    """

    run: Callable
    check: Callable = checks.nothing
    output: Path | None = None
    prepare: Callable = lambda: None


def ours(name, *arguments, **options):
    return construct(f"distml:{name}", *arguments, **options)


def our(name, *arguments, **options):
    """The same, for a child to call."""
    return partial(ours, name, *arguments, **options)


def call(method, X, *arguments, **options):
    """Call an estimator's method, with the lengths of sequences if it is a model of those."""
    if type(method.__self__).__name__ == "LargeMarginHMM":
        options["lengths"] = sequence_lengths(len(X))
    return partial(method, X, *arguments, **options)


def _check_of(model, method, X, X_test, y_test):
    if method == "transform" and hasattr(model, "kneighbors_graph"):
        return checks.graph_distance
    return {
        "predict": partial(checks.error, y_test),
        "transform": partial(checks.nearest_error, y_test),
        "kneighbors": lambda found: checks.neighbour_distance(X, X_test, found[1]),
        "radius_neighbors": lambda found: checks.row_count(np.concatenate(found[1])),
    }[method]


def estimator(method, max_queries, build, path):
    """Fit, apply `method` to the test rows, and apply it to one of them."""
    X, y, X_test, y_test = arrays(path)
    X_test, y_test, model, calls = X_test[:max_queries], y_test[:max_queries], build(), {}
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))

    def renew(method=method):
        """Ours put off work such as indexing until first used, which must count every time."""
        unused = deepcopy(model) if type(model).__module__.startswith("distml") else model
        function = getattr(unused, method)
        calls.update(many=call(function, X_test), one=call(function, X_test[:1]))

    check = _check_of(model, method, X, X_test, y_test)
    return {
        "fit": Step(call(model.fit, X, y)),
        "apply": Step(lambda: calls["many"](), check, prepare=renew),
        "one row": Step(lambda: calls["one"](), prepare=lambda: calls or renew()),
        "probabilities": Step(lambda: calls["many"](), prepare=partial(renew, "predict_proba")),
        "weighted fit": Step(call(model.fit, X, y, sample_weight=weights)),
    }


def fit_and(method, build, path, convert=np.asarray):
    """Fit, and apply `method` to the test rows, as one step."""
    X, y, X_test, y_test = arrays(path)
    X, X_test, check = convert(X), convert(X_test), _check_of(None, method, X, X_test, y_test)
    return {"run": Step(lambda: getattr(build().fit(X, y), method)(X_test), check)}


def as_word_counts(X):
    """Sparse rows of 50 words in place of these, of 50,000 that are as uneven as in text."""
    words = np.random.default_rng(0).zipf(1.2, 50 * len(X)) % 50_000
    entries = np.ones(len(words)), (np.arange(len(words)) // 50, words)
    return construct("scipy.sparse:csr_array", entries, shape=(len(X), 50_000))


def as_messy_table(X):
    """A frame with gaps, in which every fourth column holds words."""
    frame = construct("pandas:DataFrame", np.where(np.abs(X) < 0.05, np.nan, X)).add_prefix("x")
    for name in frame.columns[::4]:
        frame[name] = frame[name].clip(-3, 3).round().map("grade {}".format, na_action="ignore")
    return frame


def one_query(build, path):
    """Single queries to a model that is in use, as in a server."""
    X, y, queries, _ = arrays(path)
    model, each = build().fit(X, y), cycle(queries[:, None])
    return {"run": Step(lambda: model.kneighbors(next(each)))}


def whole(check, work, path):
    """One call of `work(X, y)`, whose answer goes to `check(X, y, answer)`."""
    X, y, *_ = arrays(path)
    return {"run": Step(partial(work, X, y), partial(check, X, y))}


def metric(build, path, check=lambda X, y, components: {"components": components}):
    return whole(check, lambda X, y: build().fit(X, y).components_, path)


def our_graph(X, _):
    return ours("NearestNeighbors", GRAPH_NEIGHBORS).fit(X).kneighbors(X, return_distance=False)


def our_oasis(X, y):
    return ours("OASIS", **OASIS_OPTIONS, n_triplets=triplet_count(X)).fit(X, y)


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
