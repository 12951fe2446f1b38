"""Match the names that users type, or that a model kept, with the columns of a file."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

_LABEL_NAMES = frozenset({"label", "labels", "class", "classes", "target", "targets", "y"})


def look_of(text: str) -> str:
    """Leave out what a reader hardly sees: case, kinds of space, and how accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def meaning_of(word: str) -> Decimal | str:
    """Return what the spellings of one value share, such as 6 and 6.0, or Cat and cat."""
    try:
        return Decimal(word) if Decimal(word).is_finite() else word
    except InvalidOperation:
        return look_of(word)


@lru_cache(2**14)  # each of a wide table's names is asked about several times
def plain(name: str) -> str:
    """Leave out what people do not count as part of a name: case, and how words are joined."""
    return re.sub(r"^# |[\s_-]+", "", look_of(name))  # numpy.savetxt puts # before the first


def is_label_name(name: str) -> bool:
    return plain(name) in _LABEL_NAMES


def text_of(label: object) -> str:
    """Spell a label of any type."""
    return label.decode(errors="replace") if isinstance(label, bytes) else str(label)


def as_text(labels: ArrayLike) -> list[str]:
    """Spell each of a vector's labels."""
    return list(map(text_of, np.asarray(labels).tolist()))


def decoded(words: np.ndarray) -> np.ndarray:
    """Decode a vector of UTF-8. ASCII is only widened, which is many times faster."""
    letters = words.view(np.uint8)
    if letters.max(initial=0) > 127:
        return np.char.decode(words, "utf-8")
    return letters.astype(np.uint32).view(f"U{words.itemsize}")


def encoded(words: np.ndarray) -> np.ndarray:
    """Undo `decoded`."""
    letters = np.ascontiguousarray(words, words.dtype.newbyteorder("=")).view(np.uint32)
    if letters.max(initial=0) > 127:
        return np.char.encode(words, "utf-8")
    return letters.astype(np.uint8).view(f"S{words.itemsize // 4}")


def listed(names: Sequence[str], most: int = 12) -> str:
    """Quote the first few of some names."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest


class Names:
    """The columns of a file, which may have no names."""

    def __init__(self, names: Sequence[str] | None, count: int) -> None:
        self.names, self.count = names, count
        self._exact: dict[str, list[int]] = {}
        self._plain: dict[str, list[int]] = {}
        for index, name in enumerate(names or ()):
            self._exact.setdefault(name, []).append(index)
            self._plain.setdefault(plain(name), []).append(index)

    def named(self, name: str) -> int | None:
        """Return the index of the column with this name."""
        matches = self._exact.get(name) or self._plain.get(plain(name), [])
        if len(matches) > 1:
            first, second = (index + 1 for index in matches[:2])
            raise ValueError(
                f"columns {first} and {second} are both named {name!r}; "
                "rename one, or --drop it by its number"
            )
        return matches[0] if matches else None

    def find(self, key: str) -> int | None:
        """Return the index of the column with this name, or else with this number from 1."""
        index = self.named(key)
        if index is None and key.isdecimal() and 1 <= int(key) <= self.count:
            return int(key) - 1
        return index

    def require(self, key: str, flag: str) -> int:
        index = self.find(key)
        if index is None:
            choices = listed(self.names) if self.names else f"numbered 1 to {self.count}"
            raise ValueError(f"{flag}: there is no column {key!r}; the columns are {choices}")
        return index

    def name(self, index: int) -> str:
        """Return a column's name, which may be empty."""
        return self.names[index] if self.names else ""

    def key(self, index: int) -> str:
        """Return what to type for a column."""
        return self.name(index) or str(index + 1)

    def title(self, index: int) -> str:
        """Name a column in a message."""
        name = self.name(index)
        return f"column {index + 1} ({name!r})" if name else f"column {index + 1}"
