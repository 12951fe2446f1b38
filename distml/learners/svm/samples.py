"""The samples of training rows on which a GASVM's options are compared."""

from typing import NamedTuple

import numpy as np

from distml.core.holdout import hold_out
from distml.core.sampling import stratified_sample, turns
from distml.data.distinct import Distinct
from distml.learners.svm.metrics import groups_of

_MOST_CLASSES, _FOLDS, _HELD_OUT_SHARE = 50, 4, 0.2

# The fold of a row that is never held out.
_TRAINS = -1


class Sample(NamedTuple):
    """Rows, and for each its class, weight, group and fold. `bounds` are the machines' at C = 1."""

    rows: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    folds: np.ndarray
    bounds: np.ndarray

    def held_out(self) -> list[np.ndarray]:
        """Return a mask for each fold that has rows."""
        return [self.folds == fold for fold in np.unique(self.folds[self.folds != _TRAINS])]


class Sampler:
    """Draws from the largest classes, which bounds the cost of a trial.

    Indices of rows are kept in the order of their content, on which alone a draw then depends.
    """

    def __init__(self, data: Distinct, bounds: np.ndarray, seed: int) -> None:
        self._data, self._codes, self._groups, self._bounds = data, data.codes, data.groups, bounds
        self._random, counts = np.random.RandomState(seed), np.bincount(data.codes)
        self._classes = np.sort(np.argsort(-counts, kind="stable")[:_MOST_CLASSES])
        self.n_rows = int(counts[self._classes].sum())

    def folded(self, size: int) -> Sample:
        """Return about `size` rows for cross-validation. Every class trains in every fold."""
        picked = self.draw(self._data.order, size)
        codes = np.searchsorted(self._classes, self._codes[picked])
        if self._groups is not None:
            members = np.unique(self._groups[picked], return_inverse=True)[1]
            folds = _spared(self._random.permutation(members.max() + 1)[members] % _FOLDS, codes)
            if (folds != _TRAINS).any():
                return self._sample(picked, folds)
        return self._sample(picked, _spared((turns(codes, self._random) + codes) % _FOLDS, codes))

    def split(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of all the rows to train on, and of those held out."""
        order = self._data.order
        codes, options = self._codes[order], (_HELD_OUT_SHARE, self._random, len(order))
        try:
            training, held_out = hold_out(codes, groups_of(self._groups, order), *options)
        except ValueError:  # every group has a class to itself, so only single rows can be spared
            training, held_out = hold_out(codes, None, *options)
        return order[training], order[held_out]

    def draw(self, indices: np.ndarray, size: int) -> np.ndarray:
        """Pick about `size` of some rows."""
        members = indices[np.isin(self._codes[indices], self._classes, kind="table")]
        return members[stratified_sample(self._codes[members], size, self._random, 2 * _FOLDS)]

    def with_held_out(self, training: np.ndarray, held_out: np.ndarray) -> Sample:
        """Return a sample with a single fold."""
        folds = np.repeat([_TRAINS, 0], [len(training), len(held_out)])
        return self._sample(np.concatenate([training, held_out]), folds)

    def _sample(self, picked: np.ndarray, folds: np.ndarray) -> Sample:
        bounds = self._bounds if len(self._bounds) == 1 else self._bounds[self._classes]
        codes = np.searchsorted(self._classes, self._codes[picked]).astype(np.int32)
        return Sample(
            self._data.rows.take(picked),
            codes,
            self._data.row_weights[picked],
            groups_of(self._groups, picked),
            folds,
            bounds[:, self._classes],
        )


def _spared(folds: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Never hold out a class that lies in a single fold."""
    is_present = np.zeros((codes.max() + 1, _FOLDS), bool)
    is_present[codes, folds] = True
    return np.where(is_present.sum(axis=1)[codes] > 1, folds, _TRAINS)
