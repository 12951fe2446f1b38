import csv
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from distml.data.export import write_table
from distml.data.formulas import inert, unescaped

VALUES = np.random.default_rng(0).normal(size=(5, 2))
WORDS = np.array(["007", "NA", 'a "b", c;d', "é\nè", "x"])
BLOCKS = [{"word": WORDS[rows], "X": VALUES[rows]} for rows in (slice(2), slice(2, 5))]


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out.csv.gz", "out.parquet"])
def test_tables_hold_every_block_exactly(name):
    write_table(name, iter(BLOCKS), {})
    if name.endswith("parquet"):
        table = pd.read_parquet(name)
    else:
        delimiter = "\t" if name.endswith("TSV") else ","
        table = pd.read_csv(name, sep=delimiter, na_filter=False, dtype=str)
    assert table["word"].tolist() == WORDS.tolist()
    assert_array_equal(table[["X_1", "X_2"]].to_numpy().astype(float), VALUES)


@pytest.mark.parametrize(
    ("labels", "cells"),
    [
        (np.array([b"a", b"\xc3\xa9", b"a"]), ['"a"', '"é"', '"a"']),
        (np.array(["b", "a"], object), ['"b"', '"a"']),
        (np.array([True, False]), ['"True"', '"False"']),
        (np.array([-7, 2**60]), ["-7", str(2**60)]),
        (np.float32([0.1]), [repr(float(np.float32(0.1)))]),
    ],
)
def test_values_of_every_type_are_printed(capsys, labels, cells):
    write_table(None, [{"y": labels}], {})
    assert capsys.readouterr().out.split() == ['"y"', *cells]


def test_hdf5_has_a_dataset_for_each_result():
    write_table("out.h5", iter(BLOCKS), {"X": ["p", "q"]})
    with h5py.File("out.h5") as file:
        assert_array_equal(file["X"], VALUES)
        assert file["word"].asstr()[()].tolist() == WORDS.tolist()
        assert file["feature_names"].asstr()[()].tolist() == ["p", "q"]


@given(st.text("'-=1a "))
def test_escaping_is_undone_exactly(text):
    assert unescaped(inert(text)) == text
    assert not inert(text).lstrip().startswith("=")


def test_a_spreadsheet_runs_none_of_the_users_text():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1"]
    harmless = ["-1", "+1", "-0.5", "-", "a=b"]
    write_table("out.csv", [{"y": np.array(formulas + harmless)}], {"y": ["=NOW()"]})
    with Path("out.csv").open(newline="") as file:
        cells = [cell for [cell] in csv.reader(file)]
    assert cells == [f"'{text}" for text in ["=NOW()", *formulas]] + harmless
