"""A compiled shortcut through tidy stretches of a text table.

It gives what Python's `csv` and `float` would, to the bit, and declines whatever it is unsure of.
The general parsers of Arrow, DuckDB and Polars take about twice as long over a table of numbers.
"""

from fractions import Fraction
from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import register_jitable

from distml.kernels.jit import intrinsic, kernel

# A column's role is its place among the features, or one of these.
SKIPPED, WORD = -1, -2

# Stops every inner loop, and makes it safe to read eight bytes at once.
ENDING = b"\n" * 9

_LF, _CR, _SPACE, _QUOTE, _PLUS, _MINUS, _ZERO, _E = b'\n\r "+-0e'
_LOWER_CASE = 0x20
_ZEROS, _PAST_NINE, _HIGH_BITS = (np.uint64(0x0101010101010101 * n) for n in (_ZERO, 118, 128))
_TENS = 10 ** np.arange(9, dtype=np.uint64)
_MAX_DIGITS = 19  # what 64 bits hold
_MAX_POWER = 250  # far from overflow and underflow

# Each power of ten as the nearest float, and what that lacks.
_EXACT = [Fraction(10) ** power for power in range(-_MAX_POWER, _MAX_POWER + 1)]
_POWERS = np.array([(float(power), float(power - Fraction(float(power)))) for power in _EXACT])

_inlined = register_jitable(forceinline=True, error_model="numpy")
# mypy would ask its callers for the typing context.
_trailing_zeros: Any = trailing_zeros


@kernel
def scan(
    text: np.ndarray,
    delimiter: int,
    mark: int,
    roles: np.ndarray,
    X: np.ndarray,
    words: np.ndarray,
    word_ends: np.ndarray,
) -> int:
    """Fill `X`, and `words` with the bytes of each row's words. Return the rows, or -1 to decline.

    `text` must end in `ENDING`.
    """
    at = int(np.int64(text.ctypes.data))
    end, row, n_words, n_bytes = at + len(text) - 8, 0, 0, 0
    while at < end:
        if _ends_line(_byte(at)):
            at += 1
            continue
        if row == len(X):
            return -1
        for column, role in enumerate(roles):
            if column:
                if _byte(at) != delimiter:
                    return -1
                at += 1
            if role >= 0:  # a bare number, the usual cell
                X[row, role], stop = _number(at, mark)
                if stop >= 0 and _byte(stop) != _SPACE:
                    at = stop
                    continue
            at = _past_spaces(at)
            is_quoted = _byte(at) == _QUOTE
            start = at + is_quoted
            if role >= 0:
                X[row, role], stop = _number(start, mark)
            else:
                stop = _closing_quote(start, end) if is_quoted else _cell_end(start, delimiter)
            if stop < 0 or (is_quoted and _byte(stop) != _QUOTE):
                return -1
            if role == WORD:
                for place in range(start, stop):
                    words[n_bytes + place - start] = _byte(place)
                n_bytes, n_words = n_bytes + stop - start, n_words + 1
                word_ends[n_words] = n_bytes
            at = stop + is_quoted if delimiter == _SPACE else _past_spaces(stop + is_quoted)
        while _byte(at) == delimiter or _byte(at) == _SPACE:
            at += 1
        if not _ends_line(_byte(at)):
            return -1
        row += 1
    return row


