"""The inputs: seeded tables that nothing was tuned on, and their files."""

import gzip
import io
import os
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

SEQUENCE_ROWS = 50


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


@dataclass(frozen=True)
class Synthetic:
    """Two overlapping Gaussian clusters a class, with a decaying spectrum in a rotated basis."""

    rows: int = 10_000
    columns: int = 32
    classes: int = 10
    dtype: str = "float32"
    test_rows: int = 20_000
    first_class_share: float | None = None
    is_sorted: bool = False
    is_noise: bool = False

    def read(self):
        random, n_rows = np.random.default_rng(8), self.rows + self.test_rows
        y = np.concatenate([self._labels(n, random) for n in (self.rows, self.test_rows)])
        X = random.standard_normal((n_rows, self.columns), np.float32)
        if not self.is_noise:
            rank = min(self.columns, 12)
            centres = random.normal(size=(self.classes, 2, rank)) * 4.5 / rank**0.5
            X[:, :rank] += centres.astype(np.float32)[y, random.integers(2, size=n_rows)]
            rotation = np.linalg.qr(random.normal(size=(self.columns, self.columns)))[0]
            spreads = 3 / np.sqrt(1 + np.arange(self.columns))
            random.shuffle(spreads[:32])  # the widest directions need not be those that matter
            X = X @ (spreads[:, None] * rotation).astype(np.float32)
        if self.dtype == "uint8":
            X = np.clip(np.rint(128 + 32 * X / X.std()), 0, 255)
        X = X.astype(self.dtype)
        return Split(X[: self.rows], y[: self.rows], X[self.rows :], y[self.rows :])

    def _labels(self, count, random):
        labels = np.arange(count) % self.classes
        if self.first_class_share:
            labels = (np.arange(count) >= self.first_class_share * count).astype(int)
        return np.sort(labels) if self.is_sorted else random.permutation(labels)

    def shrunk(self, divisor):
        """With fewer rows, but no fewer than the smallest input has, or than five a class."""
        least = max(150, 5 * self.classes)
        rows, test_rows = (max(least, count // divisor) for count in (self.rows, self.test_rows))
        return replace(self, rows=rows, test_rows=test_rows)

    def __str__(self):
        return f"{self.rows:,} x {self.columns:,} {self.dtype}, {self.classes:,} classes"


SHAPES = {
    "150-rows": Synthetic(150, 8, 3, "float64", test_rows=150),
    "sorted": Synthetic(dtype="float64", is_sorted=True),
    "million": Synthetic(1_000_000, 20, test_rows=1_000_000),
    "2000-columns": Synthetic(1000, 2000, 4, test_rows=5000),
    "1000-classes": Synthetic(5000, 16, 1000, test_rows=10_000),
}
CONTENTS = {
    "4-columns": Synthetic(columns=4, classes=4, test_rows=100_000),
    "99-to-1": Synthetic(classes=2, first_class_share=0.99),
    "uint8": Synthetic(dtype="uint8"),
    "noise": Synthetic(5000, classes=4, test_rows=40_000, is_noise=True),
}
OTHERS = {
    "many-queries": Synthetic(5000, test_rows=100_000),
    "4000-rows": Synthetic(4000, 50, dtype="float64", test_rows=150),
    "100000-rows": Synthetic(100_000, test_rows=100_000),
    "60-columns": Synthetic(480_000, 60, test_rows=480_000),
    "39-columns": Synthetic(20_000, 39, 48, test_rows=240),
    "million-by-39": Synthetic(1_000_000, 39, 48, test_rows=240),
    "retrieval": Synthetic(200_000, 64, 1000, test_rows=5000),
}
WARM_UP = Synthetic(150, 24, 3, test_rows=60)


@lru_cache(2)
def arrays(path):
    """Read the input that the driver has left there."""
    with np.load(path) as file:
        return Split(*file.values())


def sequence_lengths(n_rows):
    return np.diff([*range(0, n_rows, SEQUENCE_ROWS), n_rows])


def hdf5_file(path: Path, X, y, compression=None):
    """Write rows as any user of h5py might, in chunks of about a megabyte."""
    import h5py

    if not path.exists():
        chunks = (min(len(X), max(1, 2**20 // X[0].nbytes)), X.shape[1])
        with h5py.File(path, "w") as file:
            file.create_dataset("X", data=X, chunks=chunks, compression=compression)
            file["y"], file["lengths"] = y, sequence_lengths(len(X))
    return path


def arrow_table(X, y):
    """The rows with names for their columns, and a text label."""
    import pyarrow

    columns = {f"x{index}": column for index, column in enumerate(X.T)}
    return pyarrow.table(columns | {"label": np.char.add("class", y.astype(str))})


def csv_file(path: Path, X, y, copies=1):
    """Write a header and copies of the rows, gzipped if the name says so."""
    import pyarrow.csv

    if not path.exists():
        pyarrow.csv.write_csv(arrow_table(X, y), text := io.BytesIO())
        header, lines = text.getvalue().split(b"\n", 1)
        with gzip.open(path, "wb", 1) if path.suffix == ".gz" else path.open("wb") as file:
            file.writelines([header, b"\n", *[lines] * copies])
        os.sync()  # or the disk would be busy with it during the first turn
    return path
