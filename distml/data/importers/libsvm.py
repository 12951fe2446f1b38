"""LIBSVM's sparse text, read by scikit-learn.

A column is named by its index. A file does not say how many there are, or whether the first is 0
or 1, so the indices of all the shards decide, together with any model's columns.
"""

import io
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.datasets import load_svmlight_file

from distml.core.limits import check_shape
from distml.data.columns import kept_columns
from distml.data.dataset import Dataset
from distml.data.importers.pieces import Piece
from distml.data.importers.streams import BLOCK_BYTES, open_text
from distml.data.layout import Expected, Layout
from distml.data.paths import blamed_on
from distml.data.sparse import sparse_rows
from distml.runtime.settings import fits

logger = logging.getLogger(__name__)


class _Block(NamedTuple):
    """Some rows, whose column i has the index i."""

    matrix: Any
    labels: np.ndarray


class _Columns(NamedTuple):
    """Which of `stop` indices are the features."""

    indices: np.ndarray
    stop: int
    names: np.ndarray | None

    def of(self, block: _Block) -> Any:
        block.matrix.resize(len(block.labels), self.stop)
        return block.matrix[:, self.indices]


def open_libsvm(paths: list[Path], layout: Layout) -> Dataset | None:
    """Hold the rows as a sparse matrix, if that fits in memory."""
    blocks, n_bytes = [], 0
    for block in _blocks(paths, layout):
        blocks.append(block)
        if not fits(n_bytes := n_bytes + 12 * block.matrix.nnz):
            return None
    columns = _columns(blocks, paths, layout)
    X = sparse_rows(scipy.sparse.vstack([columns.of(block) for block in blocks]))
    y = np.concatenate([block.labels for block in blocks])
    return Dataset(X, y, feature_names=columns.names)


def read_libsvm(paths: list[Path], layout: Layout) -> Iterator[Piece]:
    """Yield the rows in dense pieces."""
    columns = _columns(_blocks(paths, layout), paths, layout)
    step = max(1, BLOCK_BYTES // (8 * len(columns.indices)))
    for block in _blocks(paths, layout):
        matrix = columns.of(block)
        for row in range(0, len(block.labels), step):
            rows = slice(row, row + step)
            yield Piece(matrix[rows].toarray(), block.labels[rows], feature_names=columns.names)


def _columns(blocks: Iterable[_Block], paths: list[Path], layout: Layout) -> _Columns:
    used = [(indices.min(), indices.max()) for b in blocks if len(indices := b.matrix.indices)]
    least, most = (int(np.min(used)), int(np.max(used))) if used else (1, 0)
    with blamed_on(paths[0]):
        first, stop, is_named = min(least, 1), most + 1, True
        if expected := layout.expected:
            is_named = "".join(expected.feature_names or ()).isdecimal()
            fitted = _by_name if is_named else _by_position
            first, stop = fitted(expected, least, most)
        if stop <= first:
            raise ValueError("it has no features")
        check_shape((0, stop - first), 8, "it")
        indices = np.arange(first, stop)
        kept, names = kept_columns(indices.astype(str) if is_named else None, len(indices), layout)
    return _Columns(indices if kept is None else indices[kept], stop, names)


def _by_name(expected: Expected, least: int, most: int) -> tuple[int, int]:
    """Return the range of indices that holds a file's and those that a model was trained on."""
    known = [
        int(name) for name in (*(expected.feature_names or ()), *expected.drop) if name.isdecimal()
    ]
    first, last = min(*known, 1), max(known)
    if first == 1 and least == 0 and most < last:
        raise ValueError(
            f"it counts its columns from 0, and the training rows seem to count from 1; if both "
            f"count alike, add {last}:0 to the end of a line"
        )
    if first == 0 and least > 0 and most == last + 1:
        raise ValueError(
            "the training rows count their columns from 0, and it seems to count from 1; if both "
            "count alike, add 0:0 after a line's label"
        )
    if most > last:
        logger.info("the model does not use the columns after %d", last)
    return min(first, least), max(last, most) + 1


def _by_position(expected: Expected, least: int, most: int) -> tuple[int, int]:
    """Return the range of indices that stand for columns which were not named by indices."""
    count = expected.n_features
    if least > 0 and least <= most < count:
        raise ValueError(
            f"its indices, {least} to {most}, fit the {count} columns whether these count from 0 "
            f"or from 1; add 0:0 after a line's label if from 0, or end a line with {count}:0"
        )
    first = min(least, 1)
    return first, max(first + count, most + 1)


def _blocks(paths: list[Path], layout: Layout) -> Iterator[_Block]:
    for path in paths:
        with blamed_on(path), open_text(path, layout.encoding) as file:
            n_before = 0
            while lines := file.readlines(BLOCK_BYTES):
                if len((block := _parse(lines, n_before)).labels):
                    yield block
                n_before += len(lines)


def _parse(lines: list[str], n_before: int) -> _Block:
    try:
        block = _load("".join(lines))
    except (ValueError, OverflowError):
        for number, line in enumerate(lines, n_before + 1):
            try:
                _load(line)
            except (ValueError, OverflowError) as error:
                raise ValueError(f"line {number} is not 'label index:value ...': {error}") from None
        raise
    check_shape((0, block.matrix.shape[1] - 1), 8, "it")
    return block


def _load(text: str) -> _Block:
    matrix, labels = load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)
    if not (np.isfinite(matrix.data).all() and np.isfinite(labels).all()):
        raise ValueError("a value is not finite")
    return _Block(matrix, labels.astype(np.int64) if (labels % 1 == 0).all() else labels)
