"""What the preprocessing steps share."""

from typing import Any

from sklearn.base import BaseEstimator, TransformerMixin

from distml.core.tags import TakesSparse


class Preprocessor(TakesSparse, TransformerMixin, BaseEstimator):
    """Needs no labels, and keeps the precision of its input."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
