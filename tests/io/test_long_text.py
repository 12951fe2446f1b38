"""One long label, group or id costs the other rows nothing."""

import tracemalloc
from contextlib import contextmanager

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import distml
from distml.app.cli.main import main
from distml.core import vectors
from distml.core.labels import encode_groups, encode_labels

N_ROWS, LONG = 30_000, "é" * 4000  # padded, they would take 480 MB
WORDS = [["ant", "bee"][row % 2] for row in range(N_ROWS - 9)] + [LONG] * 9
X = np.random.default_rng(0).normal(size=(N_ROWS, 2)) + 20 * np.array([*map(len, WORDS)])[:, None]
X[1::2, 0] += 20


@contextmanager
def within(n_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < n_bytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "form",
    [
        list,
        pd.Series,
        pd.Categorical,
        lambda words: np.array(words, "T"),
        lambda words: [word.encode() for word in words],
    ],
)
def test_from_python_to_a_file_and_back(form):
    y = form(WORDS)
    with within(25e6):
        classes, codes = encode_labels(y, N_ROWS)
        assert_array_equal(encode_groups(y, N_ROWS), codes)
        distml.write_hdf5("data.h5", distml.Dataset(X, y, groups=y, ids=y))
        data = distml.read_hdf5(["data.h5"] * 2)
    assert classes[codes].tolist() == list(y)
    assert data.y.tolist() == data.groups.tolist() == data.ids.tolist() == list(y) * 2


def test_a_file_that_pads_its_labels_is_read_without_the_padding():
    words = [*WORDS[:-9], *["é" * 500] * 9]
    with h5py.File("data.h5", "w") as file:
        file["X"] = X
        file["y"] = np.array([word.encode() for word in words], h5py.string_dtype("utf-8", 1000))
    with within(15e6):
        assert distml.read_hdf5("data.h5").y.tolist() == words


def test_commands_and_predictions():
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "name": WORDS, "label": WORDS})
    table.to_csv("data.csv", index=False)
    few = np.r_[:20, -9:0]
    model = distml.KNeighborsClassifier().fit(X[few], np.array([WORDS[row] for row in few]))
    distml.save(model, "model.h5")
    model.predict(X[:99])
    with within(60e6):
        assert model.predict(X).tolist() == WORDS
        assert distml.evaluate(model, distml.Dataset(X, WORDS)).error == 0
        for output in ("out.h5", "out.csv"):
            flags = ["--id", "name", "--label", "label", "-o", output]
            assert main(["predict", "model.h5", "data.csv", *flags]) == 0
    assert pd.read_csv("out.csv")["predicted"].tolist() == WORDS
    with h5py.File("out.h5") as file:
        assert file["predicted"].asstr()[()].tolist() == file["ids"].asstr()[()].tolist() == WORDS


@pytest.mark.parametrize("dtype", [np.int64, np.float64, "U3", object])
def test_finding_the_codes_takes_little_more_than_the_codes(dtype):
    y = (np.arange(500_000) % 40).astype(dtype)
    with within(4 * len(y) + 2e6):
        encode_labels(y, len(y))


TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=90)


@given(st.lists(st.lists(TEXTS, min_size=1), min_size=1), st.sampled_from([0, 200, 10**6]))
def test_any_text_survives_in_either_form(blocks, harmless_bytes):
    words = [word for block in blocks for word in block]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vectors, "_HARMLESS_BYTES", harmless_bytes)
        patch.setattr(vectors, "_SLICE_BYTES", 24)
        joined = vectors.concatenated(map(vectors.compact, blocks))
        distinct, codes = vectors.factorized(joined)
        distml.write_hdf5("data.h5", distml.Dataset(np.zeros((len(words), 1)), ids=joined))
        assert distml.read_hdf5("data.h5").ids.tolist() == words
    assert distinct.tolist() == sorted(set(words))
    assert distinct[codes].tolist() == words


@pytest.mark.parametrize("gap", [None, float("nan"), ""])
def test_a_gap_in_a_list_of_text_is_no_class(gap):
    with pytest.raises(ValueError, match=r"missing label .* at row 2"):
        encode_labels(["a", "b", gap, "a"], 4)
    with pytest.raises(ValueError, match=r"missing label .* at row 0"):
        encode_labels([gap, "a", "b", "a"], 4)


def test_the_hmm_scores_byte_labels():
    y = np.array(WORDS[:40], bytes)
    model = distml.LargeMarginHMM(max_iter=0).fit(X[:40], y)
    assert model.score(X[:40], y, [20, 20]) == model.score(X[:40], WORDS[:40]) == 1
