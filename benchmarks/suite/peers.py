"""What each estimator races against, at the peer's best settings."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pkgutil import resolve_name

import numpy as np

K = 3
APPLYING = ("apply", "one row")


@dataclass(frozen=True)
class Peer:
    """`build` returns an estimator, in the child named `process`."""

    label: str
    build: Callable
    process: str = "scikit-learn"
    steps: tuple[str, ...] = ("fit", *APPLYING)
    max_rows: float = math.inf
    max_columns: float = math.inf


def construct(name, *arguments, **options):
    return resolve_name(name)(*arguments, **options)


class Faiss:
    def __init__(self, query_block, n_neighbors=K):
        self.query_block, self.n_neighbors = query_block, n_neighbors

    def fit(self, X, y=None):
        import faiss

        self.settings, self.index = faiss.cvar, faiss.IndexFlatL2(X.shape[1])
        self.index.add(X)
        return self

    def kneighbors(self, X):
        self.settings.distance_compute_blas_query_bs = self.query_block
        self.settings.distance_compute_blas_database_bs = 1024
        return self.index.search(X, self.n_neighbors)


class FaissCosine(Faiss):
    """On rows of length 1, the nearest are those of greatest cosine."""

    def fit(self, X, y=None):
        return super().fit(self._scaled(X))

    def kneighbors(self, X):
        return super().kneighbors(self._scaled(X))

    def _scaled(self, X):
        X = np.array(X, np.float32)
        construct("faiss:normalize_L2", X)
        return X


class SciPyTree:
    def __init__(self, n_neighbors=K):
        self.n_neighbors = n_neighbors

    def fit(self, X, y=None):
        self.tree = construct("scipy.spatial:KDTree", X, balanced_tree=False)
        return self

    def kneighbors(self, X):
        return self.tree.query(X, self.n_neighbors, workers=-1 if len(X) > 100 else 1)


class Vote:
    """The commonest label among a search's neighbours."""

    def __init__(self, search):
        self.search = search()

    def fit(self, X, y):
        self.search.fit(X)
        self.y = y
        return self

    def predict(self, X):
        labels = self.y[self.search.kneighbors(X)[1]]
        votes = (labels[:, :, None] == labels[:, None]).sum(axis=2)
        return labels[np.arange(len(X)), votes.argmax(axis=1)]


class Product:
    """Applies a square matrix, then perhaps an estimator. The time depends on no learning.

    Mapped rows that are the answer are float64, as ours, NCA's and metric-learn's are.
    """

    def __init__(self, then=None):
        self.then = then and then()

    def fit(self, X, y):
        dtype = np.result_type(X, np.float32) if self.then else np.float64
        self.matrix = np.eye(X.shape[1], dtype=dtype)
        if self.then:
            self.then.fit(self.transform(X), y)
        return self

    def transform(self, X):
        return X @ self.matrix

    def predict(self, X):
        return self.then.predict(self.transform(X))


class MixturePerClass:
    def fit(self, X, y):
        self.classes, counts = np.unique(y, return_counts=True)
        self.log_priors = np.log(counts / len(y))
        mixture = partial(
            construct, "sklearn.mixture:GaussianMixture", init_params="random_from_data", max_iter=1
        )
        self.mixtures = [mixture(reg_covar=1e-3).fit(X[y == label]) for label in self.classes]
        return self

    def predict(self, X):
        scores = np.array([mixture.score_samples(X) for mixture in self.mixtures])
        return self.classes[np.argmax(scores.T + self.log_priors, axis=1)]


class OneVsRest:
    """One SVC a class, on rows of the type that its library is quickest in."""

    def __init__(self, svc, dtype, n_jobs, **options):
        machine = construct(svc, C=10, cache_size=1000, **options)
        self.model = construct("sklearn.multiclass:OneVsRestClassifier", machine, n_jobs=n_jobs)
        self.dtype = dtype

    def fit(self, X, y):
        self.model.fit(X.astype(self.dtype, copy=False), y)
        return self

    def predict(self, X):
        return self.model.predict(X.astype(self.dtype, copy=False))


class InFloat64:
    """The LMNN peers subtract rows in their own type, which would wrap around in uint8."""

    def __init__(self, name):
        self.model = construct(name)

    def fit(self, X, y):
        self.model.fit(X.astype(np.float64), y)
        return self

    def transform(self, X):
        return self.model.transform(X)


def targets_by(search, X, y):
    """Each row's nearest classmates, by one search a class."""
    targets = np.empty((len(X), K), int)
    for label in np.unique(y):
        members = np.flatnonzero(y == label)
        rows = X[members]
        found = search(n_neighbors=K + 1).fit(rows).kneighbors(rows)[1]
        targets[members] = members[found[:, 1:]]
    return targets


