"""Import a speech corpus as HDF5 files of labelled frames."""

import logging
import os
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from distml.app.speech.corpus import Utterance
from distml.app.speech.frames import Frames, Recipe, labelled_frames
from distml.app.speech.phones import TO_48
from distml.app.speech.splits import SPLITS, Splits, speech_splits
from distml.app.speech.timit import RATE, timit_splits
from distml.core.options import check_choice, check_count, check_number
from distml.data.hdf5.write import write_blocks
from distml.data.paths import PathLike, replacing

logger = logging.getLogger(__name__)

_HOP_RANGE_MS = (1, 1000)
_WIDEST_WINDOW = 101


def import_timit(
    folder: PathLike, out: PathLike, *, hop_ms: float = 10.0, window: int = 1
) -> dict[str, Path]:
    """Write TIMIT's standard splits as frames of 39 features, labelled with 48 phones.

    Each of `train.h5`, `dev.h5` and `test.h5` holds `X`, `y`, `groups` (the speaker) and
    `lengths` (of the utterances). A split that a partial copy lacks is left out.

    Parameters
    ----------
    folder : path
        A copy of TIMIT, at any depth, in the LDC's layout or NLTK's.
    out : path
        The folder to write to. It is made if need be.
    hop_ms : float
        Milliseconds from one frame to the next, from 1 to 1000.
    window : int
        The odd number of neighbouring frames that make up a row, up to 101.

    Returns
    -------
    dict
        The file of each split that was written, by the split's name.
    """
    _check_framing(hop_ms, window)
    recipe = Recipe(hop_ms, window, phone_map=TO_48, rate=RATE)
    return _write(timit_splits(_absolute(folder)), recipe, Path(out).expanduser())


def import_speech(
    folder: PathLike,
    out: PathLike,
    *,
    hop_ms: float = 10.0,
    window: int = 1,
    test_every: int = 10,
    speaker: str = "folder",
    channel: int | None = None,
) -> dict[str, Path]:
    """Write any audio with `.phn` or Festival `.lab` labels as frames of 39 features.

    The files are like those of `import_timit`, with the phones as the label files spell them.
    Where a split has only one speaker, `groups` names the utterance.

    Parameters
    ----------
    folder : path
        Recordings, with label files of the same names beside them or in a parallel folder.
    out : path
        The folder to write to. It is made if need be.
    hop_ms : float
        Milliseconds from one frame to the next, from 1 to 1000.
    window : int
        The odd number of neighbouring frames that make up a row, up to 101.
    test_every : int
        One in this many utterances, in name order, is for testing; 0 for none. A corpus with
        its own train, dev and test folders is split by those instead.
    speaker : {"folder", "file"}
        Whether the recordings of one folder are by one speaker, or each file has its own.
    channel : int, optional
        The channel to read from recordings that have several, counted from 0.

    Returns
    -------
    dict
        The file of each split that was written, by the split's name.
    """
    _check_framing(hop_ms, window)
    check_count("test_every", test_every, minimum=0)
    if test_every == 1:
        raise ValueError("test_every=1 leaves nothing to train on; use 0 for a single file")
    check_choice("speaker", speaker, ("folder", "file"))
    if channel is not None:
        check_count("channel", channel, minimum=0)
    splits = speech_splits(_absolute(folder), test_every, speaker)
    return _write(splits, Recipe(hop_ms, window, channel), Path(out).expanduser())


def _check_framing(hop_ms: float, window: int) -> None:
    check_number("hop_ms", hop_ms)
    shortest, longest = _HOP_RANGE_MS
    if not shortest <= hop_ms <= longest:
        raise ValueError(f"hop_ms must be from {shortest} to {longest} milliseconds, not {hop_ms}")
    check_count("window", window)
    if window % 2 == 0 or window > _WIDEST_WINDOW:
        raise ValueError(f"window must be an odd number up to {_WIDEST_WINDOW}, not {window}")


def _absolute(folder: PathLike) -> Path:
    """Workers have their own working folder. Links stay, as their names may be the layout."""
    return Path(os.path.normpath(Path(folder).expanduser().absolute()))


def _write(splits: Splits, recipe: Recipe, out: Path) -> dict[str, Path]:
    _refuse_leftovers(out, [name for name in SPLITS if name not in splits])
    paths = {name: out / f"{name}.h5" for name in splits}
    out.mkdir(parents=True, exist_ok=True)
    # No file takes its name until all are complete, so a failure cannot mix two imports.
    with ExitStack() as stack:
        partial = {name: stack.enter_context(replacing(path)) for name, path in paths.items()}
        frames = labelled_frames(splits, recipe)
        for name in splits:
            blocks, lengths, _ = frames[name]
            write_blocks(partial[name], chain(blocks, [{"lengths": lengths}]))
    for name, utterances in splits.items():
        logger.info("%s: %s", name, _counts(utterances, frames[name]))
    return paths


def _counts(utterances: list[Utterance], frames: Frames) -> str:
    return (
        f"speakers {len({utterance.speaker for utterance in utterances}):,}, "
        f"utterances {len(utterances):,}, frames {frames.lengths.sum():,} "
        f"({frames.n_unlabelled:,} more have no phone)"
    )


def _refuse_leftovers(out: Path, absent: Iterable[str]) -> None:
    for name in absent:
        if (path := out / f"{name}.h5").exists():
            raise FileExistsError(
                f"{path} would pass for part of this import, which has no {name} split; "
                "remove it or write to another folder"
            )
