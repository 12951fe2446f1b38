"""What all our estimators tell scikit-learn about themselves."""

from typing import Any


class TakesSparse:
    """Any SciPy matrix will do as `X`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.sparse = True
        return tags
