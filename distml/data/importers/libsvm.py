"""LIBSVM's sparse text, read by scikit-learn and made dense a block at a time."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file

from distml.core.limits import check_shape
from distml.data.columns import kept_columns
from distml.data.importers.pieces import Piece
from distml.data.importers.streams import BLOCK_BYTES, Lines, read_lines
from distml.data.layout import Layout


def read_libsvm(path: Path, layout: Layout) -> Iterator[Piece]:
    """Yield the rows in pieces. Columns are named by their indices, so 0 or 1 may be the first."""
    first, stop = _index_range(path, layout)
    is_by_position = (
        layout.expected and not "".join(layout.expected.feature_names or ()).isdecimal()
    )
    names = None if is_by_position else np.arange(first, stop).astype(str)
    columns, kept_names = kept_columns(names, stop - first, layout)
    step = max(1, BLOCK_BYTES // (8 * (stop - first)))
    for lines in read_lines(path, layout.encoding):
        sparse, labels = _parse(lines)
        sparse.resize(len(labels), stop)
        labels = labels.astype(np.int64) if (labels % 1 == 0).all() else labels
        for row in range(0, len(labels), step):
            X = sparse[row : row + step, first:].toarray()
            yield Piece(
                X[:, columns] if columns else X, labels[row : row + step], feature_names=kept_names
            )


def _index_range(path: Path, layout: Layout) -> tuple[int, int]:
    """A file need not mention a column that is all zeros, so a model's columns count too."""
    first, stop = 1, 0
    for lines in read_lines(path, layout.encoding):
        if len(indices := _parse(lines)[0].indices):
            first, stop = min(first, int(indices.min())), max(stop, int(indices.max()) + 1)
            check_shape((0, stop - first), 8, "it")
    if expected := layout.expected:
        first = 0 if "0" in (expected.feature_names or ()) else first
        named = [int(name) for name in expected.feature_names or () if name.isdecimal()]
        stop = max(stop, first + expected.n_features, max(named, default=0) + 1)
        check_shape((0, stop - first), 8, "it")
    if stop == 0:
        raise ValueError("it has no features")
    return first, stop


def _parse(lines: Lines) -> Any:
    try:
        return _load(lines.text)
    except (ValueError, OverflowError):
        for number, line in enumerate(lines.text.splitlines(), lines.first):
            try:
                _load(line)
            except (ValueError, OverflowError) as error:
                raise ValueError(f"line {number} is not 'label index:value ...': {error}") from None
        raise


def _load(text: bytes) -> Any:
    sparse, labels = load_svmlight_file(io.BytesIO(text.replace(b"\r", b"\n")), zero_based=True)
    if not (np.isfinite(sparse.data).all() and np.isfinite(labels).all()):
        raise ValueError("a value is not finite")
    return sparse, labels
