"""Rows to and from other libraries' steps, which may take gaps, text, frames or sparse rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from distml.data.hdf5.rows import lazy_rows
from distml.data.inputs import as_rows, frame_names
from distml.data.rows import Rows


def unchecked_rows(X: Any) -> Rows:
    """Wrap any table as it is, with its column names."""
    if isinstance(X, Rows):
        return X
    if issparse(X):
        return as_rows(X.toarray())
    if (rows := lazy_rows(X)) is not None:
        return rows
    return replace(Rows.from_array(np.asarray(X)), names=frame_names(X))


def in_memory(rows: Rows, names: np.ndarray | None) -> Any:
    """Return an array, or a frame for a step that was fitted on named columns."""
    if names is None:
        return rows.to_numpy()
    import pandas as pd

    return pd.DataFrame(rows.to_numpy(), columns=names).infer_objects()
