"""The phone error rate: edit distance between label sequences whose runs are merged."""

from itertools import pairwise
from typing import Any

import numpy as np

from distml.core.vectors import as_vector, concatenated, factorized
from distml.kernels.jit import kernel
from distml.learners.gaussian.hmm.sequences import sequence_edges

# Edit distance takes quadratic time: about ten seconds at this length.
_MOST_PHONES = 100_000


def phone_error_rate(truth: Any, predicted: Any, lengths: Any = None) -> float:
    """Return the insertions, deletions and substitutions, over the number of true phones.

    Parameters
    ----------
    truth, predicted : array of shape (n_rows,)
        One label a frame. A run of equal labels is one phone.
    lengths : array of shape (n_sequences,), optional
        The frames of each utterance. By default they form one.
    """
    truth, predicted = as_vector(truth, "truth"), as_vector(predicted, "predicted")
    if truth.ndim != 1 or truth.shape != predicted.shape:
        raise ValueError(
            f"labels need one shape (n_rows,), not {truth.shape} and {predicted.shape}"
        )
    edges = sequence_edges(lengths, len(truth))
    codes = factorized(concatenated([truth, predicted]))[1].reshape(2, -1)
    n_phones = sum(len(_merged(codes[0, start:stop])) for start, stop in pairwise(edges))
    return float(phone_errors(codes[0], codes[1], edges).sum() / n_phones)


def phone_errors(truth: np.ndarray, predicted: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the edit distance of each sequence of codes."""
    errors = []
    for start, stop in pairwise(edges):
        phones = [_merged(codes[start:stop]).astype(np.intp) for codes in (truth, predicted)]
        if (count := max(map(len, phones))) > _MOST_PHONES:
            raise ValueError(
                f"a sequence has {count:,} phones, and the limit is {_MOST_PHONES:,}; give lengths"
            )
        errors.append(_edit_distance(*phones))
    return np.array(errors)


def _merged(codes: np.ndarray) -> np.ndarray:
    return codes[np.append(True, codes[1:] != codes[:-1])]


@kernel
def _edit_distance(left: np.ndarray, right: np.ndarray) -> int:
    costs = np.arange(len(right) + 1)
    for i in range(len(left)):
        diagonal, costs[0] = costs[0], i + 1
        for j in range(len(right)):
            best = min(diagonal + (left[i] != right[j]), costs[j] + 1, costs[j + 1] + 1)
            diagonal, costs[j + 1] = costs[j + 1], best
    return costs[-1]
