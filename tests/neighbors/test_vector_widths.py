"""What one CPU lays out, another reads. Any width of vector runs on any host."""

import pickle
import subprocess
import sys

import numpy as np
import oracles
from numpy.testing import assert_allclose, assert_array_equal

from distml.kernels.simd import WIDE_VECTORS
from distml.learners.gaussian.scores.all_pairs import Scorer
from distml.search.screen.panels import make_searchable
from distml.search.screen.tuning import Effort, fit_screen
from distml.search.searcher import Searcher

OTHER_CPU = f"""
import pickle, sys
from distml.kernels import simd
simd.WIDE_VECTORS = {not WIDE_VECTORS}
from distml.search.screen.panels import make_searchable

searcher, scorer, X, block = pickle.load(sys.stdin.buffer)
pairs = [*searcher.within(X, 9 + 0 * X[:, 0])]
pickle.dump((searcher.nearest(X, 5), pairs, scorer(X), make_searchable(*block)), sys.stdout.buffer)
"""


def test_the_other_vector_width_reads_this_ones_layouts_and_writes_the_same():
    random = np.random.default_rng(0)
    X = random.normal(size=(700, 50)) * 3 * 0.8 ** np.arange(50)
    matrices = random.normal(size=(2, 2, 50, 50))
    matrices += matrices.mT
    screen = fit_screen(X, Effort(n_axes=50, n_cells=4), 0.01)
    assert screen.early_stages and len(screen.centres) == 4
    block = X, np.zeros(700, np.int32), np.arange(700), 0, screen
    panels = make_searchable(*block)
    searcher = Searcher([(X, panels)], np.array([0, 700]), screen)

    sent = pickle.dumps((searcher, Scorer(matrices), X, block))
    command = [sys.executable, "-c", OTHER_CPU]
    nearest, pairs, scores, theirs = pickle.loads(subprocess.check_output(command, input=sent))

    assert_array_equal(nearest["row"], oracles.neighbors(X, X, 5))
    assert_array_equal(nearest, searcher.nearest(X, 5))
    found = sorted(pair for batch in pairs for pair in zip(batch.queries, batch.rows, strict=True))
    assert_array_equal(found, np.argwhere(oracles.squared_distances(X, X) <= 9))
    assert_allclose(scores, np.einsum("na,ckab,nb->nck", X, matrices, X), atol=1e-9)
    assert_array_equal(theirs.lines, panels.lines)