@intrinsic
def _eight_bytes(context: Any, address: Any) -> Any:
    """Read from an address. Handing on an array would count references at every cell."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], context.get_value_type(types.uint64).as_pointer())
        return builder.load(pointer, align=1)

    return types.uint64(types.int64), generate


@_inlined
def _byte(at: int) -> int:
    return int(np.int64(_eight_bytes(at) & np.uint64(0xFF)))


@_inlined
def _ends_line(letter: int) -> bool:
    return (letter == _LF) | (letter == _CR)


@_inlined
def _past_spaces(at: int) -> int:
    while _byte(at) == _SPACE:
        at += 1
    return at


@_inlined
def _cell_end(at: int, delimiter: int) -> int:
    while _byte(at) != delimiter and not _ends_line(_byte(at)):
        at += 1
    return at


@_inlined
def _closing_quote(at: int, end: int) -> int:
    while at < end - 1:
        if _byte(at) == _QUOTE and _byte(at + 1) != _QUOTE:
            return at
        at += 2 if _byte(at) == _QUOTE else 1
    return -1


@_inlined
def _digits(at: int, value: np.uint64) -> tuple[np.uint64, int]:
    """Append a run of digits to a value, and return where the run ends.

    Eight are taken at once, as a loop's end would be mispredicted in most cells.
    """
    count = 8
    while count == 8:
        lanes = _eight_bytes(at) - _ZEROS
        count = int(np.int64(_trailing_zeros((lanes | (lanes + _PAST_NINE)) & _HIGH_BITS))) >> 3
        half_of_rest = np.uint64(32 - 4 * count)  # one shift by all 64 bits would be undefined
        value = value * _TENS[np.uint64(count)] + _join(lanes << half_of_rest << half_of_rest)
        at += count
    return value, at


@_inlined
def _join(lanes: np.uint64) -> np.uint64:
    """Merge eight digits, the first in the lowest byte, into pairs, fours and one number."""
    pairs = (lanes * np.uint64(10) + (lanes >> np.uint64(8))) & np.uint64(0x00FF00FF00FF00FF)
    fours = (pairs * np.uint64(100) + (pairs >> np.uint64(16))) & np.uint64(0x0000FFFF0000FFFF)
    return (fours * np.uint64(10_000) + (fours >> np.uint64(32))) & np.uint64(0xFFFFFFFF)


@_inlined
def _sign(at: int) -> tuple[int, int]:
    letter = _byte(at)
    return 1 - 2 * (letter == _MINUS), at + ((letter == _MINUS) | (letter == _PLUS))


@_inlined
def _number(at: int, mark: int) -> tuple[float, int]:
    """Return a number and where it ends, or -1 for that."""
    sign, first = _sign(at)
    digits, at = _digits(first, np.uint64(0))
    n_digits, power = at - first, 0
    if _byte(at) == mark:
        digits, stop = _digits(at + 1, digits)
        n_digits, power, at = n_digits + stop - at - 1, at + 1 - stop, stop
    while n_digits > _MAX_DIGITS and (_byte(first) == _ZERO or _byte(first) == mark):
        n_digits, first = n_digits - (_byte(first) == _ZERO), first + 1
    if _byte(at) | _LOWER_CASE == _E:
        direction, first = _sign(at + 1)
        exponent, at = _digits(first, np.uint64(0))
        if not 0 < at - first <= 3:
            return 0.0, -1
        power += direction * int(np.int64(exponent))
    if not 0 < n_digits <= _MAX_DIGITS or abs(power) > _MAX_POWER:
        return 0.0, -1
    value = _scaled(digits, power)
    return sign * value, -1 if np.isnan(value) else at


@_inlined
def _scaled(digits: np.uint64, power: int) -> float:
    """Return the float nearest to `digits * 10**power`, or NaN if that is too close to call."""
    if digits < np.uint64(2**53) and -22 <= power <= 0:  # two exact floats, so one rounding
        return float(np.int64(digits)) / _POWERS[_MAX_POWER - power, 0]
    high = float(digits)
    low = float(np.int64(digits - np.uint64(high)))
    scale, scale_low = _POWERS[_MAX_POWER + power, 0], _POWERS[_MAX_POWER + power, 1]
    product = high * scale
    rest = _rounding_of_product(high, scale) + (high * scale_low + low * scale)
    doubt = product * 2.0**-96
    nearest = product + (rest - doubt)
    return nearest if nearest == product + (rest + doubt) else np.nan


@_inlined
def _rounding_of_product(a: float, b: float) -> float:
    """Return exactly what the float `a * b` lacks, from products of halves (Dekker)."""
    a_high, b_high = _upper_half(a), _upper_half(b)
    a_low, b_low = a - a_high, b - b_high
    return a_high * b_high - a * b + a_high * b_low + a_low * b_high + a_low * b_low


@_inlined
def _upper_half(value: float) -> float:
    spread = value * (2.0**27 + 1)
    return spread - (spread - value)
