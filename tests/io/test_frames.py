"""Frames in Python are read as their files are."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import distml

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(60, 4)), RANDOM.choice(["ash", "elm"], 60)
TABLE = pd.DataFrame({"label": Y, "vector": list(X[:, :3]), "size": X[:, 3]})


@pytest.mark.parametrize("read", [pd.read_parquet, pl.read_parquet, pq.read_table])
def test_a_column_of_lists_is_several_columns(tmp_path, read):
    TABLE.to_parquet(path := tmp_path / "table.parquet")
    data, features = distml.read_data(path), read(path, columns=["size", "vector"])
    expected = distml.GMMClassifier().fit(X, Y).predict(X)
    from_file = distml.GMMClassifier().fit(data.X, data.y)
    assert_array_equal(from_file.predict(read(path)), expected)
    from_frame = distml.GMMClassifier().fit(features, Y)
    assert from_frame.feature_names_in_.tolist() == ["size", "vector_1", "vector_2", "vector_3"]
    assert_array_equal(from_frame.predict(features), expected)
    assert_array_equal(from_frame.predict(data.X), expected)


def test_lists_that_do_not_suit_are_refused_by_name():
    model = distml.GMMClassifier().fit(TABLE[["vector"]], Y)
    with pytest.raises(ValueError, match="vector_3"):
        model.predict(pd.DataFrame({"vector": list(X[:, :2])}))
    with pytest.raises(ValueError, match=r"row 60.*has 2 values"):
        model.predict(pd.DataFrame({"vector": [*X[:, :3], X[0, :2]]}))
    with pytest.raises(ValueError, match=r"'label'.*TableEncoder"):
        model.fit(TABLE, Y)


@pytest.mark.filterwarnings("ignore:Determining the column names")
@pytest.mark.parametrize("name", ["GMMClassifier", "TableEncoder", "AutoClassifier"])
def test_a_lazy_frame_is_told_to_collect(name):
    with pytest.raises(ValueError, match=r"X\.collect\(\)"):
        getattr(distml, name)().fit(pl.DataFrame(X).lazy(), Y)
