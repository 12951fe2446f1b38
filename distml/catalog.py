"""Every public name and its module. Nothing is imported until used, so commands start fast."""

from importlib import import_module
from typing import Any, NamedTuple


class Entry(NamedTuple):
    """An estimator's module and, if `distml train` offers it, its command and help line.

    `baseline` is the estimator that a learner has to beat, unless that is a Euclidean vote. Its
    own name stands for itself with `max_iter=0`. `title` is what the report calls this estimator
    when it is a baseline.
    """

    module: str
    command: str | None = None
    summary: str | None = None
    baseline: str | None = None
    title: str | None = None


# These are also the only classes of ours that a model file may name.
ESTIMATORS = {
    "StandardScaler": Entry("learners.preprocessing.scaler"),
    "TableEncoder": Entry("learners.preprocessing.encoder"),
    "PCA": Entry("learners.preprocessing.pca"),
    "Normalizer": Entry("learners.preprocessing.normalizer"),
    "NearestNeighbors": Entry("learners.neighbors.nearest"),
    "KNeighborsTransformer": Entry("learners.neighbors.transformer"),
    "KNeighborsClassifier": Entry(
        "learners.neighbors.classifier",
        "knn",
        "a vote of the nearest neighbours",
        title="Euclidean neighbours",
    ),
    "LMNN": Entry("learners.metric.lmnn.estimator"),
    "LMNNClassifier": Entry(
        "learners.metric.lmnn.classifier", "lmnn", "large-margin nearest neighbours"
    ),
    "MultiMetricLMNN": Entry(
        "learners.metric.lmnn.multi_metric", "mmlmnn", "LMNN with a metric for each class"
    ),
    "KernelLMNN": Entry(
        "learners.metric.lmnn.kernel", "klmnn", "non-linear LMNN, through a kernel"
    ),
    "OASIS": Entry(
        "learners.metric.oasis.estimator", "oasis", "a bilinear similarity, learned online"
    ),
    "GMMClassifier": Entry(
        "learners.gaussian.likelihood.estimator",
        "gmm",
        "Gaussian mixtures by maximum likelihood",
        title="Maximum likelihood",
    ),
    "LargeMarginGMM": Entry(
        "learners.gaussian.margin.estimator",
        "lmgmm",
        "large-margin Gaussian mixtures",
        baseline="GMMClassifier",
    ),
    "LargeMarginHMM": Entry(
        "learners.gaussian.hmm.estimator",
        "lmhmm",
        "large-margin hidden Markov models",
        baseline="LargeMarginHMM",
        title="Maximum likelihood",
    ),
    "MEGM": Entry(
        "learners.metric.megm.estimator", "megm", "nearest neighbours under the MEGM metric"
    ),
    "NCA": Entry(
        "learners.metric.nca.estimator", "nca", "a map of embeddings for search and retrieval"
    ),
    "OneVsAllSVC": Entry(
        "learners.svm.one_vs_all", "svm", "an RBF SVM for each class", title="Plain SVM"
    ),
    "GASVM": Entry(
        "learners.svm.gasvm",
        "gasvm",
        "SVMs that learn their metric and tune themselves",
        baseline="OneVsAllSVC",
    ),
    "AutoClassifier": Entry(
        "app.comparison.estimator", "auto", "whichever learner does best in cross-validation"
    ),
}

PUBLIC = {name: entry.module for name, entry in ESTIMATORS.items()} | {
    "Dataset": "data.dataset",
    "read_hdf5": "data.hdf5.read",
    "write_hdf5": "data.hdf5.write",
    "read_data": "data.importers.formats",
    "import_data": "data.importers.formats",
    "import_speech": "app.speech.importer",
    "import_timit": "app.speech.importer",
    "save": "app.model_files",
    "load": "app.model_files",
    "target_neighbors": "learners.neighbors.margins",
    "find_impostors": "learners.neighbors.margins",
    "evaluate": "app.workflow.evaluation",
    "Evaluation": "app.workflow.evaluation",
    "evaluate_retrieval": "app.workflow.retrieval",
    "RetrievalScores": "learners.retrieval",
    "write_report": "app.report.page",
    "phone_error_rate": "learners.gaussian.hmm.phone_errors",
    "open_cluster": "runtime.clusters",
    "show_progress": "core.progress",
    "ClusterError": "core.errors",
}


def resolve(name: str) -> Any:
    """Import a public name."""
    return getattr(import_module(f"distml.{PUBLIC[name]}"), name)


def entry_of(estimator: Any) -> Entry | None:
    """Return the entry of an estimator's class or nearest base, or None for another library's."""
    for kind in type(estimator).__mro__:
        entry = ESTIMATORS.get(kind.__name__)
        if entry and kind.__module__ == f"distml.{entry.module}":
            return entry
    return None
