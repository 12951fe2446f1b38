"""Weka's ARFF, read by SciPy."""

import html
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.io import arff

from distml.core.names import is_label_name
from distml.data.importers.pieces import Piece
from distml.data.importers.streams import read_lines
from distml.data.importers.typed import read_batches
from distml.data.layout import Layout

_PUNCTUATION = re.compile(r"""(?P<quote>['"])(?P<word>(?:\\.|[^\\])*?)(?P=quote)|\s*,\s*""")


def read_arff(path: Path, layout: Layout) -> Iterator[Piece]:
    """Yield the rows. As in Weka, the labels are the last attribute unless one is named so."""
    try:
        records, header = arff.loadarff(io.StringIO("".join(_plain_lines(path, layout.encoding))))
    except NotImplementedError:
        raise ValueError("SciPy reads no ARFF with a string attribute; save it as CSV") from None
    except (IndexError, StopIteration):
        raise ValueError("a row of this ARFF has too few values, or @data is missing") from None
    names = [html.unescape(name).strip('"') for name in header.names()]
    is_last = header.types()[-1] == "nominal" and not any(map(is_label_name, names))
    if is_last and layout.needs_label and not (layout.label or layout.expected):
        layout = replace(layout, label=names[-1])
    columns = [_column(records[name]) for name in header.names()]
    return read_batches([pa.record_batch(columns, names)], layout)


def _plain_lines(path: Path, encoding: str) -> Iterator[str]:
    """SciPy takes only ASCII. Comments are left out first, as they may be in any encoding."""
    for lines in read_lines(path, encoding):
        for line in map(bytes.strip, lines.text.splitlines()):
            if line.startswith(b"{"):
                raise ValueError("SciPy reads no sparse ARFF; save it as CSV or LIBSVM")
            if line and not line.startswith(b"%"):
                text = line.decode().encode("ascii", "xmlcharrefreplace").decode()
                start = text.find("{") + 1 or len(text) if text.startswith("@") else 0
                yield f"{text[:start]}{_PUNCTUATION.sub(_uniform, text[start:])}\n"


def _uniform(match: re.Match[str]) -> str:
    """SciPy takes the quotes and the spacing of one line for those of all."""
    if not match["quote"]:
        return ","
    word = re.sub(r"\\(.)", r"\1", match["word"])
    return re.sub(r"[,'\"{}\t]|[^ -~]", lambda letter: f"&#{ord(letter[0])};", html.unescape(word))


def _column(values: np.ndarray) -> pa.Array:
    if values.dtype.kind == "M":
        return pa.array(values.astype("datetime64[s]"))
    if values.dtype.kind == "O":
        raise ValueError("a relational attribute cannot be a column; save the table as CSV")
    if values.dtype.kind != "S":
        return pa.array(values)
    coded = pa.array(values.astype(str), mask=values == b"?").dictionary_encode()
    words = pa.array(map(html.unescape, coded.dictionary.to_pylist()), pa.string())
    return pa.DictionaryArray.from_arrays(coded.indices, words)
