"""Default LMNN on a million speech frames, on two workers of 2 GB.

The peer's all-pairs search is timed on a sample of the queries, as it is linear in them.
"""

import argparse
import logging
import time
from pathlib import Path

from sklearnex.neighbors import NearestNeighbors as OneDalNeighbors
from timing import peak_megabytes, race

import distml

PEER_QUERIES = 10_000


def peer_all_pairs_seconds(X):
    queries = X[:: len(X) // PEER_QUERIES]
    search = OneDalNeighbors(n_neighbors=4, algorithm="brute").fit(X)
    seconds = race({"oneDAL": lambda: search.kneighbors(queries)}, 1, warm_up=False)["oneDAL"]
    return seconds * len(X) / len(queries)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="train.h5 and test.h5 from `distml import`")
    folder = parser.parse_args().folder
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logging.getLogger("distml").addHandler(handler)
    logging.getLogger("distml").setLevel(logging.INFO)
    train, test = (distml.read_hdf5(folder / f"{split}.h5") for split in ("train", "test"))
    scaler = distml.StandardScaler().fit(train.X)
    X, X_test = scaler.transform(train.X), scaler.transform(test.X)
    with distml.open_cluster(workers=2, memory_limit="2GB") as client:
        started = time.perf_counter()
        model = distml.LMNNClassifier().fit(X, train.y)
        seconds = time.perf_counter() - started
        peaks = client.run(peak_megabytes).values()
        print(f"fit: {seconds:.0f} s, workers' peaks {', '.join(f'{p:.0f} MB' for p in peaks)}")
        for name, fitted in (
            ("Euclidean", distml.KNeighborsClassifier().fit(X, train.y)),
            ("LMNN", model),
        ):
            print(f"{name} test error: {1 - fitted.score(X_test, test.y):.2%}", flush=True)
    peer = peer_all_pairs_seconds(X.compute())
    print(f"oneDAL, all pairs: {peer:.0f} s; the fit takes {seconds / peer:.2f} of that")
