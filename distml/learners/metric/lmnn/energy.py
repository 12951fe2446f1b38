"""The energy rule: give a query the label that would add least to the LMNN loss.

The energy of class c for query t has three terms: the distances to t's k targets in c, the hinge
of rows outside c that invade t's margin, and the hinge of t invading the margins of such rows.
A class's exact energy takes searches of its own, so classes are ruled out by lower bounds from
the nearest rows, more of which are fetched for a query while it stays undecided.
"""

from typing import NamedTuple

import numpy as np

from distml.core.calibration import probabilities
from distml.data.rows import Rows
from distml.data.table import Table
from distml.kernels.jit import kernel
from distml.learners.metric.lmnn.hinge import Hinge, hinge_and_slope
from distml.search.index import Index
from distml.search.searcher import Pairs, Searcher

_GROWTH = 4

# Probabilities come from the energies among this many nearest rows.
SCORING_ROWS = 32


class Energy(NamedTuple):
    """The training rows' labels and squared distances to their targets, and the loss."""

    codes: np.ndarray
    to_targets: np.ndarray
    C: float
    hinge: Hinge
    margin: float
    n_classes: int


def least_energy(index: Index, queries: Rows, terms: Energy) -> Rows:
    """Lazily return each query's class, the first of any that tie. The index has the labels."""
    return index.map(Table(queries), _decide, terms, tail=(), dtype=np.int64)


def energy_probabilities(
    index: Index, queries: Rows, terms: Energy, sharpness: float, spread: float
) -> Rows:
    """Lazily return each class's probability, which is highest for that of `least_energy`."""
    arguments, tail = (terms, sharpness, spread), (terms.n_classes,)
    return index.map(Table(queries), _probabilities, *arguments, tail=tail, dtype=np.float64)


def energy_scores(known: np.ndarray, terms: Energy) -> np.ndarray:
    """Score the classes by their energies among some nearest rows. Only ratios of those count."""
    bounds = _lower_bounds(known["squared_distance"], known["row"], terms)
    highest = np.max(bounds, axis=1, keepdims=True, where=np.isfinite(bounds), initial=0)
    return -np.log(np.minimum(bounds, 1e9 * highest) + 1e-3 * highest + 1e-300)


def _probabilities(
    block: np.ndarray, searcher: Searcher, terms: Energy, sharpness: float, spread: float
) -> np.ndarray:
    scores = energy_scores(searcher.nearest(block, min(SCORING_ROWS, len(terms.codes))), terms)
    # Rows further off can overturn a close race, and then their winner leads by a hair.
    winners = np.arange(len(block)), _decide(block, searcher, terms)
    scores[winners] = scores.max(axis=1) + 1e-9 / sharpness
    return (1 - spread) * probabilities(scores, sharpness) + spread / terms.n_classes


def _decide(block: np.ndarray, searcher: Searcher, terms: Energy) -> np.ndarray:
    energies = np.full((len(block), terms.n_classes), np.inf)
    undecided, n_known = np.arange(len(block)), 2 * terms.to_targets.shape[1]
    while len(undecided):
        n_known = min(n_known, len(terms.codes))
        known = searcher.nearest(block[undecided], n_known)
        bounds = _lower_bounds(known["squared_distance"], known["row"], terms)
        bounds[np.isfinite(energies[undecided])] = np.inf
        is_open = _may_win(bounds, energies[undecided])
        undecided, bounds = undecided[is_open], bounds[is_open]
        if n_known == len(terms.codes):  # with every row known, the bounds are the energies
            energies[undecided] = np.minimum(energies[undecided], bounds)
        elif len(undecided):
            labels = bounds.argmin(axis=1).astype(np.int32)
            energies[undecided, labels] = energy(block[undecided], labels, searcher, terms)
        bounds[np.isfinite(energies[undecided])] = np.inf
        undecided, n_known = undecided[_may_win(bounds, energies[undecided])], _GROWTH * n_known
    return energies.argmin(axis=1)


def _may_win(bounds: np.ndarray, energies: np.ndarray) -> np.ndarray:
    return np.isfinite(bounds.min(axis=1)) & (bounds.min(axis=1) <= energies.min(axis=1))


def energy(points: np.ndarray, labels: np.ndarray, searcher: Searcher, terms: Energy) -> np.ndarray:
    """Return the exact energy of giving each point its label."""
    found = searcher.nearest(points, terms.to_targets.shape[1], labels)
    to_targets = found["squared_distance"].copy()
    # A class of under k rows repeats its farthest, or it would win by having fewer terms.
    to_targets = np.maximum.accumulate(np.where(np.isinf(to_targets), 0, to_targets), axis=1)
    pushes = np.zeros(len(points))
    for pairs in searcher.within(points, terms.margin + to_targets[:, -1], labels):
        _add_pushes(pushes, pairs, to_targets[pairs.queries], terms)
    for pairs in searcher.reaching(points, terms.margin + terms.to_targets.max(axis=1), labels):
        _add_pushes(pushes, pairs, terms.to_targets[pairs.rows], terms)
    return to_targets.sum(axis=1) + terms.C * pushes


@kernel
def _add_pushes(pushes: np.ndarray, pairs: Pairs, to_targets: np.ndarray, terms: Energy) -> None:
    """`to_targets` has the distances from each pair's anchor."""
    for pair, query in enumerate(pairs.queries):
        pushes[query] += _push(to_targets[pair], pairs.squared_distances[pair], terms)


@kernel
def _push(to_targets: np.ndarray, to_impostor: float, terms: Energy) -> float:
    total = 0.0
    for to_target in to_targets:
        total += hinge_and_slope(terms.margin + to_target - to_impostor, terms.hinge)[0]
    return total


def _lower_bounds(distances: np.ndarray, rows: np.ndarray, terms: Energy) -> np.ndarray:
    """Count only the known rows, and put any unknown target as near as it could be."""
    sizes = np.bincount(terms.codes, minlength=terms.n_classes)
    bounds = _bounds(distances, rows, terms, sizes)
    bounds[:, sizes == 0] = np.inf  # `partial_fit` can name a class before it has rows
    return bounds


@kernel
def _bounds(
    distances: np.ndarray, rows: np.ndarray, terms: Energy, sizes: np.ndarray
) -> np.ndarray:
    n_known, k, n_classes = rows.shape[1], terms.to_targets.shape[1], terms.n_classes
    bounds, to_targets = np.empty((len(rows), n_classes)), np.empty(k)
    labels, invaded = np.empty(n_known, np.int64), np.empty(n_known)
    for query in range(len(rows)):
        for place, row in enumerate(rows[query]):
            labels[place] = terms.codes[row]
            invaded[place] = _push(terms.to_targets[row], distances[query, place], terms)
        for label in range(n_classes):
            to_targets[:], n_found = distances[query, -1], 0
            for place in range(n_known):
                if labels[place] == label and n_found < k:
                    end = k if n_found + 1 == sizes[label] else n_found + 1
                    to_targets[n_found:end], n_found = distances[query, place], end
            pushed = 0.0
            for place in range(n_known):
                if labels[place] != label:
                    pushed += invaded[place] + _push(to_targets, distances[query, place], terms)
            bounds[query, label] = to_targets.sum() + terms.C * pushed
    return bounds
