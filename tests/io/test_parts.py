"""Folders of parts are read as Dask reads them: here, by workers in place, and at a URL."""

import os
from pathlib import Path

import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import distml
from distml.data.importers import parquet

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "a": RANDOM.normal(size=240),
        "b": np.where(RANDOM.random(240) < 0.2, np.nan, RANDOM.normal(size=240)),
        "hue": np.repeat(["red", "blue", "green"], 80),
        "label": RANDOM.choice(["ash", "007", "a/b c"], 240),
    }
)


@pytest.fixture(params=["copied", "in place", "large groups"])
def either_way(request, monkeypatch):
    if request.param == "large groups":
        monkeypatch.setattr(parquet, "_GROUP_VALUES", 1)
    if request.param != "copied":
        monkeypatch.setattr(parquet, "_SMALL_BYTES", 0)
        monkeypatch.setattr(parquet, "read_parquet", None)


def assert_is(data, table):
    X = np.asarray(data.X)
    assert_array_equal(X[:, :2], table[["a", "b"]])
    assert np.take(data.schema.codings[2].categories, X[:, 2].astype(int)).tolist() == [*table.hue]
    assert data.y.tolist() == table.label.tolist()


def test_parts_keep_their_order_and_may_be_empty(either_way):
    frame = dd.from_pandas(TABLE, npartitions=12)
    frame.map_partitions(lambda part: part.loc[20:]).to_parquet(
        "parts", row_group_size=7, write_metadata_file=True
    )
    Path("parts/_SUCCESS").touch()
    from_a_shell = sorted(map(str, Path("parts").glob("part.*")))
    for source in ("parts", "parts/*.parquet", "parts/*", from_a_shell):
        assert_is(data := distml.read_data(source), TABLE[20:])
        assert data.ids.tolist() == [*range(20, 240)]


def test_labels_come_from_the_names_of_folders(either_way):
    TABLE.to_parquet("parts", partition_cols=["label"], index=False)
    for source in ("parts", "parts/*/*.parquet"):
        assert_is(distml.read_data(source), TABLE.sort_values("label", kind="stable"))


def test_a_folder_of_text_parts():
    frame = dd.from_pandas(TABLE, npartitions=12)
    frame.map_partitions(lambda part: part.loc[20:]).to_csv("parts", index=False)
    assert_is(distml.read_data("parts"), TABLE[20:])


def test_a_part_that_lacks_a_column_is_no_part_with_gaps():
    Path("parts").mkdir()
    TABLE.to_parquet("parts/0.parquet")
    TABLE.drop(columns="b").to_parquet("parts/1.parquet")
    with pytest.raises(ValueError, match=r"1\.parquet: it lacks the column 'b'"):
        distml.read_data("parts")


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Hudi", ".hoodie/a"),
        ("Iceberg", "metadata/v1.metadata.json"),
    ],
)
def test_a_folder_that_keeps_old_versions_is_refused(kind, log):
    Path("table", log).parent.mkdir(parents=True)
    Path("table", log).touch()
    TABLE.to_parquet("table/0.parquet")
    with pytest.raises(ValueError, match=f"{kind} table, which keeps deleted rows"):
        distml.read_data("table")


def test_the_splits_of_a_data_set_are_not_merged():
    Path("data").mkdir()
    for name in ("train-0.parquet", "test-0.parquet", "README.md"):
        TABLE.to_parquet(f"data/{name}")
    with pytest.raises(ValueError, match="the splits 'test', 'train'"):
        distml.read_data("data")


def test_workers_read_a_folder_and_notice_a_change(client, monkeypatch):
    monkeypatch.setattr(parquet, "_SMALL_BYTES", 0)
    dd.from_pandas(TABLE, npartitions=3).to_parquet("parts", row_group_size=50)
    data = distml.read_data("parts")
    encoded = distml.TableEncoder().fit_transform(data.X)
    assert_array_equal(encoded, distml.TableEncoder().fit_transform(TABLE.drop(columns="label")))
    TABLE[:80].to_parquet("parts/part.1.parquet")
    with pytest.raises(OSError, match=r"part\.1\.parquet has changed"):
        distml.TableEncoder().fit(data.X)


def test_a_folder_at_a_url(s3_url, either_way):
    TABLE.to_parquet("parts", partition_cols=["label"], index=False)
    system, url = fsspec.filesystem("s3"), f"{s3_url}/{Path.cwd().name}"
    system.put("parts", url, recursive=True)
    for source in (url, f"{url}/*/*.parquet"):
        assert_is(distml.read_data(source), TABLE.sort_values("label", kind="stable"))
    with pytest.raises(FileNotFoundError, match="no such file: s3://"):
        distml.read_data(f"{url}/absent")


def test_workers_read_at_a_url_themselves(s3_url, client, monkeypatch):
    def configure(options):
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        fsspec.config.conf["s3"] = options

    client.run(configure, fsspec.config.conf["s3"])
    dd.from_pandas(TABLE, npartitions=2).to_parquet("parts")
    fsspec.filesystem("s3").put("parts", f"{s3_url}/for-workers", recursive=True)
    monkeypatch.setattr(parquet, "_SMALL_BYTES", 0)
    data = distml.read_data(f"{s3_url}/for-workers")
    monkeypatch.setattr(parquet, "_opened", None)  # but only in this process
    assert_is(data, TABLE)
