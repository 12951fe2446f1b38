"""The races on real data, whose ratios the README quotes."""

import os
from functools import partial

import public_data

import distml

from . import jobs, peers
from .inputs import arrays
from .races import Race, lineup

_LMNN = peers.SAME_JOB["LMNN, PyLMNN's loss"]
_SEARCHED = ["packages-8000", "packages-60000", "mnist", "isolet", "frames"]


def real_inputs():
    """Those that this machine has."""
    found = {}
    if "DISTML_TEST_DATA" in os.environ:
        found |= {
            "mnist": public_data.mnist_features,
            "mnist-pixels": public_data.mnist_pixels,
            "isolet": public_data.isolet,
            "usps": public_data.usps,
            "letter": partial(public_data.uci, "letter"),
            "banking77": partial(public_data.embeddings, "banking77"),
        }
    if "DISTML_BENCH_FRAMES" in os.environ:
        found |= {"frames": public_data.frames, "frames-40000": partial(public_data.frames, 40_000)}
    if public_data.PACKAGES.exists():
        found |= {f"packages-{n}": partial(public_data.packages, n) for n in (8000, 60_000)}
    return found


def on_real(table, subject, names, contenders, **options):
    found = real_inputs()
    for name in filter(found.__contains__, names):
        yield Race(table, subject, name, found[name], contenders, is_quoted=True, **options)


def races():
    yield from _searches("k=10", _SEARCHED, (2, 4))
    yield from _searches("k=100", _SEARCHED[:2], (1.3, 3), k=100)
    yield from _searches("cosine", ["banking77", "mnist"], (2, 4), metric="cosine")
    yield from _searches("inner product", ["banking77", "mnist"], (2, 4), metric="inner_product")
    yield from _searches("one query", _SEARCHED[:2], (1, 2), job=jobs.one_query)
    yield from on_real(
        "headline",
        "LMNN",
        ["usps", "letter", "frames-40000"],
        lineup(jobs.metric, jobs.our("LMNN", **_LMNN), peers.PEERS["LMNN, PyLMNN's loss"]),
        ratios=(10, 100),
        referee=_lmnn_objective,
    )
    ours = jobs.our("OneVsAllSVC", **peers.SAME_JOB["OneVsAllSVC"])
    svms = lineup(partial(jobs.fit_and, "predict"), ours, peers.ONEDAL_SVMS)
    names = ["usps", "letter", "isolet", "mnist"]
    yield from on_real("headline", "OneVsAllSVC", names, svms, ratios=(2, 5))


def _searches(title, names, ratios, k=10, metric="euclidean", job=None):
    ours = jobs.our("NearestNeighbors", k, metric=metric)
    job = job or partial(jobs.fit_and, "kneighbors")
    contenders = lineup(job, ours, peers.exact_searches(k, metric))
    return on_real("headline", f"NearestNeighbors, {title}", names, contenders, ratios=ratios)


def _lmnn_objective(path, facts):
    """Score each side's metric over all the triples, as a peer's own loss may leave some out."""
    model = distml.LMNN(**_LMNN)
    model.components_ = facts["components"]
    model.n_features_in_ = model.components_.shape[1]
    return {"objective": model.objective(*arrays(path)[:2])}
