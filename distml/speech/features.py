"""Audio to the features of Kaldi's TIMIT recipe."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

import numpy as np

from distml.engine.settings import whereabouts

try:
    import kaldi_native_fbank as kaldi
    import soundfile
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"importing speech needs {error.name}: pip install 'distml[speech]'", name=error.name
    ) from None

N_CEPSTRA = 13
_FRAME_MS = 25
_LOWEST_RATE = 4000  # far below it, mel bins are empty and Kaldi ends the process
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


def with_deltas(cepstra: np.ndarray) -> np.ndarray:
    """Append the first and second differences, each a regression over two frames either way."""
    return kaldi.compute_deltas(kaldi.DeltaOptions(order=2, window=2), cepstra)


def stack_window(features: np.ndarray, frames: np.ndarray, window: int) -> np.ndarray:
    """Join each of some frames with its neighbours, repeating the first and last at the edges."""
    neighbours = frames[:, None] + np.arange(window) - window // 2
    return features.take(neighbours, axis=0, mode="clip").reshape(len(frames), -1)


def feature_names(window: int) -> np.ndarray:
    """Name the columns: `c0` to `ddc12`, and in a window `c0[-1]` for the frame before."""
    names = [f"{order}c{index}" for order in ("", "d", "dd") for index in range(N_CEPSTRA)]
    if window == 1:
        return np.array(names)
    offsets = range(-(window // 2), window // 2 + 1)
    return np.array([f"{name}[{offset:+}]" for offset in offsets for name in names])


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


def _choose_channel(audio: soundfile.SoundFile, channel: int | None) -> int:
    if channel is None and audio.channels > 1:
        raise ValueError(f"it has {audio.channels} channels; choose one with the option channel")
    if channel is not None and channel >= audio.channels:
        raise ValueError(f"it has no channel {channel}, only {audio.channels} counted from 0")
    return channel or 0


def _framing(audio: soundfile.SoundFile, hop_ms: float) -> Framing:
    rate = audio.samplerate
    if rate < _LOWEST_RATE:
        raise ValueError(f"its rate of {rate} Hz is below the {_LOWEST_RATE} Hz that speech needs")
    return Framing(rate, audio.frames, rate * _FRAME_MS // 1000, int(rate * hop_ms / 1000))


def _recipe(framing: Framing) -> kaldi.MfccOptions:
    """Kaldi's defaults are the recipe's but for dither, which is random, and energy for C0."""
    options = kaldi.MfccOptions()
    options.use_energy = False
    options.frame_opts.dither = 0
    options.frame_opts.samp_freq = framing.rate
    # Kaldi rounds down in single precision: half a sample more makes it land on our sizes.
    options.frame_opts.frame_length_ms = (framing.length + 0.5) * 1000 / framing.rate
    options.frame_opts.frame_shift_ms = (framing.hop + 0.5) * 1000 / framing.rate
    return options


def _cepstra(audio: soundfile.SoundFile, framing: Framing, channel: int) -> np.ndarray:
    mfcc = kaldi.OnlineMfcc(_recipe(framing))
    blocks, n_done = [np.empty((0, N_CEPSTRA), np.float32)], 0
    while len(samples := audio.read(_BLOCK_SAMPLES, "float32", always_2d=True)):
        waveform = samples[:, channel] * _INT16_SCALE
        if not np.abs(waveform).max() < _LOUDEST:
            raise ValueError("it holds samples that are not finite, or far beyond full scale")
        # The binding copies sample by sample, which is fastest from a memoryview.
        mfcc.accept_waveform(framing.rate, memoryview(waveform))
        frames = [mfcc.get_frame(index) for index in range(n_done, mfcc.num_frames_ready)]
        blocks.append(np.array(frames, np.float32).reshape(-1, N_CEPSTRA))
        mfcc.pop(len(frames))
        n_done += len(frames)
    return np.concatenate(blocks)
