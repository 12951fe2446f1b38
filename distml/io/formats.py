"""Any data file as a `Dataset`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from distml.io.atomic import PathLike
from distml.io.dataset import Dataset
from distml.io.layout import Layout
from distml.io.read import read_hdf5
from distml.io.source import lazy_rows
from distml.io.write import write_hdf5


@contextmanager
def open_data(paths: Sequence[PathLike], layout: Layout) -> Iterator[Dataset]:
    """Yield the rows of some files, with `X` as `Rows`."""
    data = read_hdf5(paths, layout.features or "X", layout.label or "y")
    yield replace(data, X=lazy_rows(data.X))


def convert(paths: Sequence[PathLike], output: PathLike, layout: Layout) -> tuple[int, ...]:
    """Stream some files to one of chunked HDF5, and return the shape of its rows."""
    with open_data(paths, layout) as data:
        write_hdf5(output, data)
    return data.X.shape
