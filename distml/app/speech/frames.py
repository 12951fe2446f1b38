"""Utterances to labelled frames, in two steps, since a speaker's mean needs all their speech.

Workers compute the cepstra, which is most of the work, and keep them. The driver then fetches a
few at a time and widens them to features as it writes, so the wide rows never travel.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, chain, groupby
from typing import NamedTuple

import numpy as np

from distml.app.speech.audio import read_cepstra
from distml.app.speech.corpus import Utterance
from distml.app.speech.features import feature_names, stack_window, with_deltas
from distml.app.speech.segments import PhoneMap, phones_at, read_segments
from distml.app.speech.splits import Splits
from distml.data.hdf5.write import NamedArrays
from distml.runtime.cache import Kept
from distml.runtime.compute import compute
from distml.runtime.partitions import PARTITION_VALUES
from distml.runtime.parts import Call, Part, Stream
from distml.runtime.placement import Pass
from distml.runtime.streaming import in_waves

_TASK_BYTES, _TASK_SECONDS = 2**22, 0.05  # two minutes of audio
_ROUNDING_SECONDS = 0.01  # aligners round the last label up to their own hop


class Recipe(NamedTuple):
    """How a corpus is read. `rate` is the sample rate that its labels assume, if any."""

    hop_ms: float
    window: int
    channel: int | None = None
    phone_map: PhoneMap | None = None
    rate: int | None = None


class Frames(NamedTuple):
    """A split's rows, how many each utterance has, and how many frames were left out."""

    blocks: Iterator[NamedArrays]
    lengths: np.ndarray
    n_unlabelled: int


class _Analysed(NamedTuple):
    """The cepstra of all of an utterance's frames, and the phones of those that have one."""

    cepstra: np.ndarray
    labelled: np.ndarray
    phones: np.ndarray
    rate: int


class _Summary(NamedTuple):
    total: np.ndarray
    n_frames: int
    n_labelled: int
    rate: int


def labelled_frames(splits: Splits, recipe: Recipe) -> dict[str, Frames]:
    """Read and check every utterance now, and return the frames of each split lazily."""
    batches = [(name, batch) for name, found in splits.items() for batch in _batches(found)]
    kept = _analysed([batch for _, batch in batches], recipe)
    reports = compute([Call(_summarise, part) for part in kept])
    summaries = dict(zip(chain(*splits.values()), chain(*reports), strict=True))
    _require_one_rate(summaries)
    means = _speaker_means(summaries)

    def frames_of(split: str) -> Frames:
        parts = [part for (name, _), part in zip(batches, kept, strict=True) if name == split]
        found = [summaries[utterance] for utterance in splits[split]]
        return Frames(
            blocks=_blocks(splits[split], parts, means, recipe.window),
            lengths=np.array([summary.n_labelled for summary in found]),
            n_unlabelled=sum(summary.n_frames - summary.n_labelled for summary in found),
        )

    return {split: frames_of(split) for split in splits}


def _batches(utterances: list[Utterance]) -> list[list[Utterance]]:
    ends = accumulate(utterance.audio.stat().st_size for utterance in utterances)
    runs = groupby(zip(ends, utterances, strict=True), key=lambda item: item[0] // _TASK_BYTES)
    return [[utterance for _, utterance in run] for _, run in runs]


def _analysed(batches: list[list[Utterance]], recipe: Recipe) -> list[Part]:
    """Analyse the batches now, and return for each a part that yields its utterances."""
    streams = [Stream(Call(_analyse, u, recipe) for u in batch) for batch in batches]
    work = Pass(
        "analyse",
        (len(batches), recipe.hop_ms),
        len(batches),
        lambda a, b: Stream(streams[a:b]),
        guess=_TASK_SECONDS * len(batches),
    )
    kept = Kept(work, by_leaf=True)
    return [Call(next, kept.leaves(leaf, leaf + 1)) for leaf in range(len(batches))]


def _analyse(utterance: Utterance, recipe: Recipe) -> _Analysed:
    audio, labels = utterance.audio, utterance.labels
    cepstra, framing = read_cepstra(audio, recipe.hop_ms, recipe.channel)
    rate = framing.rate
    if recipe.rate not in (None, rate):
        raise ValueError(f"{audio} has a rate of {rate} Hz, but its labels count {recipe.rate} Hz")
    segments = read_segments(labels, rate, recipe.phone_map)
    if segments[-1].end > framing.n_samples + _ROUNDING_SECONDS * rate:
        raise ValueError(
            f"{audio} is truncated, or {labels.name} is not its labels: the audio ends at "
            f"{framing.n_samples / rate:.3f} s and the labels at {segments[-1].end / rate:.3f} s"
        )
    labelled, phones = phones_at(segments, framing.centres(len(cepstra)))
    if not len(labelled):
        raise ValueError(f"{labels} gives a phone to none of the {len(cepstra)} frames of {audio}")
    return _Analysed(cepstra, labelled, phones, rate)


def _summarise(batch: Iterator[_Analysed]) -> list[_Summary]:
    return [
        _Summary(cepstra.sum(axis=0, dtype=np.float64), len(cepstra), len(labelled), rate)
        for cepstra, labelled, _, rate in batch
    ]


def _require_one_rate(summaries: dict[Utterance, _Summary]) -> None:
    """The mel bins reach up to half the rate, so cepstra at two rates do not compare."""
    examples = {summary.rate: utterance.audio for utterance, summary in summaries.items()}
    if len(examples) > 1:
        rates = " and ".join(f"{audio} is at {rate} Hz" for rate, audio in examples.items())
        raise ValueError(f"{rates}; resample to one rate")


def _speaker_means(summaries: dict[Utterance, _Summary]) -> dict[str, np.ndarray]:
    spoken = defaultdict(list)
    for utterance, summary in summaries.items():
        spoken[utterance.speaker].append(summary)
    return {
        speaker: np.sum([s.total for s in found], axis=0) / sum(s.n_frames for s in found)
        for speaker, found in spoken.items()
    }


def _blocks(
    utterances: list[Utterance], parts: list[Part], means: dict[str, np.ndarray], window: int
) -> Iterator[NamedArrays]:
    """Yield blocks of about one partition: short utterances are joined, and long ones cut."""
    names = feature_names(window)
    n_rows = max(1, PARTITION_VALUES // len(names))
    waiting: list[NamedArrays] = []
    n_waiting = 0
    fetched = chain.from_iterable(in_waves([Call(list, part) for part in parts]))
    for utterance, analysed in zip(utterances, fetched, strict=True):
        features = with_deltas(analysed.cepstra - means[utterance.speaker].astype(np.float32))
        for first in range(0, len(analysed.labelled), n_rows):
            if n_waiting >= n_rows:
                yield _joined(waiting)
                waiting, n_waiting = [], 0
            span = slice(first, first + n_rows)
            X = stack_window(features, analysed.labelled[span], window)
            groups = np.full(len(X), utterance.group)
            waiting.append({"X": X, "y": analysed.phones[span], "groups": groups})
            n_waiting += len(X)
    yield _joined(waiting) | {"feature_names": names}


def _joined(blocks: list[NamedArrays]) -> NamedArrays:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
