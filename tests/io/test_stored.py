"""Each estimator declares all that it learns, and old states reach today's classes."""

import ast
import inspect

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import distml
from distml.catalog import ESTIMATORS, resolve
from distml.core.stored import Stored, declarations, restored, restored_from_format_1, stored_state


def assigned_attributes(kind):
    """Read the source, so as to see what any option's branch sets."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("distml.")]
    return {
        node.attr
        for base in ours
        for node in ast.walk(ast.parse(inspect.getsource(base)))
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and ast.unparse(node.value) == "self"
    }


@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_attribute_that_an_estimator_sets_is_declared(name):
    kind = resolve(name)
    options, parts = set(inspect.signature(kind).parameters), declarations(kind)
    declared = {own for part in parts for own in (*part.attributes.values(), *part.unsaved)}
    assert parts
    assert assigned_attributes(kind) - {"n_features_in_", "feature_names_in_"} <= declared | options
    stored_names = {name for part in parts for name in part.attributes}
    assert not [name for name in stored_names if name in options or name.startswith("_")]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_that_is_not_fitted_keeps_its_options(name):
    distml.save(estimator := resolve(name)(), "model.h5")
    assert vars(distml.load("model.h5")) == vars(estimator)


def test_column_names_and_the_choice_of_output_are_kept():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=list("abc"))
    model = distml.PCA(2).set_output(transform="pandas").fit(frame)
    distml.save(model, "model.h5")
    pd.testing.assert_frame_equal(distml.load("model.h5").transform(frame), model.transform(frame))


def radius_from_width(state):
    if "width_" in state:
        state["radius_"] = state.pop("width_") / 2


class Later(BaseEstimator):
    """Since its files were written, it has gained, renamed and reshaped attributes."""

    __module__ = "distml.later"
    _stored = Stored(
        "radius_",
        "skipped_",
        private={"forms": "_renamed"},
        earlier={"robust": False, "skipped_": []},
        upgrade=radius_from_width,
    )

    def __init__(self, k=3, robust=True):
        self.k, self.robust = k, robust


def test_an_old_state_gets_the_values_that_mean_what_it_meant():
    old = {"k": 5, "n_features_in_": 2, "width_": 8, "_forms": "F", "_cache": 0, "author": "me"}
    model = restored_from_format_1(Later, old)
    same = {"k": 5, "robust": False, "n_features_in_": 2, "radius_": 4, "skipped_": []}
    assert vars(model) == same | {"_renamed": "F", "author": "me"}
    assert stored_state(model) == same | {"forms": "F"}
    assert vars(restored(Later, {"k": 5})) == {"k": 5, "robust": False}
    assert restored(Later, stored_state(Later())).robust


@pytest.mark.parametrize(
    ("state", "message"), [({}, "value of 'k'"), ({"k": 1, "new": 2}, "'new'.*upgrade distml")]
)
def test_an_option_is_neither_guessed_nor_ignored(state, message):
    with pytest.raises(ValueError, match=message):
        restored(Later, state)
