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
from distml.data.importers.text.rows import is_number
from distml.data.importers.typed import read_batches
from distml.data.layout import Layout

_PUNCTUATION = re.compile(r"""(?P<quote>['"])(?P<word>(?:\\.|[^\\])*?)(?P=quote)|\s*,\s*|\t+""")
_NUMERIC = re.compile(r"(?i)\s(numeric|real|integer)(\s*\[.*)?$")


def read_arff(path: Path, layout: Layout) -> Iterator[Piece]:
    """Yield the rows. As in Weka, the labels are the last attribute unless one is named so."""
    lines = dict(_plain_lines(path, layout.encoding))
    _check_rows(lines)
    try:
        records, header = arff.loadarff(io.StringIO("\n".join(lines.values())))
    except NotImplementedError:
        raise ValueError("SciPy reads no ARFF with a string attribute; save it as CSV") from None
    except StopIteration:
        raise ValueError("it is ARFF without @data") from None
    names = [html.unescape(name).strip('"') for name in header.names()]
    is_last = header.types()[-1] == "nominal" and not any(map(is_label_name, names))
    if is_last and layout.needs_label and not (layout.label or layout.expected):
        layout = replace(layout, label=names[-1])
    columns = [_column(records[name]) for name in header.names()]
    return read_batches([pa.record_batch(columns, names)], layout)


def _plain_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    """SciPy takes only ASCII. Comments are left out first, as they may be in any encoding."""
    for lines in read_lines(path, encoding):
        for number, line in enumerate(map(bytes.strip, lines.text.splitlines()), lines.first):
            if line and not line.startswith(b"%"):
                text = line.decode().encode("ascii", "xmlcharrefreplace").decode()
                start = text.find("{") + 1 or len(text) if text.startswith("@") else 0
                yield number, text[:start] + _PUNCTUATION.sub(_uniform, text[start:])


def _check_rows(lines: dict[int, str]) -> None:
    """SciPy drops a row's extra values, and names no line."""
    attributes = [line for line in lines.values() if line.lower().startswith("@attribute")]
    numeric = [index for index, line in enumerate(attributes) if _NUMERIC.search(line)]
    for number, line in lines.items():
        if line.startswith("{"):
            raise ValueError("SciPy reads no sparse ARFF; save it as CSV or LIBSVM")
        if line.startswith("@"):
            continue
        if len(values := line.removesuffix(",").split(",")) != len(attributes):
            raise ValueError(f"line {number} has {len(values)} values, and not {len(attributes)}")
        for index in numeric:
            if values[index] != "?" and not is_number(values[index]):
                raise ValueError(
                    f"line {number}, column {index + 1}: {values[index]!r} is no number"
                )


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
