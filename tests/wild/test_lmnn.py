import numpy as np
import oracles
import pytest
from sklearn.pipeline import make_pipeline

import distml


@pytest.fixture(scope="module")
def table():
    """Two quiet columns part four classes: training and test rows."""
    random = np.random.default_rng(0)
    y, X = random.integers(4, size=1600), random.normal(size=(1600, 8))
    X[:, :2] = (X[:, :2] + 5 * np.c_[y % 2, y // 2]) / 8
    return X[:600], y[:600], X[600:], y[600:]


@pytest.mark.parametrize(("where", "value"), [((5, 3), 1e9), (5, -9999)])
@pytest.mark.parametrize(
    "steps",
    [
        [distml.LMNNClassifier(3)],
        [distml.LMNNClassifier(rule="energy", n_impostors=None)],
        [distml.MultiMetricLMNN()],
        [distml.KernelLMNN(n_landmarks=60), distml.KNeighborsClassifier()],
    ],
    ids=["vote", "energy", "classes", "kernel"],
)
def test_a_wild_row_is_named_and_changes_nothing(table, steps, where, value):
    X, y, *test = table
    wild, model = X.copy(), make_pipeline(*steps)
    wild[where] = value
    clean = model.fit(np.delete(X, 5, 0), np.delete(y, 5)).score(*test)
    with pytest.warns(UserWarning, match="sets aside row 5"):
        assert model.fit(wild, y).score(*test) == pytest.approx(clean, abs=0.005)
    assert model[0].set_aside_.tolist() == [5]


@pytest.mark.filterwarnings("ignore:LMNNClassifier sets aside")
def test_a_telling_column_that_a_scaler_has_squeezed_still_counts(table):
    X, y, *test = table
    wild, model = X.copy(), make_pipeline(distml.StandardScaler(), distml.LMNNClassifier())
    wild[5, 0] = 1e9
    assert model.fit(wild, y).score(*test) == pytest.approx(model.fit(X, y).score(*test), abs=0.01)


@pytest.mark.parametrize("value", [99999, 1e9])
def test_eq_4_keeps_a_wild_row_and_reaches_the_optimum(table, value, caplog):
    X, y = table[0].copy(), table[1]
    X[5, 3] = value
    targets = oracles.targets(X, y, 3)
    model = distml.LMNN(alpha=0).fit(X, y)
    assert "row 5" in caplog.text
    assert not len(model.set_aside_)
    exact = oracles.lmnn_objective(model.components_, X, y, targets)
    assert model.objective_ == pytest.approx(exact, rel=1e-6)
    # Ignoring the column is feasible, and nearly all that the wild value leaves.
    blind = distml.LMNN(alpha=0).fit(np.delete(X, 3, 1), y, targets=targets).objective_
    assert 0.9 * blind < exact <= 1.001 * blind
