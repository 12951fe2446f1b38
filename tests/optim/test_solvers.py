import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

from distml.core.holdout import hold_out
from distml.optim.lbfgs import lbfgs
from distml.optim.subgradient import projected_subgradient


def rosenbrock(point):
    return rosen(point), rosen_der(point)


def test_lbfgs_finds_the_known_minimum():
    descent = lbfgs(rosenbrock, np.full(6, -0.5), max_steps=500, tol=1e-12)
    assert_allclose(descent.parameters, 1, atol=1e-5)
    assert descent.converged


def test_lbfgs_goes_on_from_its_memory_as_if_unbroken():
    whole = lbfgs(rosenbrock, np.zeros(4), max_steps=12, tol=0)
    first = lbfgs(rosenbrock, np.zeros(4), max_steps=5, tol=0)
    rest = lbfgs(rosenbrock, first.parameters, max_steps=7, tol=0, memory=first.memory)
    assert (rest.loss, rest.converged) == (whole.loss, False)


def test_subgradient_steps_end_on_the_cone():
    wanted = np.diag([2.0, -1.0, 0.5])

    def distance(matrix):
        return np.sum((matrix - wanted) ** 2), 2 * (matrix - wanted)

    walk = projected_subgradient(distance, np.eye(3), n_steps=300)
    assert_allclose(walk.best, np.diag([2.0, 0.0, 0.5]), atol=1e-4)


@given(st.integers(0, 999), st.integers(8, 40))
def test_held_out_rows_share_no_group_and_leave_every_class(seed, n_groups):
    random = np.random.RandomState(seed)
    codes, groups = np.r_[random.randint(0, 3, 299), 3], random.randint(0, n_groups, 300)
    kept, held = hold_out(codes, groups, 0.2, random, max_rows=50)
    assert 0 < len(held) <= 50
    assert not set(groups[kept]) & set(groups[held])
    assert set(codes[kept]) == {0, 1, 2, 3}


def test_one_group_cannot_be_split():
    with pytest.raises(ValueError, match="6 rows in 1 groups"):
        hold_out(np.arange(6) % 2, np.zeros(6), 0.2, np.random.RandomState(0))
