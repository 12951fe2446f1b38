import tracemalloc

import dask
import numpy as np
import pytest

from distml import import_speech, read_hdf5
from distml.app.speech import frames, importer

LAB = "#\n0.05 125 pau\n0.15 125 Ы\n"


def groups_of(paths):
    return {name: list(dict.fromkeys(read_hdf5(path).groups)) for name, path in paths.items()}


def test_a_festival_voice_is_split_and_grouped_by_utterance(tmp_path, record):
    root = tmp_path / "wav/lab/voice"
    (root / "lab").mkdir(parents=True)
    for number in range(1, 22):
        record(root / f"wav/u{number:02}.wav", None, seed=number)
        (root / f"lab/u{number:02}.lab").write_text(LAB, encoding="utf-8")
    paths = import_speech(root, tmp_path / "new/out", hop_ms=5)
    groups = groups_of(paths)
    assert (len(groups["train"]), groups["test"]) == (19, ["u10", "u20"])
    assert read_hdf5(paths["test"]).y.tolist() == (["pau"] * 8 + ["Ы"] * 18) * 2


@pytest.mark.parametrize("pattern", ["{who}/{kind}/a.{kind}", "{kind}/{who}/a.{kind}"])
def test_repeated_names_find_their_own_labels(tmp_path, record, pattern):
    for who in ("one", "two"):
        record(tmp_path / pattern.format(who=who, kind="wav"), None)
        labels = tmp_path / pattern.format(who=who, kind="phn")
        labels.parent.mkdir(parents=True)
        labels.write_text(f"0 2400 {who}")
    data = read_hdf5(import_speech(tmp_path, tmp_path / "out", test_every=0)["train"])
    assert set(data.y) == {"one", "two"}
    assert all(phone in group for phone, group in zip(data.y, data.groups, strict=True))


def test_the_folders_of_a_corpus_are_its_splits(tmp_path, record):
    for name in ("Train/a", "Train/b", "dev/c", "test/x/d", "test/y/d"):
        record(tmp_path / f"{name}.wav")
    expected = {"train": ["a", "b"], "dev": ["c"], "test": ["test/x", "test/y"]}
    assert groups_of(import_speech(tmp_path, tmp_path / "out", test_every=2)) == expected
    record(tmp_path / "spare/e.wav")
    with pytest.raises(ValueError, match=r"e\.wav is outside"):
        import_speech(tmp_path, tmp_path / "out")


def test_each_file_can_be_a_speaker(tmp_path, record):
    for seed in range(2):
        record(tmp_path / f"{seed}.wav", seed=seed)
    data = read_hdf5(import_speech(tmp_path, tmp_path / "out", speaker="file")["train"])
    np.testing.assert_allclose(np.reshape(data.X[:, :13], (2, 13, 13)).mean(axis=1), 0, atol=1e-4)


def cut(path, n_bytes):
    path.write_bytes(path.read_bytes()[:-n_bytes])


def cut_riff(path, record):
    record(path, format="WAV")
    cut(path, 1000)


def shorten(path, record):
    coding = b"sample_coding -s26 pcm,embedded-shorten-v2.00"
    path.write_bytes(path.read_bytes().replace(b"sample_coding -s3 pcm", coding))


