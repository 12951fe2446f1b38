"""Where the marks of the report's charts go. The template draws them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from distml.app.report.findings import LISTED_FEATURES, Relevance
from distml.app.workflow.evaluation import Evaluation

# Paul Tol's "bright" and "muted" colours, which most colour-blind readers can tell apart.
COLOURS = "#4477aa #ee6677 #228833 #ccbb44 #66ccee #aa3377 #332288 #ee7733 #44aa99 #882255".split()  # noqa: SIM905
GREY = "#c9ced6"

MATRIX_CLASSES = 60

Chart = dict[str, Any]


def ticks(low: float, high: float, count: int = 5) -> list[float]:
    """Return round values, about `count` steps apart, that enclose a range."""
    rough = (high - low) / count or abs(high) / count or 1.0
    power = 10.0 ** np.floor(np.log10(rough))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough * (1 - 1e-9))
    first = int(np.floor(low / step))
    return [index * step for index in range(first, max(first + 1, int(np.ceil(high / step))) + 1)]


def error_bars(evaluations: dict[str, Evaluation]) -> Chart:
    """Positions are percentages of the width."""
    marks = ticks(0, max(evaluation.interval[1] for evaluation in evaluations.values()))
    scale = 100 / marks[-1]
    return {
        "ticks": [(mark * scale, f"{100 * mark:.3g}%") for mark in marks],
        "bars": [
            (
                name,
                evaluation,
                *(scale * value for value in (evaluation.error, *evaluation.interval)),
            )
            for name, evaluation in evaluations.items()
        ],
    }


def curve(objectives: Sequence[float]) -> Chart:
    """Positions are shares of the width and height. A range above 100 to 1 goes on a log scale."""
    values = np.array(objectives)
    if values.min() > 0 and values.max() > 100 * values.min():
        values = np.log10(values)
        marks = ticks(np.floor(values.min()), np.ceil(values.max()), 4)
        marks = sorted({float(np.floor(marks[0])), *map(np.ceil, marks)})
        labels = [f"{10**mark:,.6g}" for mark in marks]
    else:
        marks = ticks(values.min(), values.max(), 4)
        labels = [f"{mark:,.7g}" for mark in marks]
    heights = np.interp([*values, *marks], [marks[0], marks[-1]], [0, 1])
    places = (np.arange(len(values)) + 0.5) / len(values)
    step = max(1, round(ticks(0, len(values), 8)[1]))
    return {
        "points": list(zip(places, heights, objectives, strict=False)),
        "levels": list(zip(heights[len(values) :], labels, strict=True)),
        "rounds": [(places[index - 1], index) for index in range(step, len(values) + 1, step)],
    }


def class_colours(truth: np.ndarray) -> dict[int, str]:
    """Give the largest classes a colour each. More colours could not be told apart."""
    counts = np.bincount(truth)
    largest = np.argsort(-counts, kind="stable")[: min(len(COLOURS), np.count_nonzero(counts))]
    return dict(zip(sorted(largest.tolist()), COLOURS, strict=False))


def scatter(plane: np.ndarray, truth: np.ndarray, colours: dict[int, str]) -> list[Any]:
    """Return each dot's place, as shares of the sides, and its class. Grey dots come first."""
    low, high = np.quantile(plane, [0.002, 0.998], axis=0)
    places = np.clip(
        0.5 + (plane - (low + high) / 2) / (np.where(high > low, high - low, 1.0)), 0, 1
    )
    order = np.random.default_rng(0).permutation(len(plane))
    dots = [(*places[row].tolist(), int(truth[row])) for row in order]
    return sorted(dots, key=lambda dot: dot[2] in colours)


def matrix(classes: list[str], confusion: csr_array) -> Chart:
    """Keep the classes with the most mistakes, and shade each cell by its share of its row."""
    mistakes = confusion.sum(axis=0) + confusion.sum(axis=1) - 2 * confusion.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MATRIX_CLASSES])
    counts = confusion[shown][:, shown].toarray()
    shares = counts / np.maximum(confusion.sum(axis=1)[shown, None], 1)
    worst = max(0.15, (shares - np.diag(shares.diagonal())).max())
    shades = np.where(np.eye(len(shown), dtype=bool), shares, np.sqrt(shares / worst))
    cells = [
        (*place, int(counts[place]), float(shares[place]), float(shades[place]))
        for place in map(tuple, np.argwhere(counts).tolist())
    ]
    names = [classes[index] for index in shown]
    size = float(np.clip(680 / len(shown), 13, 64))
    font = min(13.0, size * 0.78)
    return {
        "names": names,
        "cells": cells,
        "size": size,
        "font": font,
        "margin": 30 + 0.62 * font * min(18, max(map(len, names))),
        "is_upright": 0.62 * font * max(map(len, names)) < size,
        "shows_counts": 0.58 * font * len(str(counts.max())) < size,
    }


def feature_bars(found: Relevance) -> list[tuple[str, float, float]]:
    """Return the name, the weight and the length in percent of the heaviest columns."""
    heaviest = np.argsort(-found.weights, kind="stable")[:LISTED_FEATURES]
    scale = 100 / (found.weights.max() or 1.0)
    return [
        (found.names[i], found.weights[i], found.weights[i] * scale)
        for i in heaviest
        if found.weights[i]
    ]
