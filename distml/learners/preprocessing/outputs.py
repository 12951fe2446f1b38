"""The columns that a `TableEncoder` makes, and how a block of rows is turned into them."""

from typing import NamedTuple

import numpy as np

from distml.data.inputs import finite_floats


class Output(NamedTuple):
    """One column of the result. `part` is "value", "gap", "other" or a category's code."""

    column: int
    part: str | int


class Plan(NamedTuple):
    """The outputs of each kind, as pairs of arrays: their columns, and their places in a row.

    `places` has, for each column of categories, the place of each code, then of a gap, and last
    of an unlisted value, whose code is -1. What has no place goes to one past the end of the row.
    """

    n_outputs: int
    values: np.ndarray
    marked: np.ndarray
    places: dict[int, np.ndarray]
    fill: np.ndarray
    mean: np.ndarray
    scale: np.ndarray
    marks: np.ndarray

    @classmethod
    def of(cls, outputs: list[Output], *statistics: np.ndarray) -> "Plan":
        place_of, places = {output: place for place, output in enumerate(outputs)}, {}
        for index, count in {i: part + 1 for i, part in outputs if isinstance(part, int)}.items():
            parts: list[str | int] = [*range(count), "gap", "other"]
            places[index] = np.array([place_of.get(Output(index, p), len(outputs)) for p in parts])

        def pairs(kind: str) -> np.ndarray:
            own = [(i, place) for (i, part), place in place_of.items() if part == kind]
            return (
                np.array([pair for pair in own if pair[0] not in places], np.intp).reshape(-1, 2).T
            )

        return cls(len(outputs), pairs("value"), pairs("gap"), places, *statistics)


def encoded_block(block: np.ndarray, numbers: np.ndarray, plan: Plan) -> np.ndarray:
    """Encode some rows, which have these numbers in the table."""
    result = np.zeros((len(block), plan.n_outputs + 1), np.promote_types(block.dtype, "f4"))
    filled = np.where(np.isnan(block), plan.fill, block)
    columns, places = plan.values
    filled[:, np.setdiff1d(np.arange(block.shape[1]), columns)] = 0
    finite_floats(filled, int(numbers[0]))
    result[:, places] = (filled[:, columns] - plan.mean[columns]) / plan.scale[columns]
    columns, places = plan.marked
    result[:, places] = np.isnan(block[:, columns]) * plan.marks[columns]
    for index, places in plan.places.items():
        codes = np.nan_to_num(block[:, index], nan=len(places) - 2).astype(np.intp)
        result[np.arange(len(block)), places[codes]] = 1
    return np.ascontiguousarray(result[:, :-1])
