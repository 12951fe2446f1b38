"""The features against Kaldi's recipe, written out here in float64 from its definition."""

import numpy as np
import pytest
import soundfile
from scipy.fft import dct

from distml import import_speech, read_hdf5
from distml.speech.audio import read_cepstra


def mel(hertz):
    return 1127 * np.log1p(hertz / 700)


def reference_cepstra(samples, rate, length, hop):
    frames = np.lib.stride_tricks.sliding_window_view(samples.astype(float), length)[::hop]
    frames = frames - frames.mean(axis=1, keepdims=True)
    frames = frames - 0.97 * np.c_[frames[:, 0], frames[:, :-1]]
    size = 2 ** int(np.ceil(np.log2(length)))
    power = np.abs(np.fft.rfft(frames * np.hanning(length) ** 0.85, size)) ** 2
    edges = np.linspace(mel(20), mel(rate / 2), 25)
    pitches = mel(np.fft.rfftfreq(size, 1 / rate))
    bank = np.array([np.interp(pitches, edges[i : i + 3], [0, 1, 0]) for i in range(23)])
    lifter = 1 + 11 * np.sin(np.pi * np.arange(13) / 22)
    return dct(np.log(power @ bank.T), norm="ortho")[:, :13] * lifter


def reference_deltas(cepstra):
    def slope(x):
        return (x[3:-1] - x[1:-3] + 2 * (x[4:] - x[:-4])) / 10

    padded = np.pad(cepstra, ((4, 4), (0, 0)), "edge")
    return np.c_[cepstra, slope(padded)[2:-2], slope(slope(padded))]


@pytest.mark.parametrize(
    ("rate", "hop_ms", "length", "hop"),
    [
        (16000, 10, 400, 160),
        (16000, 5, 400, 80),
        (16000, 70, 400, 1120),
        (4000, 10, 100, 40),
        (8000, 12.5, 200, 100),
        (22050, 10, 551, 220),
        (44100, 10, 1102, 441),
    ],
)
def test_cepstra_across_blocks_of_audio(tmp_path, record, rate, hop_ms, length, hop):
    samples = record(tmp_path / "a.wav", n_samples=270_000, rate=rate)
    cepstra, framing = read_cepstra(tmp_path / "a.wav", hop_ms, None)
    assert (framing.length, framing.hop) == (length, hop)
    np.testing.assert_allclose(cepstra, reference_cepstra(samples, rate, length, hop), atol=5e-3)


def test_each_speaker_loses_their_own_mean(tmp_path, record):
    expected = []
    for seed, speaker in enumerate(["one", "two"]):
        spoken = [
            record(tmp_path / speaker / f"{n}.wav", f"0 {n} a", seed=seed + n, n_samples=n)
            for n in (2000, 5000)
        ]
        cepstra = [reference_cepstra(samples, 16000, 400, 160) for samples in spoken]
        expected += [reference_deltas(c - np.vstack(cepstra).mean(axis=0)) for c in cepstra]
    data = read_hdf5(import_speech(tmp_path, tmp_path / "out")["train"])
    np.testing.assert_allclose(data.X, np.vstack(expected), atol=1e-3)
    assert data.lengths.tolist() == [11, 29, 11, 29]
    assert data.groups.tolist() == ["one"] * 40 + ["two"] * 40


def test_windows_see_unlabelled_neighbours_but_no_other_utterance(tmp_path, record):
    record(tmp_path / "a.wav", "0 400 x\n800 2400 y")
    record(tmp_path / "b.wav", "0 2400 z", seed=1)
    data = read_hdf5(import_speech(tmp_path, tmp_path / "wide", window=5)["train"])
    (tmp_path / "a.phn").write_text("0 2400 x")
    plain = np.asarray(read_hdf5(import_speech(tmp_path, tmp_path / "plain")["train"]).X)
    expected = [
        np.concatenate([frames[min(max(t + offset, 0), 12)] for offset in range(-2, 3)])
        for frames, kept in [(plain[:13], [0, 1, *range(4, 13)]), (plain[13:], range(13))]
        for t in kept
    ]
    np.testing.assert_array_equal(data.X, expected)
    assert data.feature_names[[0, 78, -1]].tolist() == ["c0[-2]", "c0[+0]", "ddc12[+2]"]


@pytest.mark.parametrize(
    "options", [{"endian": "BIG"}, {"format": "WAV"}, {"format": "FLAC"}, {"subtype": "PCM_24"}]
)
def test_the_container_does_not_matter(tmp_path, record, options):
    record(tmp_path / "a.wav")
    record(tmp_path / "b.wav", **options)
    ours, theirs = (read_cepstra(tmp_path / name, 10, None)[0] for name in ("a.wav", "b.wav"))
    np.testing.assert_array_equal(ours, theirs)


def test_the_chosen_channel_is_read(tmp_path, record):
    samples = record(tmp_path / "mono.wav")
    soundfile.write(tmp_path / "stereo.wav", np.c_[samples[::-1], samples], 16000)
    mono, _ = read_cepstra(tmp_path / "mono.wav", 10, None)
    np.testing.assert_array_equal(read_cepstra(tmp_path / "stereo.wav", 10, 1)[0], mono)
    for channel, message in [(None, "has 2 channels"), (2, "has no channel 2")]:
        with pytest.raises(ValueError, match=f"stereo.wav.*{message}"):
            read_cepstra(tmp_path / "stereo.wav", 10, channel)


def test_digital_silence_is_finite_and_nan_is_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(800), 16000)
    assert np.isfinite(read_cepstra(tmp_path / "a.wav", 10, None)[0]).all()
    soundfile.write(tmp_path / "a.wav", np.r_[np.zeros(400), np.nan, np.zeros(400)], 16000, "FLOAT")
    with pytest.raises(ValueError, match=r"a\.wav.*not finite"):
        read_cepstra(tmp_path / "a.wav", 10, None)


def test_real_sphere_files(real_data):
    folder = real_data / "sphere"
    linear, _ = read_cepstra(folder / "123_pcm_be.sph", 10, None)
    for name in ("123_ulaw.sph", "123_2alaw.sph"):
        companded, _ = read_cepstra(folder / name, 10, 0)
        assert np.corrcoef(linear[:, 0], companded[:, 0])[0, 1] > 0.95
    with pytest.raises(ValueError, match=r"123_1pcle_shn\.sph is shorten-compressed.*sph2pipe"):
        read_cepstra(folder / "123_1pcle_shn.sph", 10, None)
