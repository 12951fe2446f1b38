"""Text tables as people save them: the clean file's rows, or a message that names the cause."""

import csv
import gzip
import logging
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from distml.data.importers import streams
from distml.data.layout import Expected

CLEAN = """length,width,count,kind
5.1,-0.25,3,007
4.9,1e-3,1200,NA
7,0.5,0,yes
6.25,2.5,12,crème brûlée
"""
X = [[5.1, -0.25, 3], [4.9, 0.001, 1200], [7, 0.5, 0], [6.25, 2.5, 12]]
LABELS = ["007", "NA", "yes", "crème brûlée"]
NAMES = ("length", "width", "count")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture(autouse=True, params=["arrow", "python"])
def either_parser(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr("distml.data.importers.text.reader._by_arrow", lambda *_: None)


def each_cell(change, text=CLEAN):
    return re.sub("[^,\n]+", lambda cell: change(cell[0]), text)


def saved(content, name="table.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


SAME_TABLE = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": each_cell(lambda cell: f'"{cell.replace(".", ",")}"'),
    "aligned with spaces": each_cell(lambda cell: f'"{cell}"'.rjust(16)).replace(",", ""),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "quotes": each_cell(lambda cell: f'"{cell}"'),
    "spaces": each_cell(lambda cell: f"  {cell} "),
    "spaces round quotes": each_cell(lambda cell: f' "{cell}" '),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "rows of delimiters": CLEAN + ",,,\n,,,\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters on rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "empty first column": "," + CLEAN.replace("\n", "\n,"),
    "title": "Flowers of 2024\nMeasured in spring, by hand\n\n" + CLEAN,
    "padded title": "Flowers,,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "minus sign": CLEAN.replace("-0.25", "\N{MINUS SIGN}0.25"),
    "thousands": CLEAN.replace("1200", '"1,200.0"'),
    "UTF-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "savetxt": "# Flowers of 2024, 3 of 4 kinds\n# " + CLEAN,
    "comments": "# 1 2 3\n# four,words,with,commas\n" + CLEAN,
    "money and shares": CLEAN.replace("1200", '"$1,200.00"').replace("-0.25", "-25%"),
    "accountants' minus": CLEAN.replace("-0.25", "(0.25)"),
    "pandas index": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("block_bytes", [2**20, 64])
@pytest.mark.parametrize("variant", SAME_TABLE)
def test_each_way_of_saving_gives_the_clean_rows(read, monkeypatch, variant, block_bytes):
    rows = SAME_TABLE[variant]
    if variant not in ("title", "aligned with spaces"):  # their start must fit the first blocks
        monkeypatch.setattr(streams, "BLOCK_BYTES", block_bytes)
    data = read(saved(rows))
    assert data.X.tolist() == X
    assert data.y.tolist() == LABELS
    assert tuple(data.feature_names) == NAMES


@pytest.mark.parametrize(
    ("content", "message", "settled_by"),
    [
        (CLEAN.encode("cp1252"), "line 5 is not UTF-8.*--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16-le"), "not UTF-8.*--encoding", {"encoding": "utf-16-le"}),
        ("2024,12,31\n" + CLEAN, "line 1 has 3 cells.*--skip-rows 1", {"skip_rows": 1}),
        (CLEAN.replace("1200", '"1,200"'), "line 3, column 3.*--decimal", {"decimal": "."}),
        (CLEAN.replace("width", "2019"), "line 1.*--header or --no-header", {"header": True}),
        (
            CLEAN.replace("\n", ",note\n"),
            "which column has the labels.*--label.*'kind'",
            {"label": "kind", "drop": ("note",)},
        ),
    ],
)
def test_the_option_that_a_message_names_settles_it(read, content, message, settled_by):
    with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
        read(saved(content))
    data = read("table.csv", **settled_by)
    assert (data.X.tolist(), data.y.tolist()) == (X, LABELS)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,2,a", "line 906 has 3 cells, but the table has 4"),
        ("1,2,3,a,b", "line 906 has 5 cells, but the table has 4"),
        ("1,2,3o,a", r"line 906, column 3 \('count'\): '3o' is not a finite number"),
        ("1,2,1e999,a", "line 906, column 3.*not a finite number"),
        ("1,2,1_0,a", "line 906, column 3.*not a finite number"),
        ("1,2,3, ", r"line 906, column 4 \('kind'\): the label is missing"),
        ('1,2,3,"a', "line 906 has a quote that is not closed"),
        (HEADER, "line 906, column 1.*'length' is not a finite number"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_fault_far_down_is_reported_by_line(read, monkeypatch, row, message, newline):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    text = CLEAN + "1.5,2,3,a\n\n" * 450 + row + "\n" + "1,2,3,a\n" * 10
    with pytest.raises(ValueError, match=message):
        read(saved(text.replace("\n", newline)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        (HEADER, "a header but no rows"),
        ("5.1,wide,3,a\n" + BODY, "line 1.*--header or --no-header"),
        ("5.1,3,a\n" + BODY, "line 1 has 3 cells"),
        (HEADER + "\ncm,cm,n,a\n" + BODY, "line 2, column 1"),
        ("0,1,2,3,4\n" + "7,5,3,2,1\n" * 5, "--header or --no-header"),
        ("land,1990,1995,2000,2005,2010,2015\n" + "a,1,5,3,4,5,6\nb,1,5,3,4,5,6\n", "--header"),
        ("a,a,label\n1,1,p\n1,2,q\n", "columns 1 and 2 are both named 'a'"),
        ('a,label\n"1,5",p\n"2,5",p\n3,5,q\n', "line 4 has 3 cells"),
        ("a,b\n1.5,2.5\n", "which column has the labels"),
        ("a;label\n1,234;p\n5,678;q\n", "line 2, column 1: '1,234'.*--decimal"),
        ("a;label\n1.234;p\n5.678;q\n", "line 2, column 1: '1.234'.*--decimal"),
        ('a,label,note\n1,p,"open\n2,q,x\n3,q,x\n', "line 2 has a quote"),
    ],
)
def test_nothing_is_guessed_or_dropped_where_the_file_is_unclear(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(saved(content))


def test_the_decimal_option_decides_between_one_and_a_thousand(read):
    path = saved("a;label\n1,234;p\n5,678;q\n")
    assert read(path, decimal=",").X.ravel().tolist() == [1.234, 5.678]
    assert read(path, decimal=".").X.ravel().tolist() == [1234, 5678]


def test_guesses_and_skipped_lines_are_reported(read, caplog):
    caplog.set_level(logging.INFO)
    data = read(saved("Flowers\n" + BODY))
    assert (data.X.tolist(), data.feature_names) == (X, None)
    assert "skipping line 1" in caplog.text
    assert "no header" in caplog.text
    assert [r.levelname for r in caplog.records if "column 4 as the labels" in r.message] == [
        "WARNING"
    ]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [(["10", "-2"], [10, -2]), (["10", "02"], ["10", "02"]), (["1", "1.0"], ["1", "1.0"])],
)
def test_labels_are_integers_only_if_that_keeps_their_spelling(read, typed, expected):
    assert read(saved(f"x,label\n1,{typed[0]}\n2,{typed[1]}\n")).y.tolist() == expected


def test_options_pick_columns_by_name_in_any_case_or_by_number(read):
    path = saved("Row,Speaker,My Class,a,b,note\nr1,s1,p,1,2,x\nr2,s2,q,3,4,y\n")
    data = read(path, label="my_class", groups="SPEAKER", id="1", drop=("6", "a"))
    assert (data.X.tolist(), data.y.tolist()) == ([[2], [4]], ["p", "q"])
    assert (data.groups.tolist(), data.ids.tolist()) == (["s1", "s2"], ["r1", "r2"])


def test_columns_are_put_in_the_models_order(read):
    expected = Expected(3, NAMES, "kind")
    data = read(saved("COUNT,kind,extra,Length,width\n3,a,x,1,2\n"), expected=expected)
    assert (data.X.tolist(), data.y.tolist()) == ([[1, 2, 3]], ["a"])
    with pytest.raises(ValueError, match="lacks the column 'width'"):
        read(saved("count,length,kind\n3,1,a\n"), expected=expected)


def test_new_rows_may_lack_labels(read):
    for text in ("length,width,count\n1,2,3\n", HEADER + "\n1,2,3,\n", "1,2,3\n", "1,2,3,a\n"):
        data = read(saved(text), expected=Expected(3, NAMES, "kind"), needs_label=False)
        assert data.X.tolist() == [[1, 2, 3]]


def test_later_files_follow_the_columns_of_the_first(read):
    data = read(saved(CLEAN), saved("kind,count,width,length\nz,3,2,1\n", "more.csv"))
    assert (data.X.tolist(), data.y.tolist()) == ([*X, [1, 2, 3]], [*LABELS, "z"])


def test_quoted_line_breaks_survive_the_cut_into_blocks(read, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 100)
    rows = "".join(f'{row},"one\n9,9,9\ntwo",a\n' for row in range(200))
    assert read(saved("x,note,label\n" + rows), drop=("note",)).X.ravel().tolist() == [*range(200)]


def test_spaces_after_a_quote_inside_a_label_are_kept(read):
    assert read(saved('x,label\n1,"a"" ,b" \n2,"c" \n')).y.tolist() == ['a" ,b', "c"]


def test_rows_longer_than_a_block_are_read(read, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 100)
    rows = np.random.default_rng(0).normal(size=(5, 300))
    text = "".join(",".join([*map(str, row), "a\n"]) for row in rows)
    assert_array_equal(read(saved(text), header=False).X, rows)


WORDS = st.text(
    st.characters(categories=("L", "N", "P", "S")) | st.sampled_from(',;" '), min_size=1
)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@given(
    st.lists(st.tuples(NUMBERS, NUMBERS, WORDS.map(lambda word: f"w{word}w")), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.booleans(),
)
def test_whatever_the_csv_module_writes_comes_back(read, rows, delimiter, quoting, is_tidy):
    with Path("table.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
        writer.writerows([["a", "b", "label"], *rows, *([] if is_tidy else [["", ""]])])
    data = read("table.csv", decimal=".")
    assert [(*x, y) for x, y in zip(data.X.tolist(), data.y, strict=True)] == rows


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_numpy_savetxt_keeps_its_header(read, delimiter):
    rows = np.array([[0.5, 2, 1], [1.5, 3, 0], [2.5, 7, 1]])
    header = "Taken in 2024\n" + delimiter.join(["a", "b", "label"])
    np.savetxt("t.txt", rows, "%g", delimiter, header=header)
    data = read("t.txt")
    assert (data.feature_names.tolist(), data.y.tolist()) == (["a", "b"], [1, 0, 1])
    assert_array_equal(data.X, rows[:, :2])


def test_only_comments_are_skipped(read):
    data = read(saved("# x,9,9,a\n#1,2,3,a\nb,4,5,b\n"), label="4", drop="1")
    assert data.X.tolist() == [[2, 3], [4, 5]]


def test_labels_in_single_quotes_come_back_as_typed(read):
    assert read(saved("x,label\n1,'-1'\n2,'1'\n3,'+'\n")).y.tolist() == ["'-1'", "'1'", "'+'"]


def test_gaps_and_categories_that_start_far_down_are_read(read, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1000)
    text = "x,late,word,label\n" + "1.5,,NA,a\n" * 900 + "?,2.5,red,b\n ?,NaN, blue ,b\n"
    data = read(saved(text))
    assert_array_equal(data.X[-3:], [[1.5, np.nan, np.nan], [np.nan, 2.5, 0], [np.nan, np.nan, 1]])
    assert data.schema.codings == {2: ("category", ("red", "blue"), "")}


def test_a_table_of_words_needs_no_header(read):
    data = read(saved("low,red,a\nlow,blue,b\nhigh,red,a\n"), label="3")
    assert data.X.tolist() == [[0, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_no_blank_line_is_added_that_would_take_quoted_rows_from_arrow(end):
    path = Path(saved(text := CLEAN.replace("\n", end)))
    assert b"".join(block.text for block in streams.read_lines(path, "utf-8")) == text.encode()
