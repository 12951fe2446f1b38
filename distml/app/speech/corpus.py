"""Find the utterances in a folder: each recording, and the label file that goes with it."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn

AUDIO_SUFFIXES = (".wav", ".sph", ".nist", ".flac", ".aif", ".aiff", ".au", ".ogg", ".mp3")
LABEL_SUFFIXES = (".phn", ".lab")

_ByUtterance = dict[tuple[str, ...], list[Path]]


class Utterance(NamedTuple):
    """A recording. Its speaker's mean is removed from it, and it is held out with its group."""

    audio: Path
    labels: Path
    speaker: str
    group: str


def find_files(root: Path) -> list[Path]:
    """List the audio and label files under a folder."""
    if not root.is_dir():
        problem = "is not a folder; unpack it first" if root.exists() else "does not exist"
        raise FileNotFoundError(f"{root} {problem}")
    files = [path for path in _walk(root) if path.suffix.lower() in AUDIO_SUFFIXES + LABEL_SUFFIXES]
    if not files:
        raise FileNotFoundError(f"{root} holds no audio files ({', '.join(AUDIO_SUFFIXES)})")
    return files


def utterance_name(path: Path) -> str:
    """Return what `SA1.PHN`, `sa1.wav` and `SA1.WAV.wav` have in common."""
    name = Path(path.stem.lower())
    return name.stem if name.suffix in AUDIO_SUFFIXES else name.name


def folders_between(root: Path, path: Path) -> tuple[str, ...]:
    """Name the folders that lead from the root to a file."""
    return path.parts[len(root.parts) : -1]


def pair_files(root: Path, files: list[Path]) -> list[tuple[Path, Path]]:
    """Pair each recording with its labels, in name order. A file left over is an error.

    The two have the same name and the same path, but for folders such as `wav` and `lab`
    whose names occur above only one of the two kinds.
    """
    audio = [path for path in files if path.suffix.lower() in AUDIO_SUFFIXES]
    labels = [path for path in files if path.suffix.lower() in LABEL_SUFFIXES]
    shared = _folder_names(root, audio) & _folder_names(root, labels)
    audio_of, labels_of = _by_utterance(root, audio, shared), _by_utterance(root, labels, shared)
    _require_partners(audio_of, labels_of, "label file (.phn or .lab)")
    _require_partners(labels_of, audio_of, "audio file")
    return [(_best_audio(audio_of[key]), _best_labels(labels_of[key])) for key in sorted(audio_of)]


def _walk(root: Path) -> Iterator[Path]:
    """Follow links, but enter no folder twice. Hidden files, such as macOS's `._*`, are no data."""
    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=_raise, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def _raise(error: OSError) -> NoReturn:
    raise error


def _folder_names(root: Path, paths: Iterable[Path]) -> set[str]:
    return {name for path in paths for name in folders_between(root, path)}


def _by_utterance(root: Path, paths: Iterable[Path], shared_folders: set[str]) -> _ByUtterance:
    found = defaultdict(list)
    for path in paths:
        folders = (name for name in folders_between(root, path) if name in shared_folders)
        found[*folders, utterance_name(path)].append(path)
    return found


def _require_partners(files: _ByUtterance, partners: _ByUtterance, kind: str) -> None:
    if lonely := [paths[0] for key, paths in files.items() if key not in partners]:
        others = f", nor have {len(lonely) - 1} more" if len(lonely) > 1 else ""
        raise FileNotFoundError(f"{lonely[0]} has no {kind}{others}")


def _best_audio(paths: list[Path]) -> Path:
    """Of copies side by side take the converted one, as the original may be compressed."""
    for other in paths[1:]:
        if other.parent != paths[0].parent:
            raise ValueError(f"{paths[0]} and {other} would share one label file")
    return max(paths, key=lambda path: (path.suffix == ".wav", len(path.name)))


def _best_labels(paths: list[Path]) -> Path:
    """Where there are both, the `.lab` file is taken to be made from the `.phn` file."""
    best, *others = [path for path in paths if path.suffix.lower() == ".phn"] or paths
    if others:
        raise ValueError(f"{best} and {others[0]} are labels for the same recording")
    return best
