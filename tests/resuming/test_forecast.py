import numpy as np
import pytest

from distml.core.progress import time_left
from distml.optim.forecast import rounds_left


def history(objectives):
    return [{"objective": float(value)} for value in objectives]


@pytest.mark.parametrize("decay", [0.2, 0.5, 0.8])
def test_steadily_shrinking_gains_are_foreseen_to_a_round(decay):
    objectives = 1000 + 10 * decay ** np.arange(100)
    last = 1 + np.argmax(-np.diff(objectives) / objectives[:-1] < 1e-5)
    assert abs(3 + rounds_left(history(objectives[:4]), 1e-5) - last) <= 1


@pytest.mark.parametrize("objectives", [[5], [np.inf], [0, 0], [1, 2, 9], [3, np.inf, -2, 0]])
def test_any_history_has_a_forecast(objectives):
    assert 1 <= rounds_left(history(objectives), 0) < 200


def test_a_countdown_is_followed():
    assert rounds_left([{"classes left": count} for count in (9, 8, 7)], 1e-3) == 7


def test_times_are_worded_in_a_fitting_unit():
    words = [time_left(seconds) for seconds in (0.1, 42, 600, 9000)]
    assert words == [f"about {time} left" for time in ("1 s", "42 s", "10 min", "2.5 h")]
