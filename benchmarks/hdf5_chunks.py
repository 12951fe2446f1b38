"""Our own reading of HDF5's chunks against h5py's, on MNIST or any file's `X`, by threads."""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
from timing import data_folder, race

import distml
from distml.data.hdf5.chunks import locate
from distml.data.hdf5.files import Stamp
from distml.data.hdf5.rows import DatasetReader


def layouts(width):
    by_rows = {"chunks": (2**18 // width, width)}
    gzip = {"compression": "gzip", "compression_opts": 1}
    return {
        "contiguous": {},
        "chunks of rows": by_rows,
        "h5py's chunks": {"chunks": True},
        "gzip, rows": by_rows | gzip,
        "gzip and shuffle, h5py's chunks": gzip | {"shuffle": True},
    }


def speed_up(path, n_threads):
    with h5py.File(path) as file:
        reader, n_rows = DatasetReader([Stamp.of(path)], "X", locate(file["X"])), len(file["X"])
    with ThreadPoolExecutor(n_threads) as pool:

        def reading(source):
            calls = [source.span(n_rows * i // 8, n_rows * (i + 1) // 8) for i in range(8)]
            return lambda: list(pool.map(lambda call: len(call.function(*call.arguments)), calls))

        seconds = race({"ours": reading(reader), "h5py": reading(reader._replace(chunks=None))}, 3)
    return seconds["h5py"] / seconds["ours"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?")
    source = parser.parse_args().file or data_folder() / "mnist/train-images-idx3-ubyte.gz"
    rows = distml.read_data(source).X
    X = np.asarray(rows[: 2**24 // rows.shape[1]], np.float32)
    with tempfile.TemporaryDirectory() as folder:
        for name, options in layouts(X.shape[1]).items():
            with h5py.File(path := Path(folder, "rows.h5"), "w") as file:
                file.create_dataset("X", data=X, **options)
            ratios = ", ".join(f"{speed_up(path, n):.1f}x on {n}" for n in (1, 2))
            print(f"{name}: {ratios}")
