"""Fit one LMNN peer. Runs in the peers' own environment, as they need an old scikit-learn.

Usage: lmnn_peer.py {pylmnn,metric-learn} ROWS.npz RESULT.npz
"""

import sys
import time
from unittest.mock import MagicMock

import numpy as np
import scipy.optimize
from threadpoolctl import threadpool_info


def pylmnn():
    sys.modules["GPyOpt"] = sys.modules["GPyOpt.methods"] = MagicMock()  # unused by fit
    minimize = scipy.optimize.minimize

    def minimize_flat(fun, x0, **options):  # SciPy no longer takes a matrix to start from
        return minimize(fun, x0.ravel(), **options)

    scipy.optimize.minimize = minimize_flat
    from pylmnn import LargeMarginNearestNeighbor

    return LargeMarginNearestNeighbor(n_neighbors=3, random_state=0, n_jobs=-1)


def metric_learn():
    from metric_learn import LMNN

    return LMNN(n_neighbors=3, random_state=0)


if __name__ == "__main__":
    name, rows_path, result_path = sys.argv[1:]
    rows = np.load(rows_path)
    X, y = rows["X"].astype(np.float64), rows["y"]
    model = {"pylmnn": pylmnn, "metric-learn": metric_learn}[name]()
    started = time.perf_counter()
    model.fit(X, y)
    seconds = time.perf_counter() - started
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    np.savez(result_path, components=model.components_, seconds=seconds, blas=sorted(kernels))
