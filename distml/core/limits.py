"""Sizes beyond any real use. A file that claims more is refused before it is read."""

import math

MAX_COLUMNS = 1_000_000
MAX_CLASSES = 10_000
MAX_ROWS = 2**31 - 1
MAX_BYTES = 100 * 10**12


def check_shape(shape: tuple[int, ...], item_bytes: int, what: str) -> None:
    """Refuse an array whose declared size is past a limit. Further axes count as columns."""
    for count, limit, unit in (
        (math.prod(shape[1:]), MAX_COLUMNS, "columns"),
        (math.prod(shape[:1]), MAX_ROWS, "rows"),
        (math.prod(shape) * item_bytes, MAX_BYTES, "bytes"),
    ):
        if count > limit:
            raise ValueError(f"{what} has {count:,} {unit}, and the limit is {limit:,}")


def check_classes(count: int, what: str) -> None:
    """Refuse labels that are more likely measurements or the rows' names."""
    if count > MAX_CLASSES:
        raise ValueError(
            f"{what} has {count:,} classes, and the limit is {MAX_CLASSES:,}; "
            "is --label the right column?"
        )
