"""Class probabilities from the machines' outputs.

A hinge's outputs are no probabilities, so they are calibrated on held-out rows. Only support
vectors decide a machine, and the model keeps those. So that is done from them and a few other rows,
when probabilities are first asked for, and a fit pays nothing for it.
"""

from typing import NamedTuple

import numpy as np

from distml.core.calibration import fit_sharpness, probabilities
from distml.data.distinct import Distinct
from distml.data.rows import Rows
from distml.kernels.dense import Metric
from distml.learners.svm.outputs import Predictor, by_class, decision_values
from distml.learners.svm.pools import Settings, joined
from distml.learners.svm.training import train
from distml.runtime.jobs import side_by_side

_FOLDS, _ENOUGH_HELD_OUT, _SAMPLED_ROWS = 10, 1000, 256

# Outputs this close to the optimum's move the result far less than the draw of the folds does.
_TOL = 0.01

# Keeps a class possible whose machine is certain that it is not.
_LEAST_SHARE = 1e-4


class Support(NamedTuple):
    """What calibrating needs: the machines' bounds, and a few `others` than the support vectors.

    `places` are those of the support vectors in the model, by their content. `codes` and `weights`
    are for them and then for the others, which stand for all the rest. `folds` are the support
    vectors'.
    """

    bounds: np.ndarray
    others: np.ndarray
    places: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    folds: np.ndarray

    @classmethod
    def of(
        cls, data: Distinct, support: np.ndarray, places: np.ndarray, bounds: np.ndarray
    ) -> "Support":
        """Given the support vectors' indices among the rows. A group lies in one fold."""
        random, n_rows = np.random.default_rng(0), len(data.codes)
        members = np.flatnonzero(np.isin(data.order, support, kind="table"))
        own = data.order[members]
        if data.groups is not None and np.ptp(data.groups[own]):
            members, n_members = data.groups[own], data.groups.max() + 1
        else:  # by all the rows, so that one support vector more or less moves no other
            n_members = n_rows
        folds = (random.permutation(n_members) % _FOLDS).astype(np.int8)[members]
        drawn = data.order[random.choice(n_rows, min(n_rows, _SAMPLED_ROWS), replace=False)]
        others = drawn[~np.isin(drawn, support)]
        stands_for = (n_rows - len(support)) / max(len(others), 1)
        weights = np.append(data.row_weights[own], stands_for * data.row_weights[others])
        codes, places = data.codes[np.append(own, others)], places[support.searchsorted(own)]
        return cls(bounds, data.rows.take(others), places, codes, weights, folds)

    def sharpness(
        self, vectors: np.ndarray, predictor: Predictor, metrics: list[Metric], settings: Settings
    ) -> float:
        """Train without each fold in turn, and calibrate on what the machines then make of it."""
        vectors = vectors[self.places]
        jobs, held_out, codes = [], np.empty(0, np.intp), self.codes[: len(vectors)]
        for fold in range(_FOLDS):
            stays = self.folds != fold
            stays |= ~np.isin(codes, codes[stays])  # every class must train
            if len(held_out) < _ENOUGH_HELD_OUT and not stays.all():
                jobs.append((vectors, stays, metrics, settings))
                held_out = np.append(held_out, np.flatnonzero(~stays))
        # A lone fold is a long one, which can use all the workers itself.
        scores = [self._outputs(*jobs[0])] if len(jobs) == 1 else side_by_side(self._outputs, jobs)
        if not scores:  # each class is one row, or one group
            scores, held_out = [_class_outputs(vectors, predictor)], np.arange(len(vectors))
        weights = self.weights[held_out] * len(vectors) / len(held_out)
        if len(self.others):  # leaving out one of these would change no machine
            scores.append(_class_outputs(self.others, predictor))
        codes = np.append(codes[held_out], self.codes[len(vectors) :])
        weights = np.append(weights, self.weights[len(vectors) :])
        return fit_sharpness(np.vstack(scores), codes, weights)

    def _outputs(
        self, vectors: np.ndarray, stays: np.ndarray, metrics: list[Metric], settings: Settings
    ) -> np.ndarray:
        kept = np.flatnonzero(stays)
        rows, settings = Rows.from_array(vectors[kept]), settings._replace(tol=_TOL)
        machines = train(rows, self.codes[kept], self.weights[kept], self.bounds, metrics, settings)
        support, _, coefficients, intercepts = joined(machines)
        predictor = Predictor.of(rows.take(support), coefficients, intercepts, metrics)
        return _class_outputs(vectors[~stays], predictor)


def calibrated(block: np.ndarray, predictor: Predictor, sharpness: float) -> np.ndarray:
    """Return the probabilities of exact machines."""
    return probabilities(_class_outputs(block, predictor), sharpness)


def from_squared_hinge(block: np.ndarray, predictor: Predictor) -> np.ndarray:
    """A squared hinge is least where the output is `2 p - 1`, so it estimates p by itself."""
    excess = (1 + _class_outputs(block, predictor)) / 2
    # This is `max(excess, 0)` with the corner rounded, which keeps the order of the classes.
    shares = np.hypot(_LEAST_SHARE, excess) + excess
    return shares / shares.sum(axis=1, keepdims=True)


def _class_outputs(block: np.ndarray, predictor: Predictor) -> np.ndarray:
    return by_class(np.atleast_2d(decision_values(block, predictor).T)).T
