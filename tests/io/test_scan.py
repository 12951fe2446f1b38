"""The compiled shortcut agrees with `float` and `csv` to the bit, or declines."""

import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from distml.data.importers.text.numbers import bare_numbers, to_number
from distml.data.importers.text.scan import ENDING, scan


def scanned(cells):
    X, text = np.empty((len(cells), 1)), np.frombuffer("\n".join(cells).encode() + ENDING, np.uint8)
    no_words = np.empty(0, np.uint8), np.zeros(1, np.int32)
    n_rows = scan(text, ord(","), ord("."), np.array([0]), X, *no_words)
    return X.ravel() if n_rows == len(cells) else None


@pytest.mark.parametrize("spelling", ["{!r}", "{:.18e}", "{:+.6E}", "{:.9g}"])
@pytest.mark.parametrize("powers", [(-4, 9), (-220, -4), (30, 220)])
def test_usual_spellings_give_the_bits_of_float(spelling, powers):
    generator = np.random.default_rng(0)
    values = generator.normal(size=20_000) * 10.0 ** generator.integers(*powers, 20_000)
    cells = [*map(spelling.format, values.tolist()), "-0.0", "0", "5.", ".5", "0" * 30 + "7"]
    assert scanned(cells).tobytes() == np.array(list(map(float, cells))).tobytes()


def test_hard_numbers_are_right_or_declined():
    ties = [str(2**53 + 1), "9007199254740992.5", "4503599627370496.5", "1e23", "5e-324", "1e308"]
    long = [
        "9" * 19,
        "9" * 20,
        "0." + "3" * 30,
        str(2**64 + 1),
        *(str(2**63 + n) for n in (1023, 1025)),
    ]
    for cell in ties + long:
        assert (value := scanned([cell])) is None or value[0] == float(cell), cell
    for cell in ("-", ".", "1e", "e5", "1.2.3", "1 2", "nan", "1e999", "--1", '"1'):
        assert scanned([cell]) is None, cell


def test_both_parsers_make_the_same_of_mangled_tables(read, monkeypatch):
    def outcome(small_bytes):
        monkeypatch.setattr("distml.data.importers.text.reader._SMALL_BYTES", small_bytes)
        try:
            data = read("table.csv", drop=("note",), id="id", label="label", decimal=".")
        except ValueError as error:
            return str(error)
        return data.X.tolist(), data.y.tolist(), data.ids.tolist()

    monkeypatch.setattr("distml.data.importers.text.dialect._SAMPLE_ROWS", 3)
    chance, outcomes = random.Random(0), []
    for _ in range(150):
        rows = list('r1,1.5,"x, ""y""",-2e3,"a b"\n' * 2)
        for place in chance.sample(range(len(rows)), 2):
            rows[place] += chance.choice('",\n\r \t.-e0')
        Path("table.csv").write_text("id,a,note,b,label\n" + "r,1,x,2,a\n" * 2 + "".join(rows))
        outcomes.append(outcome(0))
        assert outcomes[-1] == outcome(2**30), "".join(rows)
    assert {type(found) for found in outcomes} == {str, tuple}


def test_real_tables_match_numpys_reading(read, real_data):
    path = real_data / "usps/zip.train.gz"
    table, data = np.loadtxt(path), read(path, label="1")
    assert_array_equal(data.X, table[:, 1:])
    assert_array_equal(data.y.astype(float), table[:, 0])
    for path in (real_data / "uci").glob("*.csv"):
        cells = np.loadtxt(path, str, delimiter=",", skiprows=1)
        data = read(path)
        assert_array_equal(data.X, cells[:, :-1].astype(float))
        assert_array_equal(data.y.astype(str), cells[:, -1])


@given(st.lists(st.text("0123456789.eE+-_ nif\N{ARABIC-INDIC DIGIT ONE}", max_size=5), max_size=2))
@example(["1_0"])
@example(["inf"])
@example(["9e999"])
@example(["\N{ARABIC-INDIC DIGIT ONE}"])
@example(["1.e2", "-.5"])
def test_cells_read_at_once_are_as_if_read_one_by_one(cells):
    singly = [to_number(cell, ".", False) for cell in cells]
    assert bare_numbers(cells) == (None if None in singly else singly)
