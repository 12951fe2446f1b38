"""Which columns are features: never one that numbers the rows, and never by a wrong guess."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_wine

import distml

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 2)).round(3)
TABLE = pd.DataFrame(X, columns=["a", "b"]).assign(label=np.repeat(["p", "q", "r"], 20))


@pytest.mark.parametrize(
    "name", ["rownames", "row.names", "...1", "Id", "", "Unnamed: 0", "X", "PassengerId", "case"]
)
@pytest.mark.parametrize(
    "rows", [slice(None), RANDOM.permutation(60)[:50]], ids=["all", "shuffled"]
)
def test_a_counter_gives_the_rows_their_ids(read, name, rows):
    table = TABLE.set_axis(range(1, 61)).iloc[rows]
    table.to_csv("t.csv", index_label=name)
    data = read("t.csv")
    assert_array_equal(data.X, X[rows])
    assert_array_equal(data.ids, table.index)


def test_a_counter_needs_no_header_and_no_first_place(read):
    TABLE.to_csv("bare.csv", header=False)
    TABLE.assign(position=range(60)).to_csv("last.csv", index=False)
    for name in ("bare.csv", "last.csv"):
        assert_array_equal(read(name).X, X)
    assert read("last.csv", features="position,a").X[:, 0].tolist() == [*range(60)]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("SEQN", range(83732, 83792)),
        ("patient_id", np.arange(60) * 2 // 3 * 997),
        ("Sample code number", RANDOM.choice(80, 60) * 1013),
    ],
)
def test_a_key_may_start_anywhere_and_repeat(read, name, values):
    TABLE.assign(**{name: values})[["a", name, "b", "label"]].to_csv("t.csv", index=False)
    data = read("t.csv")
    assert_array_equal(data.X, X)
    assert_array_equal(data.ids, values)


def test_the_column_numbers_that_pandas_writes_are_no_row(read):
    pd.DataFrame({0: X[:, 0], 1: X[:, 1], 2: np.arange(60) % 3}).to_csv("t.csv", index=False)
    assert_array_equal(read("t.csv").X, X)


def test_in_python_a_column_is_also_an_integer(read):
    np.save("t.npy", np.c_[np.arange(60) % 3, X])
    assert_array_equal(read("t.npy", label=1).X, X)


@pytest.mark.parametrize(
    ("labels", "is_told"), [(["p", "q", "?"], True), ([1, 2, "NA"], True), (["EU", "NA"], False)]
)
def test_a_label_that_looks_like_a_gap_is_pointed_out(read, caplog, labels, is_told):
    TABLE.assign(label=np.resize(labels, 60)).to_csv("t.csv", index=False)
    assert labels[-1] in read("t.csv").y
    assert (f"{labels[-1]!r} is taken as a class" in caplog.text) == is_told


def test_whole_measurements_stay_features(read):
    table = pd.DataFrame({"mass": RANDOM.choice(10**5, 60, replace=False), "store_id": [1, 2] * 30})
    table.join(TABLE).sort_values("mass").to_csv("t.csv", index=False)
    assert read("t.csv").feature_names.tolist() == ["mass", "store_id", "a", "b"]


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.linspace(0, 1, 60), name="depth"),
        pd.Index(np.arange(60) // 2, name="__null_dask_index__"),
        pd.RangeIndex(100, 220, 2, name="sample"),
        pd.Index([f"s{row}" for row in range(60)]),
    ],
)
def test_a_saved_index_is_the_ids(read, index):
    TABLE.set_axis(index).to_parquet("t.parquet")
    data = read("t.parquet")
    assert_array_equal(data.X, X)
    assert data.ids.tolist() == index.tolist()


def test_an_embedding_of_another_length_is_named(read):
    TABLE.assign(e=[[1.0, 2.0]] * 59 + [[1.0]]).to_parquet("t.parquet")
    with pytest.raises(ValueError, match=r"row 60, .*the list has 1 values, and the others 2"):
        read("t.parquet")


def test_categories_of_numbers_stay_categories_in_parquet(read):
    TABLE.assign(zip=pd.Categorical([75001, 10115] * 30)).to_parquet("t.parquet")
    assert read("t.parquet").schema.codings[2].categories == ("75001", "10115")


def test_features_names_the_only_columns_to_take(read):
    TABLE.assign(embedding=list(X.astype(np.float16) * 2)).to_parquet("t.parquet")
    data = read("t.parquet", features="embedding")
    assert (data.X.dtype, data.X.tolist()) == (np.float16, (X.astype(np.float16) * 2).tolist())
    assert_array_equal(read("t.parquet", features="b,a").X, X[:, ::-1])
    assert_array_equal(read("t.parquet", drop=["embedding"]).X, X)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("t.parquet", {"features": "nonsense"}, "--features: there is no column 'nonsense'"),
        ("t.csv", {"features": "nonsense"}, "--features: there is no column 'nonsense'"),
        ("t.csv", {"categories": ["label"]}, "--categories: column 3"),
        ("t.parquet", {"skip_rows": 0}, "--skip-rows does not apply to the format parquet"),
        ("t.csv", {"gray": True}, "--gray does not apply"),
        ("t.npy", {"features": "a", "label": "1"}, "--features does not apply"),
    ],
)
def test_no_option_is_ignored(name, options, message):
    TABLE.to_parquet("t.parquet")
    TABLE.to_csv("t.csv", index=False)
    np.save("t.npy", X)
    with pytest.raises(ValueError, match=message):
        distml.import_data(name, "out.h5", **options)


@pytest.mark.parametrize("last", ["proline", "blank pixel", "age"])
def test_an_absurd_guess_at_the_labels_is_refused(read, last):
    rows, labels = (np.concatenate([part] * 5) for part in load_wine(return_X_y=True))
    ages = RANDOM.integers(18, 60, len(rows))
    column = {"proline": rows[:178, -1], "blank pixel": 0 * ages, "age": ages}[last]
    count = len(column)
    np.savetxt("t.csv", np.c_[labels[:count], rows[:count, :3], column], "%g", ",")
    with pytest.raises(ValueError, match=r"column 5 would give \d+ class.*--label, such as '1'"):
        read("t.csv")


def test_arff_is_read_as_weka_reads_it(read):
    Path("t.arff").write_bytes(
        b"% 1, 2, 3: caf\xe9\n@RELATION t\n@attribute 'the size' numeric\n"
        + "@attribute hue {red, 'crème brûlée'}\n@attribute grade {'-1', '1'}\n@data\n".encode()
        + "1.5,red,'-1'\n% between\n?,'crème brûlée','1'\n2,?,'1'\n".encode()
    )
    data = read("t.arff")
    assert_array_equal(data.X, [[1.5, 0], [np.nan, 1], [2, np.nan]])
    assert (data.feature_names.tolist(), data.y.tolist()) == (["the size", "hue"], [-1, 1, 1])
    assert data.schema.codings[1].categories == ("red", "crème brûlée")
    for row, message in (("2x,red,1", "line 11, column 1: '2x'"), ("2,red,1,7", "line 11 has 4")):
        Path("bad.arff").write_bytes(Path("t.arff").read_bytes() + row.encode())
        with pytest.raises(ValueError, match=message):
            read("bad.arff")


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (lambda name: TABLE.to_stata(name), "Stata"),
        (lambda name: TABLE.to_json(name, orient="records", lines=True), "JSON"),
        (lambda name: TABLE.to_html(name), "web page"),
        (lambda name: TABLE.to_orc(name), "ORC"),
        (lambda name: TABLE.to_csv(name, compression="zip"), "zip archive"),
        (lambda name: Path(name).write_bytes(b"RDX3\nX\n\0\0"), "R's own format"),
        (lambda name: Path(name).write_bytes(b"<!DOCTYPE html>\n<p>1,2"), "web page"),
        (lambda name: Path(name).write_bytes(X.tobytes()), "binary"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_for_what_it_is(read, write, kind):
    write("table")
    with pytest.raises(ValueError, match=f"table: it is .*{kind}"):
        read("table")
