"""How the model files beside this script were written, by commit 15e0d78.

Their worth is that they are old, so they are never written again.
"""

import json
from pathlib import Path

import numpy as np
from sklearn.pipeline import make_pipeline

import distml
from distml.catalog import ESTIMATORS, resolve

METHODS = ("predict", "predict_proba", "decision_function", "transform", "kneighbors")


def rows(random, count):
    """Three classes that overlap, and a column of loud noise that a metric has to mute."""
    codes = np.arange(count) // 4 % 3
    X = random.normal(size=(count, 4)) * [1, 1, 1, 6] + 2.5 * np.eye(4)[codes]
    return X.round(3), np.array(["ant", "bee", "chèvre"])[codes]


def models():
    yield from ((name, resolve(name)()) for name in ESTIMATORS)
    yield "LMNNClassifier-energy", distml.LMNNClassifier(rule="energy")
    yield "GMMClassifier-2", distml.GMMClassifier(n_components=2)
    yield "LargeMarginGMM-2", distml.LargeMarginGMM(n_components=2)
    yield "GASVM-per-class", distml.GASVM(per_class=True)
    steps = distml.StandardScaler(), distml.PCA(3), distml.LMNN(), distml.KNeighborsClassifier()
    yield "Pipeline", make_pipeline(*steps)


def main(folder):
    random = np.random.default_rng(0)
    (X, y), (queries, _) = rows(random, 60), rows(random, 12)
    answers = {"queries": queries.tolist(), "models": {}}
    for name, model in models():
        distml.save(model.fit(X, y), folder / f"{name}.h5")
        answers["models"][name] = {
            method: np.asarray(getattr(model, method)(queries)).tolist()
            for method in METHODS
            if hasattr(model, method)
        }
    (folder / "answers.json").write_text(json.dumps(answers) + "\n")


if __name__ == "__main__":
    main(Path(__file__).parent)
