"""Exact search on real data, against the fastest exact peers and an approximate graph.

python benchmarks/search.py embeddings   384 columns: many queries at k=10 and k=100, and one
python benchmarks/search.py graph        the 15-neighbour graph of MNIST's pixels

Times include building the index, except for the one query. For 256-bit vectors on a CPU with
AVX-512, add `--narrow`. With `--one-core` every program has one thread, and CPU time is counted.
Peers that are not installed are left out.
"""

import argparse
import gzip
import os
import sys
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path

NARROW = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
# Before any of those libraries is loaded. The BLAS inside faiss does not know recent CPUs.
CPU = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
if "avx2" in CPU:
    is_wide = "avx512bw" in CPU and "--narrow" not in sys.argv
    os.environ |= {"OPENBLAS_CORETYPE": "SkylakeX"} if is_wide else NARROW
ONE_CORE = "--one-core" in sys.argv
if ONE_CORE:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

import numpy as np  # noqa: E402
from package_embeddings import package_embeddings  # noqa: E402
from timing import blas_kernels, data_folder, race  # noqa: E402

import distml  # noqa: E402

N_QUERIES = 3000
race = partial(race, clock=time.process_time if ONE_CORE else time.perf_counter)


def ours(X, k):
    return partial(distml.NearestNeighbors(k).fit(X).kneighbors, return_distance=False)


def by_faiss(X, k, query_block=4096):
    import faiss

    faiss.cvar.distance_compute_blas_query_bs = query_block
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    return lambda queries: index.search(queries, k)[1]


def by_onedal(X, k):
    from sklearnex.neighbors import NearestNeighbors

    return partial(
        NearestNeighbors(n_neighbors=k, algorithm="brute").fit(X).kneighbors, return_distance=False
    )


def searches():
    found = {"distml": ours}
    if find_spec("faiss"):
        found |= {"faiss": by_faiss, "faiss, 1024 blocks": partial(by_faiss, query_block=1024)}
    return found | ({"oneDAL": by_onedal} if find_spec("sklearnex") else {})


def fit_and_search(build, X, k, queries):
    return build(X, k)(queries)


def one_by_one(search, queries):
    for query in queries:
        search(query[None])


def show(case, seconds, count=1):
    own = seconds.pop("distml")
    peer = min(seconds, key=seconds.get)
    times = f"{1000 * own / count:.4g} ms | {peer} | {1000 * seconds[peer] / count:.4g} ms"
    print(f"| {case} | {times} | {seconds[peer] / own:.1f}x |", flush=True)


def embeddings(repeats, skipped):
    queries, rows = np.split(package_embeddings(), [N_QUERIES])
    for X in (rows[:8000], rows[:60_000]):
        for k in (10, 100):
            jobs = {
                name: partial(fit_and_search, build, X, k, queries)
                for name, build in searches().items()
                if name not in skipped
            }
            show(f"{N_QUERIES:,} queries in {len(X):,} rows, k={k}", race(jobs, repeats))
        jobs = {
            name: partial(one_by_one, searches()[name](X, 10), queries[:50])
            for name in ("distml", "faiss")
        }
        show(f"One query in {len(X):,} rows, k=10", race(jobs, repeats), 50)


def graph(repeats, _):
    from pynndescent import NNDescent

    pixels = gzip.decompress((data_folder() / "mnist" / "train-images-idx3-ubyte.gz").read_bytes())
    X = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784).astype(np.float32)
    found = {}

    def exact(X):
        found["exact"] = distml.NearestNeighbors(15).fit(X).kneighbors(X, return_distance=False)

    def approximate(X):
        found["approximate"] = NNDescent(X, n_neighbors=15).neighbor_graph[0]

    exact(X[:6000]), approximate(X[:6000])
    jobs = {"distml": partial(exact, X), "pynndescent": partial(approximate, X)}
    seconds = race(jobs, repeats, warm_up=False)
    recall = np.mean((found["exact"][:, :, None] == found["approximate"][:, None]).any(axis=2))
    show(f"The graph of 60,000 x 784, k=15; the peer's recall is {recall:.3f}", seconds)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("case", choices=["embeddings", "graph"])
    parser.add_argument("--narrow", action="store_true")
    parser.add_argument("--one-core", action="store_true")
    parser.add_argument("--skip", nargs="+", default=[], metavar="PEER")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Search | distml | Fastest peer | Its time | Ratio |\n|---|---|---|---|---|")
    {"embeddings": embeddings, "graph": graph}[arguments.case](arguments.repeats, arguments.skip)
    print(blas_kernels())


if __name__ == "__main__":
    main()
