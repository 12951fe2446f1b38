"""`TableEncoder` against scikit-learn's imputer, scaler and one-hot encoder."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import feather
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import distml

RANDOM, N = np.random.default_rng(0), 200
TABLE = pd.DataFrame(
    {
        "age": np.where(RANDOM.random(N) < 0.2, np.nan, RANDOM.normal(40, 9, N)),
        "town": RANDOM.choice(["Ely", "Ayr", "Rye", None], N),
        "member": RANDOM.random(N) < 0.3,
        "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(RANDOM.integers(900, size=N), "D"),
        "note": [f"called back on line {row}" for row in range(N)],
    }
)


def expected(train, test):
    def numbers(table):
        return np.c_[table.age, (table.joined - pd.Timestamp(0)).dt.days]

    scaler = StandardScaler().fit(numbers(train))
    scaled = scaler.transform(
        SimpleImputer(strategy="median").fit(numbers(train)).transform(numbers(test))
    )
    towns = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(train[["town"]])
    flags = towns.transform(test[["town"]])
    return np.c_[scaled[:, 0], test.age.isna(), flags, test.member, scaled[:, 1]]


FRAMES = {
    "pandas": lambda table: table,
    "categorical": lambda table: table.astype({"town": "category", "age": "Float64"}),
    "text": lambda table: table.astype(str).fillna("?"),
    "polars": pl.from_pandas,
    "arrow": lambda table: pa.Table.from_pandas(table, preserve_index=False),
    "dask": lambda table: dd.from_pandas(table, npartitions=3),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_is_encoded_as_scikit_learn_would(kind):
    train, test = TABLE[:150], TABLE[150:].replace({"town": {"Rye": "Looe"}})
    encoder = distml.TableEncoder().fit(FRAMES[kind](train))
    later = test.drop(columns="note").iloc[:, ::-1]
    for frame in (FRAMES[kind](later), later):
        assert_allclose(encoder.transform(frame), expected(train, test), atol=1e-12)
    assert encoder.get_feature_names_out().tolist() == [
        *("age", "age is missing", "town=Ayr", "town=Ely", "town=Rye", "town is missing"),
        *("member", "joined"),
    ]
    assert "left out, as free text or names of rows: 'note'" in encoder.summary_


def test_files_and_frames_agree_whichever_is_fitted(tmp_path):
    for name, rows in (("train", TABLE[:150]), ("test", TABLE[:149:-1])):
        rows.to_csv(tmp_path / f"{name}.csv", index=False, date_format="%m/%d/%Y")
        distml.import_data(tmp_path / f"{name}.csv", tmp_path / f"{name}.h5", needs_label=False)
    train, test = (distml.read_hdf5(tmp_path / f"{name}.h5").X for name in ("train", "test"))
    distml.save(distml.TableEncoder().fit(train), tmp_path / "model.h5")
    for rows in (test, TABLE[:149:-1]):
        result = distml.load(tmp_path / "model.h5").transform(rows)
        assert_allclose(result, expected(TABLE[:150], TABLE[:149:-1]), atol=1e-12)
    with pytest.raises(
        ValueError, match="'town' of X is not of numbers; start with a TableEncoder"
    ):
        distml.PCA().fit(train)


def test_numbers_with_gaps_keep_their_units():
    X = RANDOM.normal(50, 9, (N, 3)).astype(np.float32)
    X[3, 1] = np.nan
    result = distml.TableEncoder().fit_transform(X)
    assert result.dtype == np.float32
    assert_allclose(result, SimpleImputer(strategy="median").fit_transform(X), rtol=1e-6)


@pytest.mark.parametrize("numbers", [RANDOM.normal(size=N).round(2), RANDOM.integers(5, size=N)])
def test_mistyped_numbers_never_become_categories(numbers):
    cells = numbers.astype(object)
    cells[[7, 50, 90]] = "4o", "l2", "4o"
    with pytest.raises(ValueError, match=r"row 7 \(from 0\), column 6 \('x'\): '4o' is not a"):
        distml.TableEncoder().fit(TABLE.assign(x=cells))


def test_a_scale_with_a_word_in_it_is_categories():
    frame = pd.DataFrame({"doors": ["2", "4", "5more"] * 10, "zip": [10115, 75001] * 15})
    encoder = distml.TableEncoder(categorical=["zip"]).fit(frame)
    later = pd.DataFrame({"doors": [4, 2], "zip": [75001.0, 1.0]})
    for rows in (later, later.to_numpy()):
        assert_array_equal(encoder.transform(rows), [[0, 1, 0, 0, 1], [1, 0, 0, 0, 0]])


def test_a_wild_value_sets_no_scale():
    wild = TABLE.copy()
    wild.loc[0, "age"] = -99999
    clean, found = (distml.TableEncoder().fit_transform(t[["age", "town"]]) for t in (TABLE, wild))
    assert_allclose(found[1:], clean[1:], atol=0.05)


def test_rare_categories_share_a_column():
    frame = pd.DataFrame({"word": [*"aaaabbbccd", "?"]})
    result = distml.TableEncoder(max_categories=2).fit_transform(frame)
    assert result.argmax(axis=1).tolist() == [0, 0, 0, 0, 1, 1, 1, 2, 2, 2, 3]


def test_a_rare_spelling_is_the_usual_category():
    frame = pd.DataFrame({"word": ["Paris"] * 9 + ["PARIS", "AA", "Aa"]})
    result = distml.TableEncoder().fit_transform(frame)
    assert result.argmax(axis=1).tolist() == [2] * 10 + [0, 1]


def test_dates_that_could_mean_two_days_need_their_format():
    frame = pd.DataFrame({"day": ["01/02/2024", "01/03/2024"]})
    with pytest.raises(ValueError, match="day or the month first"):
        distml.TableEncoder().fit(frame)
    encoder = distml.TableEncoder(standardize=False, date_format="%d/%m/%Y").fit(frame)
    assert np.diff(encoder.transform(frame).ravel()).tolist() == [29]


def test_the_bins_of_pandas_cut_are_categories():
    bins = pd.cut(TABLE["age"], [0, 35, 45, 99])
    encoded = distml.TableEncoder().fit_transform(bins.to_frame())
    assert_array_equal(encoded, pd.get_dummies(bins, dummy_na=True))


def test_categories_that_have_no_spelling_are_refused_by_name(tmp_path):
    bins = pa.array([{"left": 0, "right": 2}, {"left": 2, "right": 4}])
    bands = pa.DictionaryArray.from_arrays([0, 1, 0], bins)
    feather.write_feather(pa.table({"x": [0.5, 2.5, 1.1], "band": bands}), tmp_path / "t.arrow")
    with pytest.raises(ValueError, match=r"'band'.*categories must be words or numbers"):
        distml.import_data(tmp_path / "t.arrow", tmp_path / "t.h5", needs_label=False)