DAMAGE = {
    "b.wav: it is truncated, with 2399 of 2400": lambda path, record: cut(path, 2),
    "b.wav is truncated.*0.119 s.*0.150 s": cut_riff,
    "b.wav is shorten-compressed.*sph2pipe": shorten,
    "b.wav cannot be read as audio": lambda path, record: path.write_bytes(b""),
    "b.wav has no label file": lambda path, record: path.with_suffix(".phn").unlink(),
    "b.phn has no audio file": lambda path, record: path.unlink(),
    "a.wav is at 16000 Hz and .*b.wav is at 8000": lambda path, record: record(path, rate=8000),
    "b.wav: its rate of 100 Hz": lambda path, record: record(path, rate=100),
    "none of the 0 frames of .*b.wav": lambda path, record: record(path, "0 9 a", n_samples=399),
    "b.phn gives a phone to none of the 13": lambda path, record: record(path, "0 9 a"),
    "b.wav would share one label": lambda path, record: record(path.parent / "x/b.wav", None),
    "b.phn are labels for the same": lambda path, record: record(path.with_name("b.WAV")),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named_and_the_old_files_stay(tmp_path, record, message):
    root, out = tmp_path / "corpus", tmp_path / "out"
    for name in ("a.wav", "b.wav"):
        record(root / name)
    before = {path: path.read_bytes() for path in import_speech(root, out, test_every=2).values()}
    DAMAGE[message](root / "b.wav", record)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        import_speech(root, out, test_every=2, hop_ms=10.01, window=3)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_a_converted_copy_stands_in_for_a_compressed_file(tmp_path, record):
    record(tmp_path / "A.WAV")
    shorten(tmp_path / "A.WAV", record)
    record(tmp_path / "A.WAV.wav", None, format="WAV")
    assert read_hdf5(import_speech(tmp_path, tmp_path / "out")["train"]).lengths.tolist() == [13]


def test_a_full_disk_at_the_last_split_replaces_none(tmp_path, record, monkeypatch):
    for name in ("a.wav", "b.wav"):
        record(tmp_path / name)
    out, write = tmp_path / "out", importer.write_blocks
    before = {
        path: path.read_bytes() for path in import_speech(tmp_path, out, test_every=2).values()
    }

    def fill_up(path, *arguments):
        write(path, *arguments)
        if "test.h5" in path.name:
            raise OSError("No space left on device")

    monkeypatch.setattr(importer, "write_blocks", fill_up)
    with pytest.raises(OSError, match="No space"):
        import_speech(tmp_path, out, test_every=2, window=3)
    assert {path: path.read_bytes() for path in out.iterdir()} == before


@pytest.mark.parametrize(
    "option",
    [
        {"hop_ms": 0.01},
        {"hop_ms": float("nan")},
        {"window": 4},
        {"window": 1001},
        {"test_every": 1},
        {"test_every": -1},
        {"speaker": "name"},
        {"channel": -1},
    ],
    ids=str,
)
def test_bad_options_are_quoted(tmp_path, option):
    [(name, value)] = option.items()
    with pytest.raises(ValueError, match=f"{name}.*{value}"):
        import_speech(tmp_path, tmp_path / "out", **option)


@pytest.mark.parametrize(
    ("name", "message"), [("gone", "does not exist"), ("a.zip", "unpack"), (".", "holds no audio")]
)
def test_what_is_no_corpus(tmp_path, name, message):
    (tmp_path / "a.zip").touch()
    with pytest.raises(FileNotFoundError, match=message):
        import_speech(tmp_path / name, tmp_path / "out")


def test_the_same_bits_on_any_workers_tasks_or_budget(tmp_path, record, everywhere, monkeypatch):
    for seed in range(24):
        record(tmp_path / f"corpus/{seed % 3}/{seed}.wav", seed=seed, n_samples=2400 + 99 * seed)
    monkeypatch.chdir(tmp_path)

    def run():
        found = map(read_hdf5, import_speech("corpus", "out", window=3).values())
        return [np.asarray(f).tobytes() for d in found for f in (d.X, d.y, d.groups, d.lengths)]

    expected = run()
    monkeypatch.setattr(frames, "_TASK_BYTES", 10_000)
    assert everywhere(run) == [expected] * 4
    with dask.config.set({"distml.memory-budget": "1kB"}):
        assert run() == expected


def test_a_long_recording_is_written_in_pieces(tmp_path, record, monkeypatch):
    record(tmp_path / "a.wav", "0 900000 a\n900000 1600000 b", n_samples=1_600_000)
    whole = read_hdf5(import_speech(tmp_path, tmp_path / "whole", window=31)["train"])
    monkeypatch.setattr(frames, "PARTITION_VALUES", 100_000)
    tracemalloc.start()
    path = import_speech(tmp_path, tmp_path / "cut", window=31)["train"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    data = read_hdf5(path)
    assert peak < data.X.nbytes / 4
    assert data.lengths.tolist() == [9998]
    np.testing.assert_array_equal(data.X, whole.X)
    np.testing.assert_array_equal(data.y, whole.y)
