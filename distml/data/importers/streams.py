"""A file's bytes, decompressed, and cut at the ends of lines."""

import bz2
import codecs
import io
import lzma
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from isal import igzip

BLOCK_BYTES = 2**22
_MAX_LINE_BYTES = 2**26
UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

_OPENERS: dict[bytes, Any] = {
    rb"\x1f\x8b": igzip.open,
    rb"BZh[1-9]": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}


class Lines(NamedTuple):
    """Whole lines of UTF-8, and the number of the first, from 1."""

    first: int
    text: bytes


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file that may be compressed, whatever its name."""
    with path.open("rb") as file:
        start = file.read(8)
    return next((v for magic, v in _OPENERS.items() if re.match(magic, start)), open)(path, "rb")


def open_text(path: Path, encoding: str) -> IO[str]:
    """Open text that may be compressed. A byte-order mark tells its encoding."""
    file = open_bytes(path)
    mark = file.read(2)
    file.seek(0)
    if encoding == "utf-8":
        encoding = "utf-16" if mark in UTF16_MARKS else "utf-8-sig"
    return io.TextIOWrapper(file, encoding)


def read_lines(path: Path, encoding: str) -> Iterator[Lines]:
    """Cut a text file into blocks that can be parsed apart."""
    first, rest = 1, b""
    for chunk in _utf8_chunks(path, encoding):
        end = _last_line_end(chunk, rest.count(b'"'))
        if end:
            text, rest = b"".join([rest, memoryview(chunk)[:end]]), b""
            yield Lines(first, text)
            first += count_lines(text)
        rest += chunk[end:]
        if len(rest) > _MAX_LINE_BYTES:
            raise ValueError(f"line {first} is longer than the limit of {_MAX_LINE_BYTES:,} bytes")
    if rest:
        yield Lines(first, rest if rest.endswith((b"\n", b"\r")) else rest + b"\n")


def top_of(lines: Lines, n_lines: int, least_bytes: int) -> Lines:
    """Return about the first `n_lines` lines, or more if they are short."""
    n_bytes = max(least_bytes, n_lines * len(lines.text) // max(1, count_lines(lines.text)))
    end = _last_line_end(lines.text[:n_bytes], 0) if n_bytes < len(lines.text) else 0
    return Lines(lines.first, lines.text[: end or None])


def count_lines(text: bytes) -> int:
    return count_letter(text, b"\n") or count_letter(text, b"\r")


def count_letter(text: bytes | memoryview, letter: bytes) -> int:
    """Several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(letter)))


def _utf8_chunks(path: Path, encoding: str) -> Iterator[bytes]:
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        "".encode(encoding)  # some codecs are not for text
    except LookupError:
        raise ValueError(f"--encoding: {encoding!r} is unknown") from None
    with open_bytes(path) as file:
        chunks: Iterator[bytes] = iter(lambda: file.read(BLOCK_BYTES), b"")
        chunks = chain([first := next(chunks, b"")], chunks)
        if is_utf8 and first.startswith(UTF16_MARKS):
            is_utf8, encoding = False, "utf-16"
        if not is_utf8:
            chunks = map(str.encode, codecs.iterdecode(chunks, encoding))
        yield next(chunks, b"").removeprefix(codecs.BOM_UTF8)
        yield from chunks


def _last_line_end(chunk: bytes, quotes_before: int) -> int:
    """Find the last end of a line outside quotes, or the last of all after a stray quote."""
    newline = b"\n" if b"\n" in chunk else b"\r"
    last = end = chunk.rfind(newline, 0, -1) + 1
    n_quotes = quotes_before + (count_letter(memoryview(chunk)[:end], b'"') if b'"' in chunk else 0)
    while n_quotes % 2 and end:
        end, stop = chunk.rfind(newline, 0, end - 1) + 1, end
        n_quotes -= chunk.count(b'"', end, stop)
    return end or last
