"""Model files of format 1, written by an earlier commit, keep loading and answering the same."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import distml
from distml.core.stored import declarations

FOLDER = Path(__file__).parent / "format1"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize("name", ANSWERS["models"])
def test_an_old_model_answers_as_it_did(name, is_saved_again):
    model = distml.load(FOLDER / f"{name}.h5")
    if is_saved_again:
        distml.save(model, "again.h5")
        model = distml.load("again.h5")
    assert repr(model)  # which reads every option, also those that were added since
    for method, expected in ANSWERS["models"][name].items():
        found = getattr(model, method)(np.array(ANSWERS["queries"]))
        if method == "predict":
            assert_array_equal(found, expected)
        else:
            assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", sorted(ANSWERS["models"].keys() - {"Pipeline"}))
def test_an_old_model_can_be_fitted_again_and_lacks_no_attribute(name):
    old, codes = distml.load(FOLDER / f"{name}.h5"), np.arange(36) // 4 % 3
    X = np.random.default_rng(0).normal(size=(36, 4)) + 3 * np.eye(4)[codes]
    new = clone(old).fit(X, codes)
    unsaved = {own for part in declarations(type(new)) for own in part.unsaved}
    assert vars(new).keys() - unsaved <= vars(old).keys()
    distml.save(new, "new.h5")
    assert vars(distml.load("new.h5")).keys() - unsaved == vars(new).keys() - unsaved
