"""Which of two models does better on held-out rows."""

import numpy as np


def is_clearly_fewer(mistakes: np.ndarray, others: np.ndarray) -> bool:
    """Tell whether a paired count is lower by more than its standard error."""
    gains = others.astype(np.float64) - mistakes
    return bool(gains.sum() > np.sqrt(np.square(gains).sum()))
