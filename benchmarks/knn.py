"""Exact 3-NN search, fit included, against faiss and oneDAL at their best settings."""

import os
from pathlib import Path

import numpy as np
from mnist_features import mnist_features
from sklearnex.neighbors import NearestNeighbors as OneDalNeighbors
from timing import blas_kernels, race

import distml

# The OpenBLAS inside faiss takes recent CPUs for very old ones. Ours has been loaded already.
FLAGS = Path("/proc/cpuinfo").read_text()
if "avx2" in FLAGS:
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512f" in FLAGS else "Haswell"
import faiss  # noqa: E402

K = 3


def with_faiss(rows, queries, block_rows):
    faiss.cvar.distance_compute_blas_query_bs, faiss.cvar.distance_compute_blas_database_bs = (
        block_rows
    )
    index = faiss.IndexFlatL2(rows.shape[1])
    index.add(rows)
    return index.search(queries, K)[1]


def compare(title, rows, queries):
    onedal = OneDalNeighbors(n_neighbors=K, algorithm="brute")
    seconds = race(
        {
            "distml": lambda: distml.NearestNeighbors(K).fit(rows).kneighbors(queries),
            "faiss": lambda: with_faiss(rows, queries, (4096, 1024)),
            "faiss, 1024 blocks": lambda: with_faiss(rows, queries, (1024, 1024)),
            "oneDAL": lambda: onedal.fit(rows).kneighbors(queries),
        },
        repeats=3,
    )
    ours = seconds.pop("distml")
    peers = ", ".join(f"{name} {value:.3f} s" for name, value in seconds.items())
    print(f"{title}: distml {ours:.3f} s, {peers}: {min(seconds.values()) / ours:.1f}x")


if __name__ == "__main__":
    X, _, X_test, _ = mnist_features()
    compare("MNIST, 10,000 in 60,000 x 164", X, X_test)
    noise = np.random.default_rng(0).standard_normal((205_000, 39), np.float32)
    compare("Noise, 5,000 in 200,000 x 39", noise[:200_000], noise[200_000:])
    print("BLAS:", blas_kernels())
