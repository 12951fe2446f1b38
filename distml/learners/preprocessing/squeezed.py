"""Columns that a scaler has squeezed, because it measured them with a wild value among them."""

from typing import Any

import numpy as np

from distml.data.rows import Rows
from distml.learners.preprocessing.scaler import StandardScaler

# Standardised columns have a deviation this close to 1, whichever way a variance is defined.
_TOLERANCE = 0.05


def restoring_factors(
    rows: Rows, ordinary: Rows, weights: tuple[Any, Any] = (None, None)
) -> np.ndarray | None:
    """If rows were standardised before some were set aside, return what standardises the rest.

    `weights` are those of all the rows, and of the ordinary ones.
    """
    if ordinary is rows:
        return None
    if np.abs(StandardScaler().fit(rows, None, weights[0]).scale_ - 1).max() > _TOLERANCE:
        return None
    return 1 / StandardScaler().fit(ordinary, None, weights[1]).scale_