def impostors_by_products(X, y, targets):
    """Compare every pair, with one matrix product for each block of rows."""
    X = X.astype(np.result_type(X, np.float32), copy=False)
    norms = np.square(X).sum(axis=1)
    reach = np.square(X - X[targets[:, -1]]).sum(axis=1) + 1
    left, right = np.c_[-2 * X, np.ones_like(norms)], np.c_[X, norms]
    pairs = []
    for start in range(0, len(X), 256):
        block = slice(start, start + 256)
        is_near = left[block] @ right.T < (reach - norms)[block, None]
        rows, others = np.divmod(np.flatnonzero(is_near), len(X))
        pairs.append(np.c_[rows + start, others][y[rows + start] != y[others]])
    return np.concatenate(pairs)


def _library(label, name, process="scikit-learn", **options):
    return Peer(label, partial(construct, name, **options), process)


def _searches(kind):
    """Trees are left out where they are hopeless."""
    for library, package in (("scikit-learn", "sklearn"), ("oneDAL", "sklearnex")):
        build = partial(construct, f"{package}.neighbors:{kind}", n_neighbors=K)
        yield Peer(f"{library} brute", partial(build, algorithm="brute"), library)
        tree = partial(build, algorithm="kd_tree", n_jobs=-1)
        yield Peer(f"{library} kd_tree", tree, library, max_columns=20)


_BARE_SEARCHES = [
    Peer("faiss", partial(Faiss, 4096), "faiss"),
    Peer("faiss, 1024 blocks", partial(Faiss, 1024), "faiss"),
    Peer("SciPy KDTree", SciPyTree, max_columns=20),
]
SEARCHES = [*_BARE_SEARCHES, *_searches("NearestNeighbors")]
_VOTES = [
    *(replace(peer, build=partial(Vote, peer.build)) for peer in _BARE_SEARCHES),
    *_searches("KNeighborsClassifier"),
]
_PRODUCT = Peer("NumPy product", Product, steps=APPLYING)
_PRODUCT_THEN_VOTES = [
    replace(peer, build=partial(Product, peer.build), steps=APPLYING) for peer in _VOTES
]
_NCA = _library("NCA", "sklearn.neighbors:NeighborhoodComponentsAnalysis")
_QDA = "sklearn.discriminant_analysis:QuadraticDiscriminantAnalysis"
_GAUSSIANS = [
    _library("QDA", _QDA),
    _library("QDA, eigen", _QDA, solver="eigen", shrinkage=1e-3, tol=0.0),
    Peer("GaussianMixture", MixturePerClass),
]
_ONEDAL_SVC = partial(OneVsRest, "sklearnex.svm:SVC", np.float32)

# Our options, where the defaults would do another job than the peers'. A subject with a comma is
# a race of its own, beside that of the estimator with its defaults.
SAME_JOB = {
    "NearestNeighbors, cosine": {"metric": "cosine"},
    "LMNN, PyLMNN's loss": {"alpha": 0, "loss": "squared_hinge"},
    "LMNN, metric-learn's loss": {"alpha": 0},
    "LMNNClassifier": {"n_neighbors": K},
    "MEGM": {"max_samples": None},
    "NCA, scikit-learn's loss": {"loss": "nca", "metric": "euclidean", "alpha": 0},
    "OneVsAllSVC": {"gamma": "scale"},
}
PEERS = {
    "StandardScaler": [_library("scikit-learn", "sklearn.preprocessing:StandardScaler")],
    "PCA": [
        _library("scikit-learn", "sklearn.decomposition:PCA"),
        _library("oneDAL", "sklearnex.decomposition:PCA", "oneDAL"),
    ],
    "Normalizer": [_library("scikit-learn", "sklearn.preprocessing:Normalizer")],
    "NearestNeighbors": SEARCHES,
    "NearestNeighbors, cosine": [
        Peer("faiss", partial(FaissCosine, 4096), "faiss"),
        _library(
            "scikit-learn brute",
            "sklearn.neighbors:NearestNeighbors",
            n_neighbors=K,
            metric="cosine",
        ),
    ],
    "KNeighborsTransformer": [
        _library("scikit-learn", "sklearn.neighbors:KNeighborsTransformer", n_jobs=-1)
    ],
    "KNeighborsClassifier": _VOTES,
    "LMNN": [_PRODUCT],
    "LMNN, PyLMNN's loss": [Peer("PyLMNN", partial(InFloat64, "lmnn_peer:pylmnn"), "lmnn")],
    "LMNN, metric-learn's loss": [
        # Its memory is quadratic in the rows, and so is its time.
        Peer("metric-learn", partial(InFloat64, "lmnn_peer:metric_learn"), "lmnn", max_rows=500)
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
    "MEGM": [_NCA, _PRODUCT],
    "NCA, scikit-learn's loss": [replace(_NCA, max_rows=10_000)],  # it holds rows x rows arrays
    "OneVsAllSVC": [
        Peer("oneDAL", partial(_ONEDAL_SVC, None), "oneDAL"),
        Peer("oneDAL, processes", partial(_ONEDAL_SVC, -1), "oneDAL"),
        Peer("scikit-learn", partial(OneVsRest, "sklearn.svm:SVC", np.float64, -1)),
    ],
}
