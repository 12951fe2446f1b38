"""The LMNN learners on wide rows: the 384 columns of Banking77's embeddings, in 77 classes."""

import time

import numpy as np
from sklearn.pipeline import make_pipeline
from timing import data_folder

import distml

MODELS = {
    "GMMClassifier": distml.GMMClassifier(),
    "LMNNClassifier": distml.LMNNClassifier(),
    "MultiMetricLMNN": distml.MultiMetricLMNN(),
    "KernelLMNN": make_pipeline(distml.KernelLMNN(), distml.KNeighborsClassifier()),
}

if __name__ == "__main__":
    paths = (data_folder() / "embeddings" / f"banking77-{s}.parquet" for s in ("train", "test"))
    train, test = (distml.read_data(path, label="label") for path in paths)
    X, X_test = np.asarray(train.X), np.asarray(test.X)
    for name, model in MODELS.items():
        started = time.process_time()
        model.fit(X, train.y)
        seconds = time.process_time() - started
        print(f"{name}: {seconds:.1f} s of CPU, {1 - model.score(X_test, test.y):.2%}", flush=True)
