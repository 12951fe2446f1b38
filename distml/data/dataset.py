"""What a data file holds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from distml.core.names import as_text
from distml.data.schema import Schema

# The fields that grow with the rows, and so are joined when pieces follow one another.
VECTORS = ("y", "groups", "lengths", "ids")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows of features, and what is known about them.

    Attributes
    ----------
    X : array of shape (n_rows, n_features)
        A NumPy or dask array. It is lazy when read from a file.
    y : ndarray of shape (n_rows,), optional
        Labels.
    groups : ndarray of shape (n_rows,), optional
        Rows of one group, such as a speaker, stay together when rows are held out.
    lengths : ndarray of shape (n_sequences,), optional
        Lengths of the consecutive sequences that the rows form.
    feature_names : ndarray of shape (n_features,), optional
        Column names.
    ids : ndarray of shape (n_rows,), optional
        The rows' names, such as the file of each image.
    label_name : str, optional
        The column of a table that the labels came from.
    schema : Schema, optional
        Which columns of a table are categories or dates, and whether it has gaps.
    """

    X: Any
    y: np.ndarray | None = None
    groups: np.ndarray | None = None
    lengths: np.ndarray | None = None
    feature_names: np.ndarray | None = None
    ids: np.ndarray | None = None
    label_name: str | None = None
    schema: Schema | None = None

    def __post_init__(self) -> None:
        shape = np.shape(self.X)
        if len(shape) != 2:
            raise ValueError(f"X must have rows and columns, but has shape {shape}")
        for name, axis in (("y", 0), ("groups", 0), ("ids", 0), ("feature_names", 1)):
            values = getattr(self, name)
            if values is not None and len(values) != shape[axis]:
                raise ValueError(f"{name} has {len(values)} entries, but X has shape {shape}")
        if self.lengths is not None and np.sum(self.lengths) != shape[0]:
            raise ValueError(f"lengths add up to {np.sum(self.lengths)}, but X has {shape[0]} rows")

    def described(self, rows: Any) -> Any:
        """Give `Rows` of these features their names and their schema."""
        names = None if self.feature_names is None else tuple(as_text(self.feature_names))
        return replace(rows, names=names, schema=self.schema or Schema())
