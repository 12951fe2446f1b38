"""How far a class's covariance is drawn toward the pooled one, if its rows are few."""

from typing import Any

import numpy as np

_PLENTY_OF_ROWS_A_COLUMN = 10

# For a class with next to no rows. Errors on small tables are level from 1 to 3.
_PRIOR_ROWS_A_COLUMN = 2


def scarcity(n_rows: Any, n_columns: int) -> Any:
    """Fall from 1 with no rows to 0 with plenty."""
    return np.maximum(1 - n_rows / (_PLENTY_OF_ROWS_A_COLUMN * n_columns), 0)


def automatic_prior_rows(counts: np.ndarray, is_regular: Any, n_columns: int) -> np.ndarray:
    """Return each class's prior rows: at least one a column if its own covariance is singular."""
    for_scarcity = _PRIOR_ROWS_A_COLUMN * scarcity(counts, n_columns)
    return n_columns * np.maximum(for_scarcity, np.logical_not(is_regular))


def shrink(counts: np.ndarray, scatters: np.ndarray, prior_rows: Any, pooled: Any) -> np.ndarray:
    """Turn scatters into covariances in place, as if with `prior_rows` more of the pooled rows."""
    for index, n_rows in np.ndenumerate(np.broadcast_to(prior_rows, counts.shape)):
        if n_rows:
            scatters[index] += n_rows * pooled
    scatters /= (counts + prior_rows)[..., None, None]
    return scatters
