"""Folds that keep groups and sequences whole, and samples of them."""

import numpy as np

from distml.core.sampling import stratified_sample

# More held-out rows would hardly narrow an interval, and a search among them is not linear.
MOST_SCORED_ROWS = 10_000
_FEWEST_SCORED_CLASSMATES = 100
_FEWEST_SAMPLED_CLASSMATES = 8

# These fix an error of 10% to about a point, so that further folds are not worth their fits.
_ENOUGH_ROWS, _ENOUGH_UNITS = 3000, 100


class Folds:
    """The units dealt into folds, class by class, so that each has its share of every class.

    The first `n_scored` of the `count` folds have enough rows and units to be scored on.
    """

    def __init__(self, codes: np.ndarray, units: np.ndarray, count: int, seed: int) -> None:
        self.codes, self.units, self.seed = codes, units, seed
        sizes = np.bincount(units)
        self.count = min(count, len(sizes))
        rarity = np.argsort(np.argsort(np.bincount(codes), kind="stable")).astype(np.int32)
        rarest = np.full(len(sizes), len(rarity), np.int32)
        np.minimum.at(rarest, units, rarity[codes])
        # Units of like size go to different folds, and chance orders those of one octave.
        octaves = np.frexp(sizes)[1]
        order = self._random().permutation(len(sizes))
        order = order[np.lexsort((-octaves[order], rarest[order]))]
        numbers = np.empty(len(sizes), np.min_scalar_type(self.count))
        numbers[order] = np.arange(len(sizes)) % self.count
        self.numbers = numbers[units]
        n_rows, n_units = np.bincount(self.numbers).cumsum(), np.bincount(numbers).cumsum()
        is_short = (n_rows < _ENOUGH_ROWS) | (n_units < _ENOUGH_UNITS)
        self.n_scored = min(int(is_short.sum()) + 1, self.count)

    def training(self, fold: int, size: int | None = None) -> np.ndarray:
        """Return the other folds' rows, or about `size` of them. A larger sample has a smaller."""
        rows = np.flatnonzero(self.numbers != fold)
        return rows[
            stratified_sample(self.codes[rows], size, self._random(), _FEWEST_SAMPLED_CLASSMATES)
        ]

    def whole_sequences(self, fold: int, size: int | None, sequences: np.ndarray) -> np.ndarray:
        """The same, for a learner of sequences."""
        rows = np.flatnonzero(self.numbers != fold)
        return rows[sampled_whole(sequences[rows], size, self._random())]

    def held_out(self, fold: int, *, whole_units: bool = False) -> np.ndarray:
        """Return the rows that a fold is scored on: all its own, or a sample with every class."""
        rows = np.flatnonzero(self.numbers == fold)
        if whole_units:
            return rows[sampled_whole(self.units[rows], MOST_SCORED_ROWS, self._random(1))]
        fewest = np.clip(MOST_SCORED_ROWS // (self.codes.max() + 1), 1, _FEWEST_SCORED_CLASSMATES)
        return rows[stratified_sample(self.codes[rows], MOST_SCORED_ROWS, self._random(1), fewest)]

    def weights(self, folds: list[int], scored: np.ndarray) -> np.ndarray:
        """Return how many of some folds' rows each of their scored rows stands for."""
        totals = np.bincount(self.codes[np.isin(self.numbers, folds)])
        return totals[self.codes[scored]] / np.bincount(self.codes[scored])[self.codes[scored]]

    def _random(self, purpose: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, purpose])


def sampled_whole(units: np.ndarray, size: int | None, random: np.random.Generator) -> np.ndarray:
    """Return the indices of the rows of random units, as many as make up `size` rows."""
    if size is None or size >= len(units):
        return np.arange(len(units))
    turn = random.permutation(units.max() + 1)[units]
    return np.flatnonzero(turn <= np.partition(turn, size - 1)[size - 1])
