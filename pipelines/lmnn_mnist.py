"""LMNN on deskewed MNIST, 164 principal components."""

import argparse
from pathlib import Path

from corpora import read_mnist
from lmnn_common import errors_on, print_errors, through_hdf5

PUBLISHED = {"Euclidean": 2.43, "LMNN, alpha=0": 1.72, "LMNN": None}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the four gzipped IDX files")
    folder = parser.parse_args().folder
    with through_hdf5(read_mnist(folder, "train"), read_mnist(folder, "t10k")) as (train, test):
        print_errors(errors_on(train, test, 164, PUBLISHED), PUBLISHED)
