"""A recording's samples, checked and cut into frames."""

import re
import shlex
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from distml.app.speech.features import N_CEPSTRA, mel_cepstra
from distml.core.extras import import_extra
from distml.runtime.settings import whereabouts

soundfile = import_extra("soundfile", "speech", "importing speech")

_FRAME_MS = 25
_LOWEST_RATE = 4000  # far below it, some mel bins would be empty
_BLOCK_SAMPLES = 2**18
_INT16_SCALE = 2**15  # Kaldi takes samples as 16-bit integers
_LOUDEST = 1e15  # beyond it, the power spectrum may overflow single precision
_SPHERE_HEADER_BYTES = 1024


class Framing(NamedTuple):
    """How a recording is cut into frames. Every size is in samples."""

    rate: int
    n_samples: int
    length: int
    hop: int

    def centres(self, n_frames: int) -> np.ndarray:
        return np.arange(n_frames) * self.hop + self.length // 2


def read_cepstra(path: Path, hop_ms: float, channel: int | None) -> tuple[np.ndarray, Framing]:
    """Return a recording's cepstra, of shape (n_frames, 13), holding little audio at a time."""
    promised = _promised_samples(path)
    try:
        with path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as audio:
            if audio.frames < promised:
                raise ValueError(f"it is truncated, with {audio.frames} of {promised} samples")
            framing = _framing(audio, hop_ms)
            return _cepstra(audio, framing, _choose_channel(audio, channel)), framing
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{path} cannot be read as audio: {error.error_string}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _promised_samples(path: Path) -> int:
    """Read the length in a SPHERE header, which soundfile ignores. Other files promise none."""
    if not path.is_file():
        raise FileNotFoundError(f"{whereabouts()} cannot see the file {path}")
    with path.open("rb") as file:
        header = file.read(_SPHERE_HEADER_BYTES)
    if not header.startswith(b"NIST_1A"):
        return 0
    if b"embedded-shorten" in header:
        command = shlex.join(["sph2pipe", "-f", "wav", str(path), f"{path}.wav"])
        raise ValueError(f"{path} is shorten-compressed; convert it with: {command}")
    count = re.search(rb"sample_count -i (\d+)", header)
    return int(count[1]) if count else 0


def _choose_channel(audio: Any, channel: int | None) -> int:
    if channel is None and audio.channels > 1:
        raise ValueError(f"it has {audio.channels} channels; choose one with the option channel")
    if channel is not None and channel >= audio.channels:
        raise ValueError(f"it has no channel {channel}, only {audio.channels} counted from 0")
    return channel or 0


def _framing(audio: Any, hop_ms: float) -> Framing:
    rate = audio.samplerate
    if rate < _LOWEST_RATE:
        raise ValueError(f"its rate of {rate} Hz is below the {_LOWEST_RATE} Hz that speech needs")
    return Framing(rate, audio.frames, rate * _FRAME_MS // 1000, int(rate * hop_ms / 1000))


def _cepstra(audio: Any, framing: Framing, channel: int) -> np.ndarray:
    rate, _, length, hop = framing
    blocks, held = [np.empty((0, N_CEPSTRA), np.float32)], np.empty(0, np.float32)
    next_frame = 0  # where it starts in `held`; past the end, if frames leave gaps
    while len(more := _read_block(audio, channel)):
        n_used = min(next_frame, len(held))
        held, next_frame = np.concatenate([held[n_used:], more]), next_frame - n_used
        if len(held) - next_frame >= length:
            blocks.append(mel_cepstra(held[next_frame:], rate, length, hop))
            next_frame += len(blocks[-1]) * hop
    return np.concatenate(blocks)


def _read_block(audio: Any, channel: int) -> np.ndarray:
    if audio.subtype == "PCM_16":  # the usual kind needs no conversion and no check
        return audio.read(_BLOCK_SAMPLES, "int16", always_2d=True)[:, channel]
    samples = audio.read(_BLOCK_SAMPLES, "float32", always_2d=True)[:, channel]
    if not np.abs(samples).max(initial=0) < _LOUDEST / _INT16_SCALE:
        raise ValueError("it holds samples that are not finite, or far beyond full scale")
    return samples * _INT16_SCALE
