"""The features of Kaldi's TIMIT recipe, in single precision as Kaldi computes them."""

from functools import cache

import numpy as np
from scipy.fft import dct, rfft, rfftfreq

from distml.kernels.jit import vector_kernel

N_CEPSTRA = 13
_N_MEL_BINS = 23
_LOWEST_HERTZ = 20
_EMPHASIS = np.float32(0.97)
_LIFTER = 22
_LEAST_ENERGY = np.finfo(np.float32).eps
_BATCH_VALUES = 2**17  # a batch of frames and its spectra stay in the cache


def mel_cepstra(samples: np.ndarray, rate: int, length: int, hop: int) -> np.ndarray:
    """Return the cepstra of each whole frame of `length` samples, of shape (n_frames, 13)."""
    size = 1 << (length - 1).bit_length()
    energies = np.empty(((len(samples) - length) // hop + 1, _N_MEL_BINS), np.float32)
    padded = np.zeros((max(1, _BATCH_VALUES // size), size), np.float32)
    for first in range(0, len(energies), len(padded)):
        frames = padded[: len(energies) - first]
        _cut_frames(samples[first * hop :], hop, _povey_window(length), frames)
        energies[first : first + len(frames)] = _powers(rfft(frames)) @ _mel_bank(rate, size)
    return np.log(np.maximum(energies, _LEAST_ENERGY)) @ _liftered_cosines()


@vector_kernel
def _cut_frames(samples: np.ndarray, hop: int, window: np.ndarray, frames: np.ndarray) -> None:
    """Remove each frame's mean, emphasise it and taper it. The window is 0 at the first sample."""
    taper = window[1:]
    for index in range(len(frames)):
        frame, out = samples[index * hop : index * hop + len(window)], frames[index, 1:]
        total = np.float32(0)
        for at in range(len(frame)):
            total += frame[at]
        mean, later = total / np.float32(len(frame)), frame[1:]
        for at in range(len(taper)):
            out[at] = (later[at] - mean - _EMPHASIS * (frame[at] - mean)) * taper[at]


@vector_kernel
def _powers(spectra: np.ndarray) -> np.ndarray:
    powers, values = np.empty(spectra.size, np.float32), spectra.ravel()
    for at in range(len(values)):
        powers[at] = values[at].real * values[at].real + values[at].imag * values[at].imag
    return powers.reshape(spectra.shape)


@cache
def _povey_window(length: int) -> np.ndarray:
    return (np.hanning(length) ** 0.85).astype(np.float32)


def _mel(hertz: np.ndarray | float) -> np.ndarray:
    return 1127 * np.log1p(hertz / 700)


@cache
def _mel_bank(rate: int, size: int) -> np.ndarray:
    """Triangles that overlap by half on the mel scale, of shape (n_frequencies, 23)."""
    edges, step = np.linspace(_mel(_LOWEST_HERTZ), _mel(rate / 2), _N_MEL_BINS + 2, retstep=True)
    pitches = _mel(rfftfreq(size, 1 / rate))
    return np.maximum(0, 1 - np.abs(pitches[:, None] - edges[1:-1]) / step).astype(np.float32)


@cache
def _liftered_cosines() -> np.ndarray:
    """The DCT's first 13 outputs, with the higher ones scaled up, of shape (23, 13)."""
    lifter = 1 + _LIFTER / 2 * np.sin(np.pi * np.arange(N_CEPSTRA) / _LIFTER)
    cosines = dct(np.eye(_N_MEL_BINS), norm="ortho")[:, :N_CEPSTRA]
    return (cosines * lifter).astype(np.float32)


def with_deltas(cepstra: np.ndarray) -> np.ndarray:
    """Append the first and second differences. The first and last frames repeat at the edges."""
    deltas = _slopes(cepstra.take(np.arange(-4, len(cepstra) + 4), axis=0, mode="clip"))
    return np.hstack([cepstra, deltas[2:-2], _slopes(deltas)])


def _slopes(values: np.ndarray) -> np.ndarray:
    """Regress over two frames either way, which leaves out two at each end."""
    return (values[3:-1] - values[1:-3] + 2 * (values[4:] - values[:-4])) / 10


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
