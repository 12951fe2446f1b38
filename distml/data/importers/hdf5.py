"""HDF5 that is to be copied, or that holds a table and so cannot be read in place."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from distml.data.dataset import Dataset
from distml.data.hdf5.datasets import read_span, require_complete
from distml.data.hdf5.files import open_hdf5
from distml.data.hdf5.read import is_table, list_members, read_files, read_vector
from distml.data.hdf5.rows import dataset_rows
from distml.data.importers.pieces import Piece, pieces_of
from distml.data.importers.streams import BLOCK_BYTES
from distml.data.layout import Layout
from distml.data.members import choose_features


def open_in_place(paths: list[Path], layout: Layout) -> Dataset | None:
    """Open files whose features are one matrix."""
    return None if any(is_table(path, layout) for path in paths) else read_files(paths, layout)


def read_in_pieces(path: Path, layout: Layout) -> Iterator[Piece]:
    """Yield a file's rows in pieces, also those of a table."""
    from distml.data.importers.typed import read_matrix, read_records

    if not is_table(path, layout):
        data = read_files([path], replace(layout, drop=(), expected=None))
        yield from pieces_of(data, data.X.blocks(), layout)
        return
    with open_hdf5(path) as file:
        datasets = [file[name] for name in choose_features(list_members(file), layout.features)]
        if len(datasets) > 1:
            yield from read_records([{Path(d.name).name: read_vector(d) for d in datasets}], layout)
        elif fields := datasets[0].dtype.names:
            blocks = ({name: block[name] for name in fields} for block in _records(datasets[0]))
            yield from read_records(blocks, layout)
        else:
            yield from read_matrix(dataset_rows(datasets[0]).blocks(), layout)


def _records(dataset: h5py.Dataset) -> Iterator[np.ndarray]:
    require_complete(dataset)
    step = max(1, BLOCK_BYTES // dataset.dtype.itemsize)
    return (read_span(dataset, row, row + step).ravel() for row in range(0, len(dataset), step))
