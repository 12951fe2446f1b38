"""The features against Kaldi's own code, as the package kaldi-native-fbank has it."""

import kaldi_native_fbank as kaldi
import numpy as np
import pytest
import soundfile

from distml import import_speech, read_hdf5
from distml.app.speech.audio import read_cepstra


def reference_cepstra(samples, rate, length, hop):
    options = kaldi.MfccOptions()
    options.use_energy, options.frame_opts.dither, options.frame_opts.samp_freq = False, 0, rate
    # Kaldi rounds down in single precision: half a sample more makes it land on our sizes.
    options.frame_opts.frame_length_ms = (length + 0.5) * 1000 / rate
    options.frame_opts.frame_shift_ms = (hop + 0.5) * 1000 / rate
    mfcc = kaldi.OnlineMfcc(options)
    mfcc.accept_waveform(rate, memoryview(samples.astype(np.float32)))
    return np.array([mfcc.get_frame(index) for index in range(mfcc.num_frames_ready)])


def reference_deltas(cepstra):
    return kaldi.compute_deltas(kaldi.DeltaOptions(order=2, window=2), cepstra)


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


@pytest.mark.parametrize("hop_ms", [10, 25, 70])
@pytest.mark.parametrize("block", [97, 400, 1121])
def test_any_cut_of_the_audio_gives_the_same_frames(tmp_path, record, monkeypatch, block, hop_ms):
    monkeypatch.setattr("distml.app.speech.audio._BLOCK_SAMPLES", block)
    samples = record(tmp_path / "a.wav", n_samples=5000)
    expected = reference_cepstra(samples, 16000, 400, 16 * hop_ms)
    np.testing.assert_allclose(
        read_cepstra(tmp_path / "a.wav", hop_ms, None)[0], expected, atol=5e-3
    )


@pytest.mark.parametrize("level", [0, 20_000])
def test_silence_and_a_constant_offset_are_as_in_kaldi(tmp_path, level):
    samples = (level + np.r_[np.zeros(800), np.random.default_rng(0).normal(0, 9, 800)]).astype(
        np.int16
    )
    soundfile.write(tmp_path / "a.wav", samples, 16000)
    expected = reference_cepstra(samples, 16000, 400, 160)
    np.testing.assert_allclose(read_cepstra(tmp_path / "a.wav", 10, None)[0], expected, atol=5e-3)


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


def test_nan_is_refused(tmp_path):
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
