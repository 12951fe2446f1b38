"""Vectors with one value a row, such as labels, groups and ids, in little memory.

NumPy pads text to its longest entry. Where that would be wasteful, a vector holds Python strings,
and equal ones are one object.
"""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from distml.core.masks import unmasked

_SLICE_BYTES = 2**19
_HARMLESS_BYTES = 2**24  # a padded vector up to this size is not worth a thought
_SAMPLE_SIZE = 1024


def as_vector(values: Any, name: str) -> np.ndarray:
    """Convert users' values to an array, without padding long text or copying repeated text."""
    if hasattr(values, "factorize") and values.dtype.kind == "O":  # of pandas
        codes, distinct = values.factorize(use_na_sentinel=False)
        return np.asarray(distinct)[codes]
    if isinstance(values, list | tuple) and any(map(_has_text, values)):
        words = np.array(values, object)
        is_uniform = words.ndim == 1 and len(set(map(type, values))) == 1
        return compact(words) if is_uniform else words
    array = unmasked(values, name)
    return compact(array) if array.dtype.kind == "T" else array


def _has_text(entry: Any) -> bool:
    first = entry[0] if isinstance(entry, list | tuple) and entry else entry
    return isinstance(first, str | bytes)


def is_text(values: np.ndarray) -> bool:
    """Tell a vector of strings or bytes, padded or not, by its type or its first value."""
    if values.dtype.kind == "O":
        return values.size > 0 and isinstance(values.flat[0], str | bytes)
    return values.dtype.kind in "SUT"


def slices(values: np.ndarray) -> Iterator[np.ndarray]:
    """Cut a vector into at least one slice."""
    step = max(1, _SLICE_BYTES // max(values.itemsize, 8))
    return (values[start : start + step] for start in range(0, len(values) or 1, step))


def compact(values: Any, count: int | None = None) -> np.ndarray:
    """Return text in the better of its two forms, and numbers as they are.

    With `count`, the values are a dictionary from which so many rows will be taken.
    """
    if not isinstance(values, np.ndarray):
        values = np.array(values, object if _has_text(values) else None)
    if not is_text(values):
        return values
    return _joined_text(slices(values), (count or len(values)) / max(len(values), 1))


def concatenated(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Join at least one vector. Text is made `compact` as it comes."""
    rest = iter(blocks)
    head = [next(rest)]
    while not head[-1].size and (block := next(rest, None)) is not None:
        head.append(block)
    if not is_text(head[-1]):
        return np.concatenate([*head, *rest])
    return _joined_text(part for both in (head[-1:], rest) for b in both for part in slices(b))


def _joined_text(blocks: Iterable[np.ndarray], repeats: float = 1.0) -> np.ndarray:
    """Grow the result in place, as joining at the end would need the memory twice."""
    pool: dict[Any, Any] = {}
    first = next(blocks := iter(blocks))
    sample = first[:_SAMPLE_SIZE].tolist() or [b"" if first.dtype.kind == "S" else ""]
    object_bytes = 8 + sum(map(sys.getsizeof, {*sample})) / len(sample) / repeats
    joined, n_rows = np.empty(0, "S1" if isinstance(sample[0], bytes) else "U1"), 0
    for block in filter(len, chain([first], blocks)):
        stop = n_rows + len(block)
        if joined.dtype.kind != "O":
            width = max(joined.itemsize, _width(block))
            if width > object_bytes and stop * repeats * width > _HARMLESS_BYTES:
                joined = _shared(joined, pool)
        block = _shared(block, pool) if joined.dtype.kind == "O" else _padded(block)
        joined = joined.astype(np.promote_types(joined.dtype, block.dtype), copy=False)
        if stop > len(joined):
            joined.resize(stop + stop // 8, refcheck=False)
        joined[n_rows:stop], n_rows = block, stop
    joined.resize(n_rows, refcheck=False)
    return joined


def _width(words: np.ndarray) -> int:
    """Return the bytes of one padded value."""
    if words.dtype.kind in "SU":
        return words.itemsize
    return max(map(len, words), default=0) * (4 if isinstance(words[0], str) else 1)


def _padded(words: np.ndarray) -> np.ndarray:
    return words if words.dtype.kind in "SU" else np.array(words.tolist())


def _shared(words: np.ndarray, pool: dict[Any, Any]) -> np.ndarray:
    seen, places = _hashed(words)
    listed = seen.tolist()
    return np.fromiter(map(pool.setdefault, listed, listed), object, len(listed))[places]


def factorized(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values, and each row's index among them as int32."""
    seen, places = _hashed(values)
    distinct, ranks = np.unique(seen, return_inverse=True)  # which also joins 0.0 and -0.0
    ranks, codes = ranks.astype(np.int32), places if places.flags.owndata else np.empty_like(places)
    for part, out in zip(slices(places), slices(codes), strict=True):
        ranks.take(part, out=out, mode="clip")
    return distinct, codes


def _hashed(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct values in any order, and each row's index among them."""
    if values.dtype.kind in "OT":
        return _hashed_objects(values.astype(object, copy=False))
    content = pa.py_buffer(np.ascontiguousarray(values).view(np.uint8))
    entries = pa.Array.from_buffers(pa.binary(values.itemsize), len(values), [None, content])
    coded = entries.dictionary_encode()
    seen = np.frombuffer(coded.dictionary.buffers()[1], values.dtype, len(coded.dictionary))
    return seen, np.from_dlpack(coded.indices)


def _hashed_objects(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows that hold the very same object are found by its address, and only one is looked up."""
    index: dict[Any, int] = {}
    places, start = np.empty(len(values), np.int32), 0
    for part in slices(values):
        addresses, copies = _hashed(np.frombuffer(part.tobytes(), np.intp))
        rows = np.empty(len(addresses), np.intp)
        rows[copies] = np.arange(len(part))
        own = [index.setdefault(value, len(index)) for value in part[rows]]
        places[start : start + len(part)] = np.array(own, np.int32)[copies]
        start += len(part)
    return np.fromiter(index, object), places
