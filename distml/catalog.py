"""Every public name and its module. Nothing is imported until used, so commands start fast."""

from importlib import import_module
from typing import Any, NamedTuple


class Entry(NamedTuple):
    """An estimator's module and, if `distml train` offers it, its command and help line.

    `baseline` is the estimator that a learner has to beat, unless that is a Euclidean vote. Its
    own name stands for itself with `max_iter=0`.
    """

    module: str
    command: str | None = None
    summary: str | None = None
    baseline: str | None = None


# These are also the only classes of ours that a model file may name.
ESTIMATORS = {
    "StandardScaler": Entry("preprocessing.scaler"),
    "PCA": Entry("preprocessing.pca"),
    "NearestNeighbors": Entry("neighbors.nearest"),
    "KNeighborsClassifier": Entry("neighbors.classifier", "knn", "Euclidean nearest neighbours"),
    "LMNN": Entry("lmnn.estimator"),
    "LMNNClassifier": Entry("lmnn.classifier", "lmnn", "large-margin nearest neighbours"),
    "MultiMetricLMNN": Entry("lmnn.multi_metric", "mmlmnn", "LMNN with one metric a class"),
    "KernelLMNN": Entry("lmnn.kernel", "klmnn", "LMNN in a kernel's feature space"),
    "OASIS": Entry("oasis.estimator", "oasis", "a bilinear similarity, learned online"),
    "GMMClassifier": Entry(
        "gmm.likelihood.estimator", "gmm", "Gaussian mixtures by maximum likelihood"
    ),
    "LargeMarginGMM": Entry(
        "gmm.margin.estimator", "lmgmm", "large-margin Gaussian mixtures", baseline="GMMClassifier"
    ),
    "LargeMarginHMM": Entry(
        "hmm.estimator", "lmhmm", "large-margin hidden Markov models", baseline="LargeMarginHMM"
    ),
    "MEGM": Entry("megm.estimator", "megm", "nearest neighbours under the MEGM metric"),
    "OneVsAllSVC": Entry("svm.one_vs_all", "svm", "one RBF SVM a class"),
    "GASVM": Entry(
        "svm.gasvm", "gasvm", "one RBF SVM a class, under a learned metric", baseline="OneVsAllSVC"
    ),
}

PUBLIC = {name: entry.module for name, entry in ESTIMATORS.items()} | {
    "Dataset": "io.dataset",
    "read_hdf5": "io.hdf5.read",
    "write_hdf5": "io.hdf5.write",
    "import_data": "io.importers.formats",
    "import_speech": "speech.importer",
    "import_timit": "speech.importer",
    "save": "io.models.files",
    "load": "io.models.files",
    "target_neighbors": "neighbors.margins",
    "find_impostors": "neighbors.margins",
    "evaluate": "workflow.evaluation",
    "Evaluation": "workflow.evaluation",
    "write_report": "report.page",
    "phone_error_rate": "hmm.phone_errors",
    "open_cluster": "engine.clusters",
    "show_progress": "progress",
    "ClusterError": "errors",
}


def resolve(name: str) -> Any:
    """Import a public name."""
    return getattr(import_module(f"distml.{PUBLIC[name]}"), name)
