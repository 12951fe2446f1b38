"""One MEGM evaluation against one of scikit-learn's NCA, and the growth of the sampled mode."""

from functools import partial

import numpy as np
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from timing import blas_kernels, race

from distml.core.sampling import stratified_sample
from distml.data.rows import Rows
from distml.learners.metric.megm.objective import VoteError

N_COLUMNS = 50
COMPONENTS = np.eye(N_COLUMNS) / 2


def labelled_noise(n_rows):
    random = np.random.default_rng(0)
    codes = random.integers(10, size=n_rows, dtype=np.int32)
    return random.normal(size=(n_rows, N_COLUMNS)) + random.normal(size=(10, 1))[codes], codes


def megm_evaluation(X, codes, max_voters=None):
    voting = stratified_sample(codes, max_voters, np.random.RandomState(0))
    return partial(VoteError(Rows.from_array(X), codes, voting), COMPONENTS)


def nca_evaluation(X, codes):
    nca = NeighborhoodComponentsAnalysis()
    nca.n_iter_ = 1
    return partial(nca._loss_grad_lbfgs, COMPONENTS.ravel(), X, codes[:, None] == codes)


if __name__ == "__main__":
    for n_rows in (1000, 8000):
        data = labelled_noise(n_rows)
        ours, peer = race({"MEGM": megm_evaluation(*data), "NCA": nca_evaluation(*data)}).values()
        print(f"{n_rows:,} rows: MEGM {ours:.4f} s, NCA {peer:.4f} s: {peer / ours:.1f}x")
    sampled = {n: megm_evaluation(*labelled_noise(n), 5000) for n in (20_000, 200_000)}
    for n_rows, seconds in race(sampled, repeats=3).items():
        print(f"{n_rows:,} rows, 5,000 voters: {seconds:.3f} s")
    print("BLAS:", blas_kernels())
