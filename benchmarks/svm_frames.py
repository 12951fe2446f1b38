"""GASVM on speech frames, beside the scikit-learn classifiers that a user would try instead.

FOLDER has the train.h5 and test.h5 that pipelines/million_frames.py writes. Each model gets the
frames from the file, with its defaults; the peers' columns are standardised.
"""

import argparse
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from timing import peak_megabytes

import distml

PEERS = {"boosting": HistGradientBoostingClassifier, "mlp": MLPClassifier}


def fitted(name, X, y, groups, max_iter):
    if name not in PEERS:
        return getattr(distml, name)().fit(X, y, groups=groups)
    peer = PEERS[name](random_state=0, **{"max_iter": max_iter} if max_iter else {})
    return make_pipeline(StandardScaler(), peer).fit(np.asarray(X), y.astype(str))


def main(arguments):
    train, test = (distml.read_hdf5(arguments.folder / f"{s}.h5") for s in ("train", "test"))
    data = train.X, train.y, train.groups
    if arguments.rows:
        picked = np.sort(np.random.default_rng(0).permutation(len(train.y))[: arguments.rows])
        data = [np.asarray(column)[picked] for column in data]
    cluster = distml.open_cluster(workers=2, memory_limit="2GB") if arguments.workers else None
    with cluster or nullcontext() as client:
        for name in arguments.models:
            wall, cpu = time.perf_counter(), time.process_time()
            model = fitted(name, *data, arguments.max_iter)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            peaks = [peak_megabytes(), *(client.run(peak_megabytes).values() if client else ())]
            cpu += sum(client.run(time.process_time).values()) if client else 0
            queries = np.asarray(test.X) if name in PEERS or arguments.rows else test.X
            error = np.mean(np.asarray(model.predict(queries)).astype(str) != test.y.astype(str))
            seconds = f"{wall:.0f} s, {cpu:.0f} s of CPU"
            print(f"{name}, {len(data[1]):,} rows: {error:.2%} error; {seconds}")
            print("  peak MB of the driver and any workers:", *map(round, peaks), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=["GASVM", *PEERS], help="ours, by class name")
    parser.add_argument("--rows", type=int, help="train on so many frames, drawn at random")
    parser.add_argument("--workers", action="store_true", help="use two workers of 2 GB")
    parser.add_argument("--max-iter", type=int, help="bound the peers' epochs or trees a class")
    main(parser.parse_args())
