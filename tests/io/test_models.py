"""A model file gives back what was saved, and a stranger's can do no harm."""

import json
from pathlib import Path

import dask
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import distml
from distml.app.model_files import load_notes

X = np.random.default_rng(0).normal(size=(30, 4))
Y = np.arange(30) % 3


@pytest.fixture
def model():
    model = make_pipeline(distml.PCA(3), distml.KNeighborsClassifier()).fit(X, Y)
    distml.save(model, "model.h5")
    return model


def replace_tree(tree):
    with h5py.File("model.h5", "r+") as file:
        del file["tree"]
        file["tree"] = np.frombuffer(tree.encode(), np.uint8)


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary()
ARRAYS = st.lists(st.floats(width=32)).map(np.float32) | st.lists(st.text()).map(np.array)
VALUES = st.recursive(
    LEAVES | ARRAYS | st.integers(0, 9).map(np.uint8),
    lambda inner: (
        st.lists(inner) | st.tuples(inner) | st.dictionaries(st.integers() | st.text(), inner)
    ),
    max_leaves=8,
)


@given(VALUES)
def test_any_plain_value_comes_back(value):
    distml.save(distml.PCA(), "model.h5", notes={"value": value})
    loaded = load_notes("model.h5")["value"]
    assert type(loaded) is type(value)
    assert_equal(loaded, value)


def test_a_model_needs_no_other_file_even_when_its_rows_stay_on_disk():
    distml.write_hdf5("data.h5", distml.Dataset(X, Y))
    with dask.config.set({"distml.memory-budget": "100B"}):
        distml.save(
            distml.KNeighborsClassifier(1).fit(distml.read_hdf5("data.h5").X, Y), "model.h5"
        )
        Path("data.h5").unlink()
        assert_array_equal(distml.load("model.h5").predict(X), Y)


def test_a_foreign_estimator_is_refused_and_the_old_file_kept(model):
    with pytest.raises(ValueError, match=r"cannot save a .*Ridge"):
        distml.save(make_pipeline(distml.PCA(), Ridge()), "model.h5")
    assert_array_equal(distml.load("model.h5").predict(X), model.predict(X))


def test_other_files_and_newer_formats_are_told_apart(model):
    distml.write_hdf5("data.h5", distml.Dataset(X))
    Path("data.csv").write_text("1,2")
    for name in ("data.h5", "data.csv"):
        with pytest.raises(ValueError, match="is not a distml model file"):
            distml.load(name)
    with h5py.File("model.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(ValueError, match=r"format version 99.*upgrade distml"):
        distml.load("model.h5")


def test_a_changed_byte_is_an_error_or_changes_nothing(model):
    content, n_errors = Path("model.h5").read_bytes(), 0
    in_use = np.flatnonzero(np.frombuffer(content, np.uint8))
    for place in np.random.default_rng(0).choice(in_use, 120):
        Path("bad.h5").write_bytes(
            content[:place] + bytes([content[place] ^ 64]) + content[place + 1 :]
        )
        try:
            loaded = distml.load("bad.h5")
        except (ValueError, OSError) as error:
            assert "bad.h5" in str(error)
            n_errors += 1
        else:
            assert_array_equal(loaded[0].components_, model[0].components_)
            assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert n_errors > 60


@pytest.mark.parametrize("budget", ["100B", "1GB"])
def test_changed_rows_are_an_error_wherever_they_would_stay(model, budget):
    with h5py.File("model.h5", "r+") as file:
        [rows] = (array for array in file["arrays"].values() if array.shape == (30, 3))
        rows[29, 2] += 1
    with (
        dask.config.set({"distml.memory-budget": budget}),
        pytest.raises(ValueError, match="checksum"),
    ):
        distml.load("model.h5")


def virtual(group):
    layout = h5py.VirtualLayout((2,), "f8")
    layout[:] = h5py.VirtualSource("other.h5", "X", (2,))
    group.create_virtual_dataset("0", layout)


@pytest.mark.parametrize(
    ("plant", "message"),
    [
        (lambda group: group.update({"0": h5py.ExternalLink("other.h5", "X")}), "link"),
        (
            lambda group: group.create_dataset("0", (2,), "u1", external=[("other", 0, 2)]),
            "another file",
        ),
        (virtual, "another file"),
        (lambda group: group.create_dataset("0", data=X, compression="gzip"), "filter"),
        (lambda group: group.create_dataset("0", (10**6, 10**6), "f8", chunks=True), "declares"),
    ],
)
def test_a_file_that_reaches_outside_itself_is_refused(model, plant, message):
    with h5py.File("model.h5", "r+") as file:
        del file["arrays/0"]
        plant(file["arrays"])
    with pytest.raises(ValueError, match=f"damaged: .*{message}"):
        distml.load("model.h5")


@pytest.mark.parametrize(
    "tree",
    [
        json.dumps({"estimator": "os.system", "state": {"dict": []}}),
        json.dumps({"estimator": "open_cluster", "state": {"dict": []}}),
        json.dumps({"items": ["a"] * 9, "dtype": "U200000000", "shape": [9]}),
        json.dumps({"estimator": "PCA", "state": {"dict": [["a", [{"array": "0"}] * 2]]}}),
        "[" * 100_000,
        "7",
    ],
    ids=["function", "public name", "long text", "repeated array", "deep", "no estimator"],
)
def test_a_tree_cannot_name_code_or_outgrow_its_file(model, tree):
    replace_tree(tree)
    with pytest.raises(ValueError, match="is damaged"):
        distml.load("model.h5")


def test_a_pipeline_cannot_point_at_a_cache_of_pickles(model):
    state = {"dict": [["steps", []], ["memory", "cache"]]}
    replace_tree(json.dumps({"estimator": "Pipeline", "state": state}))
    assert distml.load("model.h5").memory is None
    replace_tree(json.dumps({"estimator": "Pipeline", "stored": state}))
    with pytest.raises(ValueError, match="has no 'memory'"):
        distml.load("model.h5")
