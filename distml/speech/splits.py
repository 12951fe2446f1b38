"""Which utterances train and which test: TIMIT's standard splits, and those of other corpora."""

import logging
import re
from pathlib import Path

from distml.speech.corpus import Utterance, find_files, pair_files, utterance_name

logger = logging.getLogger(__name__)

SPLITS = ("train", "dev", "test")
Splits = dict[str, list[Utterance]]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


CORE_TEST_SPEAKERS = _names("""
    mdab0 mwbt0 felc0 mtas1 mwew0 fpas0 mjmp0 mlnt0 fpkt0 mlll0 mtls0 fjlm0 mbpm0 mklt0 fnlp0
    mcmj0 mjdh0 fmgd0 mgrt0 mnjm0 fdhc0 mjln0 mpam0 fmld0
""")
DEV_SPEAKERS = _names("""
    faks0 fdac1 fjem0 mgwt0 mjar0 mmdb1 mmdm2 mpdf0 fcmh0 fkms0 mbdg0 mbwm0 mcsh0 fadg0 fdms0
    fedw0 mgjf0 mglb0 mrtk0 mtaa0 mtdt0 mthc0 mwjg0 fnmr0 frew0 fsem0 mbns0 mmjr0 mdls0 mdlf0
    mdvc0 mers0 fmah0 fdrw0 mrcs0 mrjm4 fcal1 mmwh0 fjsj0 majc0 mjsw0 mreb0 fgjd0 fjmg0 mroa0
    mteb0 mjfc0 mrjr0 fmml0 mrws1
""")

# Every speaker reads these two, which would bias a model toward their phones.
_DIALECT_SENTENCES = ("sa1", "sa2")
_FULL_SIZES = {"train": 3696, "dev": 400, "test": 192}


def timit_splits(root: Path) -> Splits:
    """Sort a copy of TIMIT, whole or partial, into the splits of Kaldi's recipe."""
    files = find_files(root)
    spoken = [path for path in files if utterance_name(path) not in _DIALECT_SENTENCES]
    used = [path for path in spoken if _timit_split(path)]
    if not used:
        raise ValueError(f"{root} holds no utterance of TIMIT's train, dev or core test sets")
    if len(spoken) < len(files):
        logger.info("SA1 and SA2 are left out, as is standard")
    if unused := {_timit_speaker(path) for path in set(spoken) - set(used)}:
        logger.info("%d test speakers are in neither dev nor core test, and left out", len(unused))
    utterances = _in_speaker_order(pair_files(used))
    splits = {name: [u for u in utterances if _timit_split(u.audio) == name] for name in SPLITS}
    for name, found in splits.items():
        if not found:
            logger.warning("%s.h5 is left out: this copy has none of its speakers", name)
        elif len(found) != (full := _FULL_SIZES[name]):
            logger.warning("%s has %d utterances, where TIMIT has %d", name, len(found), full)
    return {name: found for name, found in splits.items() if found}


def speech_splits(root: Path, test_every: int, speaker: str) -> Splits:
    """Split any corpus: by its own train, dev and test folders, else by counting utterances."""
    utterances = [
        Utterance(audio, labels, _speaker(audio.relative_to(root), speaker))
        for audio, labels in pair_files(find_files(root))
    ]
    names = [_split_folder(utterance.audio.relative_to(root)) for utterance in utterances]
    if len(set(names) - {None}) < 2:
        numbers = range(1, len(utterances) + 1)
        names = ["test" if test_every and n % test_every == 0 else "train" for n in numbers]
        if test_every > len(utterances):
            logger.warning("test.h5 is left out: there are fewer than %d utterances", test_every)
    splits: Splits = {name: [] for name in SPLITS}
    for utterance, name in zip(utterances, names, strict=True):
        if name is None:
            raise ValueError(f"{utterance.audio} is outside the train, dev and test folders")
        splits[name].append(utterance)
    return {name: found for name, found in splits.items() if found}


def _timit_speaker(path: Path) -> str:
    return re.sub(r"^dr\d-", "", path.parent.name.lower())  # NLTK's folders are like dr1-fvmh0


def _timit_split(path: Path) -> str | None:
    # Only the folder right above the dialect region counts: any other may be called test too.
    above = re.search(r"/(train|test)/(dr\d/)?[^/-]+$", path.parent.as_posix().lower())
    level, speaker = above and above[1], _timit_speaker(path)
    if level == "train":
        return "train"
    if speaker in CORE_TEST_SPEAKERS:
        return "test"
    if speaker in DEV_SPEAKERS:
        return "dev"
    return None if level == "test" else "train"


def _in_speaker_order(pairs: list[tuple[Path, Path]]) -> list[Utterance]:
    """Order by speaker and sentence, so that every layout gives the same files."""
    found: dict[tuple[str, str], Utterance] = {}
    for audio, labels in pairs:
        speaker = _timit_speaker(audio)
        if (key := (speaker, utterance_name(audio))) in found:
            raise ValueError(
                f"{found[key].audio} and {audio} are the same utterance; import one copy of TIMIT"
            )
        found[key] = Utterance(audio, labels, speaker)
    return [found[key] for key in sorted(found)]


def _speaker(relative: Path, speaker: str) -> str:
    return (relative.parent if speaker == "folder" else relative).as_posix()


def _split_folder(relative: Path) -> str | None:
    return next((name for name in map(str.lower, relative.parts[:-1]) if name in SPLITS), None)
