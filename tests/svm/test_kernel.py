"""The Gaussian kernel's tiles against SciPy and NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from distml.kernels.dense import KernelMap, Terms, decay, gaussian_kernel, kernel_sums
from distml.learners.svm.gram import Gram


@given(
    seed=st.integers(0, 10_000),
    shape=st.sampled_from([(), (4,), (2, 4)]),
    n_queries=st.sampled_from([1, 400]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_kernels_match_scipy_for_each_kind_of_metric(seed, shape, n_queries, dtype):
    random = np.random.default_rng(seed)
    queries, rows = np.split(1e4 + random.normal(size=(n_queries + 450, 4)), [n_queries])
    metric = random.uniform(0.1, 1, shape)
    A = metric if len(shape) == 2 else metric * np.eye(4)
    across, among = (np.exp(-cdist(X @ A.T, rows @ A.T, "sqeuclidean")) for X in (queries, rows))
    assert_allclose(gaussian_kernel(queries, rows, metric), across, atol=1e-10)

    kernel_map, atol = KernelMap(rows.mean(axis=0), metric), 1e-4 if dtype is np.float32 else 1e-9
    points, weights = kernel_map.place(rows, dtype), random.normal(size=(3, 450)).round()
    assert_allclose(Gram(points, 0).among(np.arange(450)), among, atol=atol)
    sums = kernel_sums(points, kernel_map.place(queries, dtype), Terms.of(weights))
    assert_allclose(sums, weights @ across.T, atol=atol)


@pytest.mark.parametrize(("dtype", "lowest"), [(np.float32, -32), (np.float64, -72)])
def test_decay_is_the_exponential_between_its_limits(dtype, lowest):
    exponents = np.r_[np.linspace(-80, 1, 2000), -np.inf].astype(dtype)
    expected = np.exp(exponents.astype(float).clip(lowest, 0))
    assert_allclose([decay(x) for x in exponents], expected, rtol=20 * np.finfo(dtype).eps)
