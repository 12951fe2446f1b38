"""Labels, groups or ids in files of their own: one for all the shards, or one for each."""

import csv
import glob
import logging
import re
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from distml.core.names import is_label_name, listed
from distml.core.vectors import compact
from distml.data.importers.npy import holds_array, open_array
from distml.data.importers.streams import open_text
from distml.data.layout import Layout
from distml.data.locations import Location
from distml.data.members import Member
from distml.data.paths import blamed_on, expand

logger = logging.getLogger(__name__)

FIELDS = {"label": "y", "groups": "groups", "id": "ids"}

_SAVETXT_NUMBER = re.compile(r"-?\d\.\d{18}e[-+]\d\d")
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def named_files(layout: Layout, has_names: bool) -> dict[str, list[Path]]:
    """Return the files that options name. Where arrays have names too, a file's has a dot."""
    files = {}
    for option in FIELDS:
        name = str(getattr(layout, option) or "")
        if not name or name.isdecimal() or (has_names and "." not in name):
            continue
        pattern = Path(name).expanduser()
        if pattern.is_file() or glob.glob(str(pattern)):  # noqa: PTH207
            files[option] = expand(name)
    return files


def shard_vectors(
    files: list[Path], shards: list[Location], counts: list[int], layout: Layout
) -> list[np.ndarray]:
    """Return a vector for each of some shards, which have `counts` rows."""
    if len(files) == 1:
        what = str(shards[0]) if len(shards) == 1 else f"the {len(shards)} files together"
        return np.split(
            _read(files[0], sum(counts), what, layout), np.cumsum(counts[:-1], dtype=int)
        )
    if len(files) != len(shards):
        raise ValueError(
            f"there are {len(shards)} files of rows, but {len(files)} to go with them: "
            f"{listed([file.name for file in files], 5)}"
        )
    pairs = zip(_paired(files, shards), counts, shards, strict=True)
    return [_read(file, count, str(shard), layout) for file, count, shard in pairs]


def _paired(files: list[Path], shards: list[Location]) -> list[Path]:
    """Return each shard's file. Shards are often equally long, so only their names can tell."""
    file_marks, shard_marks = _marks(files), _marks(shards)
    by_marks = dict(zip(map(tuple, file_marks), files, strict=True))
    if len(by_marks) == len(files) and sorted(file_marks) == sorted(shard_marks):
        return [by_marks[tuple(marks)] for marks in shard_marks]  # a shell puts 10 before 2
    for file, shard, ours, theirs in zip(files, shards, file_marks, shard_marks, strict=True):
        if ours != theirs:
            raise ValueError(
                f"{file} does not go with {shard}; the files of each kind must differ in the same "
                "words or numbers"
            )
    return files


def _marks(paths: list[Location]) -> list[list[str]]:
    """Return the words and numbers that tell each path from the others."""
    tokens = [re.findall(r"[^\W\d_]+|\d+", str(path)) for path in paths]
    if len(set(map(len, tokens))) > 1:
        shared = set(tokens[0]).intersection(*tokens)
        return [[word.lstrip("0") for word in each if word not in shared] for each in tokens]
    varying = [column for column in zip(*tokens, strict=True) if len(set(column)) > 1]
    return [[column[index].lstrip("0") for column in varying] for index in range(len(paths))]


def _read(path: Path, n_rows: int, what: str, layout: Layout) -> np.ndarray:
    with blamed_on(path), ExitStack() as closing:
        if holds_array(path):
            array = open_array(path, closing)
            if not Member(array.shape, array.dtype).is_vector:
                raise ValueError(f"it must be one column, but has shape {array.shape}")
            values = array[:].ravel()
        else:
            values = _typed(_cells(path, n_rows, layout))
        if len(values) != n_rows:
            raise ValueError(f"it has {len(values):,} entries, for the {n_rows:,} rows of {what}")
    return values


def _cells(path: Path, n_rows: int, layout: Layout) -> list[str]:
    """Read a line for each row, or a table's column of labels, less any header."""
    with open_text(path, layout.encoding) as file:
        lines = file.read().rstrip().split("\n")
    header, cells = lines[0], [line.strip() for line in lines]
    if {".csv", ".tsv"} & {suffix.lower() for suffix in path.suffixes}:
        cells = _column(
            list(
                csv.reader((f"{line}\n" for line in lines), delimiter=max(",;\t", key=header.count))
            )
        )
    elif _has_two_columns(cells):
        raise ValueError(
            f"lines like {cells[-1]!r} have a name and a label; keep only the labels, or save it "
            "as .csv with a column named 'label'"
        )
    if _has_header(cells, n_rows):
        logger.info("the first line of %s, %r, is taken as its header", path.name, cells[0])
        cells = cells[1:]
    if "" in cells:
        raise ValueError(f"entry {cells.index('') + 1:,} is empty")
    return cells


def _has_two_columns(lines: list[str]) -> bool:
    """No line repeats, but their last words do, and are numbers or follow a comma or a tab."""
    if len(set(lines)) < len(lines):
        return False
    ends = [re.search(r"[,;\t]([^,;\t]+)$| (\d+)$", line) for line in lines[1:]]
    return all(ends) and 0 < 2 * len({end and end[0] for end in ends}) <= len(lines)


def _has_header(cells: list[str], n_rows: int) -> bool:
    """A line too many is a header only if it is unlike the rest, or labels would be shifted."""
    if cells.count(cells[0]) > 1:
        return False
    if is_label_name(cells[0].lstrip("# ")) and len(cells[0]) > 1:
        return True
    if not _is_number(cells[0]) and len(cells) > 2 and all(map(_is_number, set(cells[1:]))):
        return True
    is_unlike = _is_number(cells[0]) and not _is_number(cells[-1])  # as pandas' header "0" is
    is_rare_word = not _is_number(cells[0]) and 2 * len(set(cells)) <= len(cells)
    return len(cells) == n_rows + 1 and (is_unlike or is_rare_word)


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", cell) is not None


def _column(rows: list[list[str]]) -> list[str]:
    header = [name.strip() for name in rows[0]]
    named = [index for index, name in enumerate(header) if name]  # pandas' index has no name
    likely = [index for index in named if is_label_name(header[index])] or named
    if len(likely) != 1:
        raise ValueError(f"it must be one column, or have one named 'label', not {listed(header)}")
    for number, row in enumerate(rows, 1):
        if any(row[len(header) :]) or len(row) <= likely[0]:
            raise ValueError(f"line {number} has {len(row)} cells, and the first has {len(header)}")
    return [row[likely[0]].strip() for row in rows]


def _typed(cells: list[str]) -> np.ndarray:
    """Keep entries as typed, unless all are whole numbers."""
    distinct = set(cells)
    if all(map(_SAVETXT_NUMBER.fullmatch, distinct)):
        numbers = np.array(cells, float)
        return numbers.astype(np.int64) if (numbers % 1 == 0).all() else numbers
    if all(map(_WHOLE_NUMBER.fullmatch, distinct)):
        return np.array(list(map(int, cells)))
    return compact(cells)
