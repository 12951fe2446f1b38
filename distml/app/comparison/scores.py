"""The scores, their intervals and their differences. Inside, less is always better."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from distml.app.workflow.losses import balanced_losses, error_losses, f1_losses, weighted
from distml.app.workflow.uncertainty import effective_rows, share_interval, variance_of_mean

# Each fold trains the models that the others are scored by, so the folds' errors rise and fall
# together. On noise, that adds up to a half to the variance of their mean.
_SHARED_TRAINING = 1.5


class Score(NamedTuple):
    """`losses` takes the held-out rows' classes, what a model made of each, and their weights."""

    title: str
    losses: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    is_gain: bool = False
    is_by_class: bool = False
    is_retrieval: bool = False


def _precision_losses(truth: np.ndarray, precisions: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weighted(1 - precisions, weights)


SCORES = {
    "error": Score("error", error_losses),
    "balanced_error": Score("balanced error", balanced_losses, is_by_class=True),
    "macro_f1": Score("macro-F1", f1_losses, is_gain=True, is_by_class=True),
    "map_at_r": Score("MAP@R", _precision_losses, is_gain=True, is_retrieval=True),
}

# scikit-learn's names for scores that rank learners in the same order.
_SYNONYMS = {"accuracy": "error", "balanced_accuracy": "balanced_error", "f1_macro": "macro_f1"}


def score_name(text: object) -> str:
    """Take a score by its key or its title, with any case and any dashes."""

    def bare(name: object) -> str:
        return "".join(filter(str.isalnum, str(name).lower().replace("@", "at")))

    for name in SCORES | _SYNONYMS:
        if bare(name) == bare(text):
            return _SYNONYMS.get(name, name)
    raise ValueError(f"the score must be one of {', '.join(SCORES)}, not {text!r}")


class Losses(NamedTuple):
    """A loss for each held-out row, with its class and its unit."""

    values: np.ndarray
    truth: np.ndarray
    units: np.ndarray

    @property
    def mean(self) -> float:
        return float(np.clip(self.values.mean(), 0, 1))

    def interval(self, score: Score, n_folds: int, n_candidates: int) -> tuple[float, float]:
        """Return an interval that holds for all the candidates at once, and so for the luckiest."""
        risk = 0.05 / n_candidates
        count = effective_rows(self.values, self.units, risk)
        if score.is_by_class:  # a rare class without mistakes shows no spread
            sizes = np.unique(self.truth, return_counts=True)[1]
            count = min(count, len(sizes) ** 2 / np.sum(1 / sizes))
        return share_interval(self.mean, count / (_SHARED_TRAINING if n_folds > 1 else 1), risk)

    def lag(self, other: "Losses") -> tuple[float, float]:
        """Return how much worse these are than others of the same rows, and its standard error."""
        gaps = self.values - other.values
        variance = max(variance_of_mean(gaps, self.units), gaps.var() / len(gaps))
        return float(gaps.mean()), float(np.sqrt(variance))
