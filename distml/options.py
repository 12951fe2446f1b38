"""Checks of estimators' options, with errors that quote the value."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_count(name: str, value: Any, minimum: int = 1) -> None:
    """Require a whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}")


def check_number(name: str, value: Any, *, zero_allowed: bool = False) -> None:
    """Require a finite positive number."""
    is_finite = isinstance(value, Real) and math.isfinite(value)
    if not is_finite or value < 0 or (value == 0 and not zero_allowed):
        bound = "0 or more" if zero_allowed else "above 0"
        raise ValueError(f"{name} must be a finite number {bound}, not {value!r}")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Require one of some words."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
