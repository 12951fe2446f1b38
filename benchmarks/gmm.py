"""Time the large-margin GMM against PyTorch autograd, and measure its memory on two workers.

Usage: gmm.py {pass,fit,memory} TRAIN.h5

`pipelines/million_frames.py` writes a suitable TRAIN.h5.
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from dask.system import CPU_COUNT
from timing import blas_kernels, peak_megabytes, race, workers

import distml
from distml.core.labels import encode_labels
from distml.data.inputs import as_rows
from distml.learners.gaussian.likelihood.em import Likelihood
from distml.learners.gaussian.margin.objective import semidefinite, trace_weights
from distml.learners.gaussian.margin.training_set import TrainingSet


def prepared(data):
    """The training set, and matrices part-way through a fit, where a typical pass is made."""
    rows, codes = as_rows(data.X), encode_labels(data.y, len(data.y))[1]
    training = TrainingSet.of(rows, codes, Likelihood(1, 0))
    model = distml.LargeMarginGMM(0.03, tol=0.1).fit(data.X[::10], codes[::10])
    to_rows = np.block(
        [
            [training.coordinates.basis, training.coordinates.origin[:, None]],
            [np.zeros(rows.shape[1]), 1],
        ]
    )
    matrices = to_rows.T @ model.matrices_ @ to_rows
    weights = trace_weights(training.coordinates, whiten=True)
    # A wide ridge keeps the scores small enough for float32, and changes no margin.
    return training, semidefinite(
        matrices, weights, allowance=0.1 * weights.trace() * len(matrices)
    )


def autograd_pass(training, matrices):
    """One GEMM with stacked square roots a block, in float32, at PyTorch's best settings."""
    import torch

    vectors = torch.tensor(training.coordinates.lift(training.rows.to_numpy()), dtype=torch.float32)
    codes = torch.tensor(training.codes, dtype=torch.int64)[:, None]
    values, axes = np.linalg.eigh(matrices[:, 0])
    roots = (axes * np.sqrt(np.maximum(values, 0))[:, None]).mT.reshape(-1, matrices.shape[-1])

    def share(block_rows, vectors, codes):
        stacked, total = torch.tensor(roots, dtype=torch.float32, requires_grad=True), 0.0
        for block, own in zip(vectors.split(block_rows), codes.split(block_rows), strict=True):
            scores = (block @ stacked.T).view(len(block), len(matrices), -1).square().sum(2)
            loss = torch.relu(1 + scores.gather(1, own) - scores).sum() - len(block)
            loss.backward()
            total += loss.item()
        return total

    def run(block_rows, n_callers, n_rows=None):
        torch.set_num_threads(CPU_COUNT // n_callers)
        shares = vectors[:n_rows].chunk(n_callers), codes[:n_rows].chunk(n_callers)
        with ThreadPoolExecutor(n_callers) as pool:
            return sum(pool.map(partial(share, block_rows), *shares))

    settings = [(rows, callers) for rows in (128, 256, 512, 1024) for callers in {1, CPU_COUNT}]
    trials = race({setting: partial(run, *setting, 2**15) for setting in settings}, repeats=1)
    best = min(trials, key=trials.get)
    print(f"PyTorch {torch.__version__}: blocks of {best[0]} rows, {best[1]} calling threads")
    return partial(run, *best)


def time_pass(data):
    training, matrices = prepared(data)
    ours, theirs = partial(training.loss(), matrices, 0.0, 1), autograd_pass(training, matrices)
    losses = {"float64": training.exact_loss(matrices), "distml": ours().exact, "PyTorch": theirs()}
    print("loss:", losses)
    seconds = race({"distml": ours, "PyTorch": theirs}, repeats=3, warm_up=False)
    print(seconds, f"ratio {seconds['PyTorch'] / seconds['distml']:.1f}")


def time_fit(data):
    distml.LargeMarginGMM().fit(data.X[::200], data.y[::200])  # loads the compiled kernels
    started = time.perf_counter()
    model = distml.LargeMarginGMM().fit(data.X, data.y, groups=data.groups)
    seconds = time.perf_counter() - started
    print(f"fit: {seconds:.1f} s, C={model.C_:g}, {model.n_iter_} steps, {peak_megabytes():.0f} MB")
    one_pass = race({"PyTorch": autograd_pass(*prepared(data))}, repeats=3, warm_up=False)[
        "PyTorch"
    ]
    print(f"PyTorch pass: {one_pass:.2f} s; the fit takes as long as {seconds / one_pass:.1f}")


def measure_memory(data):
    with workers(2) as client:
        distml.LargeMarginGMM().fit(data.X, data.y, groups=data.groups)
        peaks = sorted(round(peak) for peak in client.run(peak_megabytes).values())
    print(f"peak MB: workers {peaks}, driver {peak_megabytes():.0f}")


if __name__ == "__main__":
    checks = {"pass": time_pass, "fit": time_fit, "memory": measure_memory}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("check", choices=checks)
    parser.add_argument("train")
    options = parser.parse_args()
    checks[options.check](distml.read_hdf5(options.train))
    print(f"{CPU_COUNT} cores; {blas_kernels()}")
