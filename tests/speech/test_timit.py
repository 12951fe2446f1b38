import logging
import shutil
import tarfile

import numpy as np
import pytest

from distml import import_timit, read_hdf5
from distml.app.speech.phones import PHONES_48
from distml.app.speech.timit import (
    CORE_TEST_SPEAKERS,
    DEV_SPEAKERS,
    OTHER_TEST_SPEAKERS,
    timit_splits,
)

LEVELS = {"fcjf0": "train", "mcpm0": "train", "faks0": "test", "mdab0": "test", "mrjo0": "test"}
LAYOUTS = {
    "upper": lambda level, who, name: f"timit/{level}/dr1/{who}/{name}.wav".upper(),
    "lower": lambda level, who, name: f"timit/{level}/dr1/{who}/{name}.wav",
    "nested": lambda level, who, name: f"test/data/raw/TIMIT/{level}/DR1/{who}/{name}.WAV",
    "no regions": lambda level, who, name: f"{level}/{who}/{name}.sph",
    "nltk": lambda level, who, name: f"test/dr1-{who}/{name}.wav",
}


@pytest.fixture
def copy_of_timit(record):
    def write(root, layout="upper"):
        for seed, (who, level) in enumerate(LEVELS.items()):
            for offset, name in enumerate(["sa1", "sa2", "si9", "sx13"]):
                record(root / LAYOUTS[layout](level, who, name), seed=4 * seed + offset)
        return root

    return write


def contents(paths):
    found = {name: read_hdf5(path) for name, path in paths.items()}
    return {
        name: [np.asarray(field).tolist() for field in (d.X, d.y, d.groups, d.lengths)]
        for name, d in found.items()
    }


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_splits(tmp_path, copy_of_timit, layout):
    expected = contents(import_timit(copy_of_timit(tmp_path / "ldc"), tmp_path / "expected"))
    found = contents(import_timit(copy_of_timit(tmp_path / "copy", layout), tmp_path / "out"))
    assert found == expected
    speakers = {name: set(groups) for name, (_, _, groups, _) in found.items()}
    assert speakers == {"train": {"fcjf0", "mcpm0"}, "dev": {"faks0"}, "test": {"mdab0"}}
    assert found["train"][3] == [13] * 4


def test_converted_copies_and_clutter_change_nothing(tmp_path, copy_of_timit, caplog):
    root = copy_of_timit(tmp_path / "copy")
    expected = contents(import_timit(root, tmp_path / "expected"))
    for path in list(root.rglob("*.WAV")):
        shutil.copy(path, f"{path}.wav")
        for name in (f"._{path.name}", f"{path.stem}.TXT", f"{path.stem}.lab"):
            path.with_name(name).write_text("clutter")
    (root / "demo.wav").touch()
    (root / "TIMIT/loop").symlink_to(root)
    assert contents(import_timit(root, tmp_path / "out")) == expected
    assert "demo.wav" in caplog.text


def test_a_whole_tree_has_the_standard_sizes(tmp_path, caplog):
    testers = CORE_TEST_SPEAKERS | DEV_SPEAKERS | OTHER_TEST_SPEAKERS
    assert (len(testers), sum(name[0] == "f" for name in testers)) == (168, 56)
    folders = [f"TEST/DR2/{name.upper()}" for name in testers]
    for folder in folders + [f"TRAIN/DR1/M{number:04}" for number in range(462)]:
        (tmp_path / folder).mkdir(parents=True)
        for sentence in ["SA1", "SA2", *(f"SX{number}" for number in range(8))]:
            for suffix in ("WAV", "PHN"):
                (tmp_path / folder / f"{sentence}.{suffix}").touch()
    with caplog.at_level(logging.INFO, "distml"):
        splits = timit_splits(tmp_path)
    assert [len(splits[name]) for name in ("train", "dev", "test")] == [3696, 400, 192]
    assert "94 test speakers" in caplog.text
    assert "WARNING" not in caplog.text


def test_a_frame_takes_the_phone_at_its_centre(tmp_path, record):
    # The centres are at 200, 360, 520 and so on.
    labels = "201 520 h#\n520 681 AX-H\n681 1100 q\n1100 1400 bcl\n1500 1700 axr\n"
    record(tmp_path / "dr1-fcjf0/sx1.wav", labels)
    data = read_hdf5(import_timit(tmp_path, tmp_path / "out")["train"])
    assert data.y.tolist() == ["sil", "ax", "ax", "vcl", "vcl", "er"]
    assert (data.X.shape, data.lengths.tolist()) == ((6, 39), [6])


def test_a_partial_copy_says_what_it_lacks(tmp_path, copy_of_timit, caplog):
    paths = import_timit(copy_of_timit(tmp_path / "copy") / "TIMIT/TEST/DR1", tmp_path / "out")
    assert sorted((tmp_path / "out").iterdir()) == [paths["dev"], paths["test"]]
    assert "train.h5 is left out" in caplog.text
    assert "2 utterances, where TIMIT's has 192" in caplog.text


def test_a_split_of_an_earlier_import_is_neither_mixed_in_nor_lost(tmp_path, copy_of_timit):
    root = copy_of_timit(tmp_path / "copy")
    paths = import_timit(root, tmp_path / "out")
    before = contents(paths)
    with pytest.raises(FileExistsError, match=r"dev\.h5"):
        import_timit(root / "TIMIT/TRAIN", tmp_path / "out", hop_ms=5)
    assert contents(paths) == before


def test_two_copies_are_not_counted_twice(tmp_path, copy_of_timit):
    copy_of_timit(copy_of_timit(tmp_path), "nested")
    with pytest.raises(ValueError, match=r"SI9\.WAV and .*si9\.WAV are the same utterance"):
        import_timit(tmp_path, tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("sx1.wav", {"labels": "0 800 h#\n800 900 sil"}, "sx1.phn, line 2: unknown phone 'sil'"),
        ("sx1.wav", {"rate": 44100}, "sx1.wav has a rate of 44100 Hz"),
        ("sa1.wav", {}, "no utterance of TIMIT's"),
        ("take1.wav", {}, "take1.*the format speech"),
    ],
)
def test_what_is_not_timit_is_refused(tmp_path, record, name, options, message):
    record(tmp_path / "dr1-fcjf0" / name, **options)
    with pytest.raises(ValueError, match=message):
        import_timit(tmp_path, tmp_path / "out")


def test_the_real_sample(real_data, tmp_path):
    with tarfile.open(real_data / "timit-sample/timit-sample.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    data = read_hdf5(import_timit(tmp_path, tmp_path / "out")["train"])
    assert (len(data.lengths), len(set(data.groups)), set(data.y)) == (128, 16, PHONES_48)
    loudness, tilt = np.asarray(data.X[:, :2]).T
    assert loudness[data.y == "sil"].mean() < -15 < 10 < loudness[data.y == "aa"].mean()
    assert tilt[data.y == "s"].mean() < -15 < 10 < tilt[data.y == "w"].mean()
