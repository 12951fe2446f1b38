"""TIMIT's layouts, and the splits of Kaldi's recipe."""

import logging
import re
from pathlib import Path

from distml.app.speech.corpus import Utterance, find_files, pair_files, utterance_name
from distml.app.speech.splits import Splits, by_split

logger = logging.getLogger(__name__)

RATE = 16000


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
# The rest of TEST read the core test's sentences, so they must not train where no folder says so.
OTHER_TEST_SPEAKERS = _names("""
    fasw0 fawf0 fcau0 fcft0 fcmh1 fcmr0 fcrh0 fdrd1 fgmd0 fgwr0 fhes0 fhew0 fisb0 fjas0 fjcs0
    fjre0 fjsa0 fjwb0 flas0 flbw0 flkd0 flnh0 fmaf0 fmcm0 fram1 frng0 fslb1 fsxa0 ftlh0 futb0
    mabw0 mahh0 mbjk0 mccs0 mcem0 mchh0 mcmb0 mcrc0 mctt0 mctw0 mdac2 mdaw1 mdbb0 mdld0 mdrb0
    mdrm0 mdsc0 mdwa0 mdwk0 mesd0 mfgk0 mgmm0 mhpg0 mjbr0 mjdm1 mjes0 mjjg0 mjrf0 mjtc0 mjth0
    mjvw0 mkch0 mkcl0 mkdr0 mkjl0 mlih0 mljb0 mmab0 mmdh0 mnls0 mpab0 mpam1 mpcs0 mpgl0 mplb0
    mpwm0 mrcz0 mres0 mrgg0 mrjm3 mrjo0 mrjs0 mrko0 mrms1 mrpc0 mrpp0 mrrk0 msfh1 msjs1 mslb0
    mstk0 mtmr0 mtwh0 mwvw0
""")

# Every speaker reads these two, which would bias a model toward their phones.
_DIALECT_SENTENCES = ("sa1", "sa2")
_FULL_SIZES = {"train": 3696, "dev": 400, "test": 192}


def timit_splits(root: Path) -> Splits:
    """Sort a copy of TIMIT, whole or partial, into its train, dev and core test sets."""
    utterances = _in_speaker_order(pair_files(root, _standard_files(root)))
    splits = by_split(utterances, [_split(utterance.audio) for utterance in utterances])
    for name, full in _FULL_SIZES.items():
        if name not in splits:
            logger.warning("%s.h5 is left out: this copy has none of its speakers", name)
        elif (size := len(splits[name])) != full:
            logger.warning("the %s set has %d utterances, where TIMIT's has %d", name, size, full)
    return splits


def _standard_files(root: Path) -> list[Path]:
    """List the files that belong to some split, and account for all the others."""
    names = {path: utterance_name(path) for path in find_files(root)}
    sentences = {path for path, name in names.items() if re.fullmatch(r"s[aix]\d+", name)}
    strays = sorted(names.keys() - sentences)
    if not sentences:
        raise ValueError(
            f"{root} has no TIMIT sentences such as SX13.WAV, only files such as {strays[0]}; "
            "other corpora have the format speech"
        )
    if strays:
        logger.warning("%d files are no TIMIT sentences, and left out: %s", len(strays), strays[0])
    spoken = {path for path in sentences if names[path] not in _DIALECT_SENTENCES}
    if spoken != sentences:
        logger.info("SA1 and SA2 are left out, as is standard")
    used = {path for path in spoken if _split(path)}
    if unused := {_speaker(path) for path in spoken - used}:
        logger.info("%d test speakers are in neither dev nor core test, and left out", len(unused))
    if not used:
        raise ValueError(f"{root} holds no utterance of TIMIT's train, dev or core test sets")
    return sorted(used)


def _speaker(path: Path) -> str:
    return re.sub(r"^dr\d-", "", path.parent.name.lower())  # NLTK's folders are like dr1-fvmh0


def _split(path: Path) -> str | None:
    # A folder that is higher up, or above NLTK's, may be called test for any reason.
    above = re.search(r"/(train|test)/(dr\d/)?[^/-]+$", path.parent.as_posix().lower())
    level, speaker = above and above[1], _speaker(path)
    if speaker in CORE_TEST_SPEAKERS:
        return "test"
    if speaker in DEV_SPEAKERS:
        return "dev"
    if level == "train" or (level is None and speaker not in OTHER_TEST_SPEAKERS):
        return "train"
    return None


def _in_speaker_order(pairs: list[tuple[Path, Path]]) -> list[Utterance]:
    """Order by speaker and sentence, so that every layout gives the same rows."""
    found: dict[tuple[str, str], Utterance] = {}
    for audio, labels in pairs:
        speaker = _speaker(audio)
        if (key := (speaker, utterance_name(audio))) in found:
            raise ValueError(
                f"{found[key].audio} and {audio} are the same utterance; import one copy of TIMIT"
            )
        found[key] = Utterance(audio, labels, speaker, group=speaker)
    return [found[key] for key in sorted(found)]
