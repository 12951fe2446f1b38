"""What estimators take besides plain arrays: masked arrays and data frames."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import distml

Y = np.arange(60) % 3
X = np.random.default_rng(0).integers(9, size=(60, 4)) + np.outer(Y, [20, 0, 0, 5])
TABLE = pd.DataFrame(X, columns=list("abcd"))

HOLDERS = {
    "array": lambda values: values,
    "list": list,
    "dask": lambda values: da.from_array(values, chunks=7),
    "mixed dask": lambda values: da.concatenate([da.from_array(values.data[:9]), values[9:]]),
}
FRAMES = {
    "dask": lambda table: dd.from_pandas(table, npartitions=3),
    "arrow": pa.table,
}


def masked(values, *place):
    array = np.ma.array(values)
    array[place] = np.ma.masked
    return array


@pytest.mark.parametrize("dtype", ["f4", "i8"])
@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_a_masked_feature_gets_what_a_nan_gets(holder, dtype):
    rows = holder(masked(X.astype(dtype), 41, 2))
    with pytest.raises(ValueError, match="NaN at row 41, column 2"):
        distml.StandardScaler().fit(rows)
    with pytest.raises(ValueError, match="NaN at row 41, column 2"):
        np.asarray(distml.StandardScaler().fit(X).transform(rows))
    distml.write_hdf5("data.h5", distml.Dataset(rows))
    assert np.argwhere(np.isnan(np.asarray(distml.read_hdf5("data.h5").X))).tolist() == [[41, 2]]


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_a_masked_label_or_group_is_missing(holder):
    vector = holder(masked(Y, 41))
    with pytest.raises(ValueError, match=r"y has a missing.* row 41"):
        distml.KNeighborsClassifier().fit(X, vector)
    with pytest.raises(ValueError, match=r"groups has a missing.* row 41"):
        distml.LargeMarginGMM().fit(X, Y, groups=vector)
    with pytest.raises(ValueError, match=r"y has a missing.* row 41"):
        distml.write_hdf5("data.h5", distml.Dataset(X, vector))


def test_a_mask_that_hides_nothing_changes_nothing():
    model = distml.KNeighborsClassifier(1).fit(np.ma.array(X, mask=False), np.ma.array(Y))
    assert_array_equal(model.predict(np.ma.array(X)), Y)


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_the_columns_of_a_frame_are_matched_by_name(frame):
    for training in (TABLE, frame(TABLE)):
        model = distml.StandardScaler().fit(training)
        assert_array_equal(model.transform(frame(TABLE[[*"dbca"]])), model.transform(TABLE))
        with pytest.raises(ValueError, match="lacks the column 'a'"):
            model.transform(frame(TABLE.rename(columns={"a": "e"})))
        with pytest.raises(ValueError, match="same order"):
            model.transform(TABLE[[*"dbca"]])


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_null_in_a_frame_is_a_nan(frame):
    table = TABLE.astype("Int64")
    table.loc[41, "c"] = pd.NA
    with pytest.raises(ValueError, match="NaN at row 41, column 2"):
        distml.StandardScaler().fit(frame(table))


@pytest.mark.parametrize("index", [np.s_[:30], np.s_[Y > 0], np.s_[[7, 2], ...], np.s_[::-1, :]])
def test_a_choice_of_a_files_rows_keeps_its_names_and_categories(index):
    TABLE[[*"dbca"]].assign(label=Y).to_csv("turned.csv", index=False)
    TABLE.assign(e=np.array([*"uvw"])[Y], label=Y).to_csv("words.csv", index=False)
    model, turned = distml.StandardScaler().fit(TABLE), distml.read_data("turned.csv").X
    assert_array_equal(model.transform(turned[index][:2]), model.transform(TABLE)[index][:2])
    assert not hasattr(distml.StandardScaler().fit(turned[:, ::-1]), "feature_names_in_")
    with pytest.raises(ValueError, match="TableEncoder"):
        distml.StandardScaler().fit(distml.read_data("words.csv").X[index])
