"""What each estimator races against, at the peer's best settings."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from . import baselines
from .baselines import K, OneVsRest, PeerLMNN, Product, construct

APPLYING = ("apply", "one row")


@dataclass(frozen=True)
class Peer:
    """`build` is what a job takes, most often to get an estimator, in the child named `process`."""

    label: str
    build: Any
    process: str = "scikit-learn"
    steps: tuple[str, ...] = ("run", "fit", *APPLYING)
    max_rows: float = math.inf
    max_columns: float = math.inf

    def wrapped(self, wrapper, **changes):
        return replace(self, build=partial(wrapper, self.build), **changes)

    def also(self, step):
        return replace(self, steps=(*self.steps, step))


def _library(label, name, process="scikit-learn", **options):
    return Peer(label, partial(construct, name, **options), process)


def _searches(kind, **options):
    """Trees are left out where they are hopeless."""
    for library, package in (("scikit-learn", "sklearn"), ("oneDAL", "sklearnex")):
        build = partial(construct, f"{package}.neighbors:{kind}", **{"n_neighbors": K} | options)
        yield Peer(f"{library} brute", partial(build, algorithm="brute"), library)
        tree = partial(build, algorithm="kd_tree", n_jobs=-1)
        yield Peer(f"{library} kd_tree", tree, library, max_columns=16)


def _faisses(k=K, metric="euclidean"):
    blocks = {"faiss": 4096, "faiss, 1024 blocks": 1024}
    return [
        Peer(name, partial(baselines.Faiss, n, k, metric), "faiss") for name, n in blocks.items()
    ]


def exact_searches(k, metric):
    """Those that can be the fastest on wide rows. oneDAL has no inner product."""
    searches = _searches("NearestNeighbors", n_neighbors=k, metric=metric)
    onedal = [p for p in searches if p.label == "oneDAL brute" and metric != "inner_product"]
    return _faisses(k, metric) + onedal


def radius_searches(radius):
    return [next(_searches("NearestNeighbors", radius=radius))]


def pcas(count=None):
    return [
        _library("scikit-learn", "sklearn.decomposition:PCA", n_components=count),
        _library("oneDAL", "sklearnex.decomposition:PCA", "oneDAL", n_components=count),
    ]


def landmark_svms(count):
    return [Peer("Nystroem and LinearSVC", partial(baselines.landmark_svm, count))]


ENCODERS = [Peer("scikit-learn", baselines.imputer_and_encoder)]
APPROXIMATE_GRAPHS = [Peer("pynndescent", baselines.approximate_graph, "pynndescent")]
OASIS_LOOPS = [Peer("a NumPy loop", baselines.oasis_loop, "NumPy")]
IMPOSTOR_SEARCHES = [Peer("NumPy product", baselines.impostors_by_products, "NumPy")]
PANDAS = [Peer(f"pandas, {engine}", engine, "pandas") for engine in ("pyarrow", "c")]

_BARE_SEARCHES = [*_faisses(), Peer("SciPy KDTree", baselines.SciPyTree, max_columns=16)]
SEARCHES = [*_BARE_SEARCHES, *_searches("NearestNeighbors")]
_VOTES = [
    *(peer.wrapped(baselines.Vote) for peer in _BARE_SEARCHES),
    *(peer.also("probabilities") for peer in _searches("KNeighborsClassifier")),
]
_PRODUCT = Peer("NumPy product", Product, steps=APPLYING)
_PRODUCT_THEN_VOTES = [peer.wrapped(Product, steps=APPLYING) for peer in _VOTES]
_NCA = _library("NCA", "sklearn.neighbors:NeighborhoodComponentsAnalysis")
_NCA = replace(_NCA, max_rows=10_000)  # it holds rows x rows arrays
_QDA = "sklearn.discriminant_analysis:QuadraticDiscriminantAnalysis"
_GAUSSIANS = [
    _library("QDA", _QDA).also("probabilities"),
    _library("QDA, eigen", _QDA, solver="eigen", shrinkage=1e-3, tol=0.0),
    Peer("GaussianMixture", baselines.MixturePerClass),
]
_ONEDAL_SVC = partial(OneVsRest, "sklearnex.svm:SVC", np.float32)
ONEDAL_SVMS = [
    Peer("oneDAL", partial(_ONEDAL_SVC, None), "oneDAL"),
    Peer("oneDAL, processes", partial(_ONEDAL_SVC, -1), "oneDAL"),
]
_PYLMNN = partial(PeerLMNN, "pylmnn:LargeMarginNearestNeighbor", n_jobs=-1)

# Our options, where the defaults would do another job than the peers'. A subject with a comma is
# a race of its own, beside that of the estimator with its defaults.
SAME_JOB = {
    "LMNN, PyLMNN's loss": {"alpha": 0, "loss": "squared_hinge"},
    "LMNN, metric-learn's loss": {"alpha": 0},
    "LMNNClassifier": {"n_neighbors": K},
    "MEGM, every row": {"max_samples": None},
    "NCA, scikit-learn's loss": {"loss": "nca", "metric": "euclidean", "alpha": 0},
    "OneVsAllSVC": {"gamma": "scale"},
}
PEERS = {
    "StandardScaler": [
        _library("scikit-learn", "sklearn.preprocessing:StandardScaler").also("weighted fit")
    ],
    "PCA": pcas(),
    "Normalizer": [_library("scikit-learn", "sklearn.preprocessing:Normalizer")],
    "NearestNeighbors": SEARCHES,
    "KNeighborsTransformer": [
        _library("scikit-learn", "sklearn.neighbors:KNeighborsTransformer", n_jobs=-1)
    ],
    "KNeighborsClassifier": _VOTES,
    "LMNN": [_PRODUCT],
    "LMNN, PyLMNN's loss": [Peer("PyLMNN", _PYLMNN, "lmnn")],
    "LMNN, metric-learn's loss": [
        # Its memory is quadratic in the rows, and so is its time.
        Peer("metric-learn", partial(PeerLMNN, "metric_learn:LMNN"), "lmnn", max_rows=500)
    ],
    "LMNNClassifier": _PRODUCT_THEN_VOTES,  # its fit is that of LMNN
    "KernelLMNN": [
        replace(
            _library("Nystroem", "sklearn.kernel_approximation:Nystroem", n_components=500),
            steps=APPLYING,
        )
    ],
    "GMMClassifier": _GAUSSIANS,
    "LargeMarginGMM": [replace(peer, steps=APPLYING) for peer in _GAUSSIANS[:2]],
    "MEGM": [_PRODUCT],
    "MEGM, every row": [replace(_NCA, steps=("fit",))],
    "NCA, scikit-learn's loss": [_NCA],
    "OneVsAllSVC": [
        *ONEDAL_SVMS,
        Peer("scikit-learn", partial(OneVsRest, "sklearn.svm:SVC", np.float64, -1)),
    ],
}
