"""Other libraries behind scikit-learn's interface, and plain code where no library has the job."""

import sys
from functools import partial
from pkgutil import resolve_name
from unittest.mock import MagicMock

import numpy as np

K, GRAPH_NEIGHBORS = 3, 15
OASIS_OPTIONS = {"C": 0.1, "margin": 1.0}


def construct(name, *arguments, **options):
    """Import a class or function only as it is called."""
    return resolve_name(name)(*arguments, **options)


class Faiss:
    def __init__(self, query_block, n_neighbors=K, metric="euclidean"):
        self.query_block, self.n_neighbors, self.metric = query_block, n_neighbors, metric

    def fit(self, X, y=None):
        import faiss

        kind = faiss.IndexFlatL2 if self.metric == "euclidean" else faiss.IndexFlatIP
        self.settings, self.index = faiss.cvar, kind(X.shape[1])
        self.index.add(self._scaled(X))
        return self

    def kneighbors(self, X):
        self.settings.distance_compute_blas_query_bs = self.query_block
        self.settings.distance_compute_blas_database_bs = 1024
        return self.index.search(self._scaled(X), self.n_neighbors)

    def _scaled(self, X):
        if self.metric == "cosine":
            construct("faiss:normalize_L2", X := np.array(X, np.float32))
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


class PeerLMNN:
    """Both libraries subtract rows in their own type, which would wrap around in uint8."""

    def __init__(self, name, **options):
        import scipy.optimize

        # PyLMNN imports GPyOpt, which its fit does not use, and starts SciPy from a matrix.
        if "GPyOpt" not in sys.modules:
            sys.modules["GPyOpt"] = sys.modules["GPyOpt.methods"] = MagicMock()
            minimize = scipy.optimize.minimize
            scipy.optimize.minimize = lambda fun, x0, **more: minimize(fun, x0.ravel(), **more)
        self.model = construct(name, n_neighbors=K, random_state=0, **options)

    def fit(self, X, y):
        self.components_ = self.model.fit(X.astype(np.float64), y).components_
        return self

    def transform(self, X):
        return self.model.transform(X)


def imputer_and_encoder():
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.impute import SimpleImputer
    from sklearn.preprocessing import OneHotEncoder

    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    return make_column_transformer(
        (SimpleImputer(strategy="median"), make_column_selector(dtype_include="number")),
        (words, make_column_selector(dtype_exclude="number")),
    )


def landmark_svm(n_landmarks):
    basis = construct("sklearn.kernel_approximation:Nystroem", n_components=n_landmarks)
    return construct("sklearn.pipeline:make_pipeline", basis, construct("sklearn.svm:LinearSVC"))


def approximate_graph(X, _):
    return construct("pynndescent:NNDescent", X, n_neighbors=GRAPH_NEIGHBORS).neighbor_graph[0]


def triplet_count(X):
    """A million for MNIST."""
    return len(X) * 50 // 3


def oasis_loop(X, y):
    rows, matrix = X / np.linalg.norm(X, axis=1, keepdims=True), np.eye(X.shape[1])
    triplets = construct("distml.learners.metric.oasis.triplets:Triplets", y)
    for query, relevant, irrelevant in triplets.draw(triplet_count(X), np.random.default_rng(0)):
        row, gap = rows[query], rows[relevant] - rows[irrelevant]
        if (loss := OASIS_OPTIONS["margin"] - row @ matrix @ gap) > 0:
            matrix += np.outer(min(OASIS_OPTIONS["C"], loss / (gap @ gap)) * row, gap)
    return matrix


def import_by_pandas(table, output, engine):
    frame = construct("pandas:read_csv", table, engine=engine)
    labels = frame.pop("label").to_numpy().astype(bytes)
    with construct("h5py:File", output, "w") as file:
        file["X"], file["y"] = frame.to_numpy(), labels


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
