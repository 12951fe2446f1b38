"""A default LMNN learner on the speech frames: its time, memory and test errors."""

import argparse
import time
from pathlib import Path

import numpy as np
from timing import peak_megabytes

import distml


def error_of(model, X, y):
    return f"{1 - model.score(X, y):.2%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="train.h5 and test.h5 from `distml import`")
    parser.add_argument("--learner", default="LMNNClassifier")
    parser.add_argument("--queries", type=int, help="test on about this many rows, or on none")
    arguments = parser.parse_args()
    train, test = (distml.read_hdf5(arguments.folder / f"{s}.h5") for s in ("train", "test"))
    scaler = distml.StandardScaler().fit(train.X)
    X, model = scaler.transform(train.X), getattr(distml, arguments.learner)()
    getattr(distml, arguments.learner)().fit(np.asarray(X[:3000]), np.arange(3000) % 3)  # compiles
    started, cpu = time.perf_counter(), time.process_time()
    model.fit(X, train.y, groups=train.groups)
    print(
        f"{len(X):,} rows, {model.history_[-1]['anchors']:,} sampled: "
        f"{time.perf_counter() - started:.1f} s, {time.process_time() - cpu:.1f} s of CPU, "
        f"peak {peak_megabytes():.0f} MB",
        flush=True,
    )
    if arguments.queries != 0 and hasattr(model, "predict"):
        step = max(1, len(test.y) // (arguments.queries or len(test.y)))
        queries = np.asarray(scaler.transform(test.X))[::step], test.y[::step]
        print(f"a vote of {model.n_neighbors_}: {error_of(model, *queries)}", flush=True)
        print(f"a vote of 3: {error_of(model.set_params(n_neighbors=3), *queries)}")
