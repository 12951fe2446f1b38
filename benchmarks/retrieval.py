"""Time and peak memory of the retrieval scores on 200,000 x 64 rows in 1,000 classes."""

import argparse
import time

import numpy as np
from timing import peak_megabytes

import distml

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--classes", type=int, default=1000)
    parser.add_argument("--spread", type=float, default=0.7, help="of the classes' centres")
    options = parser.parse_args()
    random = np.random.default_rng(0)
    y = random.integers(options.classes, size=options.rows)
    X = random.standard_normal((options.rows, 64), np.float32)
    X += options.spread * random.standard_normal((options.classes, 64), np.float32)[y]
    distml.evaluate_retrieval(None, distml.Dataset(X[:3000], y[:3000]))  # loads the kernels
    started = time.perf_counter()
    scores = distml.evaluate_retrieval(None, distml.Dataset(X, y))
    seconds = time.perf_counter() - started
    print(f"MAP@R {scores.map_at_r:.4f} in {seconds:.1f} s, peak {peak_megabytes():.0f} MB")
