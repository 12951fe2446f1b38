"""Which utterances of a corpus train, and which test."""

import logging
from collections.abc import Sequence
from pathlib import Path

from distml.app.speech.corpus import Utterance, find_files, folders_between, pair_files

logger = logging.getLogger(__name__)

SPLITS = ("train", "dev", "test")
Splits = dict[str, list[Utterance]]


def by_split(utterances: list[Utterance], names: Sequence[str | None]) -> Splits:
    """Sort utterances into the splits named for them. No split is empty."""
    splits: Splits = {name: [] for name in SPLITS if name in names}
    for utterance, name in zip(utterances, names, strict=True):
        if name is None:
            raise ValueError(f"{utterance.audio} is outside the train, dev and test folders")
        splits[name].append(utterance)
    return splits


def speech_splits(root: Path, test_every: int, speaker: str) -> Splits:
    """Split any corpus: by its own train, dev and test folders, else by counting utterances."""
    utterances = []
    for audio, labels in pair_files(root, find_files(root)):
        voice = (audio.parent if speaker == "folder" else audio).relative_to(root).as_posix()
        utterances.append(Utterance(audio, labels, voice, group=voice))
    names = [_split_folder(root, utterance.audio) for utterance in utterances]
    if len(set(names) - {None}) > 1:
        logger.info("the splits follow the corpus's own train, dev and test folders")
    else:
        numbers = range(1, len(utterances) + 1)
        names = ["test" if test_every and n % test_every == 0 else "train" for n in numbers]
        if test_every > len(utterances):
            logger.warning("test.h5 is left out: there are fewer than %d utterances", test_every)
    return {name: _separable(found) for name, found in by_split(utterances, names).items()}


def _split_folder(root: Path, path: Path) -> str | None:
    folders = map(str.lower, folders_between(root, path))
    return next((name for name in folders if name in SPLITS), None)


def _separable(utterances: list[Utterance]) -> list[Utterance]:
    """A lone speaker cannot be held out, but whole utterances can."""
    if len({utterance.speaker for utterance in utterances}) > 1:
        return utterances
    return [utterance._replace(group=utterance.audio.stem) for utterance in utterances]
