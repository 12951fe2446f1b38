"""LMNN on Isolet's spoken letters, 172 principal components."""

import argparse
from pathlib import Path

from corpora import read_table
from lmnn_common import errors_on, print_errors, through_hdf5

PUBLISHED = {"Euclidean": 8.60, "LMNN, alpha=0": 4.36, "LMNN": None}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds isolet-train.csv.gz, isolet-test.csv.gz")
    folder = parser.parse_args().folder
    tables = [read_table(folder / f"isolet-{split}.csv.gz") for split in ("train", "test")]
    with through_hdf5(*tables) as (train, test):
        print_errors(errors_on(train, test, 172, PUBLISHED), PUBLISHED)
