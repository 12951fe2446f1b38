"""PCA's fit and transform against scikit-learn's, on dense rows and on sparse ones."""

import numpy as np
import scipy.sparse
import sklearn.decomposition
from timing import blas_kernels, race

import distml


def compare(title, X, count, repeats):
    def run(library):
        return lambda: library.PCA(count).fit(X).transform(X)

    # One after the other: the peer's BLAS threads go on spinning for a while after its call.
    ours, theirs = (
        race({"": run(library)}, repeats)[""] for library in (distml, sklearn.decomposition)
    )
    print(f"{title}: distml {ours:.3f} s, scikit-learn {theirs:.3f} s, {theirs / ours:.2f}x")


if __name__ == "__main__":
    random = np.random.default_rng(0)
    print(blas_kernels())
    compare("480,000 x 60 float32", random.standard_normal((480_000, 60), np.float32), 20, 15)
    words = (random.zipf(1.2, (100_000, 50)) % 50_000).ravel()  # as in text
    counts = scipy.sparse.csr_array((np.ones(words.size), (np.arange(words.size) // 50, words)))
    compare("100,000 x 50,000 sparse", counts, 20, 1)
