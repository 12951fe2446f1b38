"""Gaussian mixtures on deskewed MNIST. The paper went from 4.2% to 1.4% with one component."""

import argparse
import time
from pathlib import Path

from corpora import read_mnist

import distml


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the four IDX files, gzipped")
    parser.add_argument("--pca", type=int, default=40, help="principal components to keep")
    parser.add_argument(
        "--n-components", type=int, nargs="+", default=[1, 4], help="for each digit"
    )
    options = parser.parse_args(arguments)
    (X, y), (X_test, y_test) = (read_mnist(options.folder, split) for split in ("train", "t10k"))
    pca = distml.PCA(options.pca).fit(X)
    X, X_test = pca.transform(X), pca.transform(X_test)
    print("| Model | Components | Test error | Fit, s |\n|---|---|---|---|")
    for count in options.n_components:
        for learner in (distml.GMMClassifier, distml.LargeMarginGMM):
            started = time.perf_counter()
            model = learner(n_components=count).fit(X, y)
            seconds, error = time.perf_counter() - started, 1 - model.score(X_test, y_test)
            print(f"| {learner.__name__} | {count} | {error:.2%} | {seconds:.1f} |", flush=True)


if __name__ == "__main__":
    main()
