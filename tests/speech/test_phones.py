import subprocess
import sys

import numpy as np
import pytest

from distml.app.speech.phones import PHONES_39, PHONES_48, PHONES_61, TO_48, fold_to_39, is_timit


def test_the_sets_have_their_published_sizes():
    assert (len(PHONES_61), len(PHONES_48), len(PHONES_39)) == (61, 48, 39)


def test_only_the_glottal_stop_has_no_class():
    assert [phone for phone, merged in TO_48.items() if merged is None] == ["q"]


@pytest.mark.parametrize("dtype", [str, bytes, object])
def test_folding_keeps_order_and_shape(dtype):
    labels = np.array([["zh", "ao", "ax", "el", "iy"], ["en", "ix", "cl", "vcl", "epi"]], dtype)
    expected = [["sh", "aa", "ah", "l", "iy"], ["n", "ih", "sil", "sil", "sil"]]
    assert fold_to_39(labels).tolist() == expected


def test_folding_names_an_unknown_phone():
    with pytest.raises(ValueError, match="'h#' is not one of"):
        fold_to_39(["aa", "h#"])


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (sorted(PHONES_48), True),
        (PHONES_48 - {"zh", "oy"}, True),
        ([b"sil", b"vcl", b"aa"], True),
        (sorted(PHONES_39), False),
        (sorted(PHONES_61), False),
        (["b", "d", "g"], False),
        (["el", "en"], False),
        (["cl", "na"], False),
        ([0, 1, 2], False),
        ([], False),
    ],
)
def test_recognising_timit_labels(labels, expected):
    assert is_timit(list(labels)) is expected


def test_scoring_needs_neither_the_speech_extra_nor_dask():
    code = "import sys, distml.app.speech.phones; print({'soundfile', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
