"""Checks of estimators' options, with errors that quote the value."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any


def check_count(name: str, value: Any, minimum: int = 1, *, also: Collection[Any] = ()) -> None:
    """Require a whole number, or one of the words (or None) in `also`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        _require_one_of(name, value, also, f"a whole number of at least {minimum}")


def check_number(
    name: str, value: Any, *, zero_allowed: bool = False, also: Collection[Any] = ()
) -> None:
    """Require a finite positive number, or one of the words (or None) in `also`."""
    is_finite = isinstance(value, Real) and math.isfinite(value)
    if not is_finite or value < 0 or (value == 0 and not zero_allowed):
        bound = "0 or more" if zero_allowed else "above 0"
        _require_one_of(name, value, also, f"a finite number {bound}")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Require one of some words."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_flag(name: str, value: Any) -> None:
    """Require True or False."""
    if isinstance(value, Collection) or value not in (True, False):
        raise ValueError(f"{name} must be True or False, not {value!r}")


def _require_one_of(name: str, value: Any, words: Collection[Any], otherwise: str) -> None:
    if not isinstance(value, str | None) or value not in words:
        raise ValueError(
            f"{name} must be {' or '.join([*map(repr, words), otherwise])}, not {value!r}"
        )
