import numpy as np
import pytest
import soundfile
from sklearn.datasets import load_iris

import distml


@pytest.fixture
def folder(tmp_path):
    """The files that the manual's examples take a reader to have."""
    iris = load_iris(as_frame=True)
    table = iris.data.assign(species=iris.target_names[iris.target])
    (tmp_path / "frames").mkdir()
    for name, rows in {"train": table[::2], "test": table[1::2]}.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        distml.import_data(tmp_path / f"{name}.csv", tmp_path / f"{name}.h5", label="species")
        frames = rows.sample(frac=1, random_state=0).to_numpy()
        X, y = frames[:, :4].astype(float), frames[:, 4].astype(str)
        sequences = distml.Dataset(X, y, groups=np.arange(75) // 15, lengths=np.full(5, 15))
        distml.write_hdf5(tmp_path / "frames" / f"{name}.h5", sequences)
    speakers = ["TIMIT/TRAIN/DR1/FCJF0", "TIMIT/TRAIN/DR1/MCPM0", "TIMIT/TEST/DR1/MDAB0"]
    recordings = [f"{who}/SX37.WAV" for who in speakers] + [f"voice/{n}.WAV" for n in range(10)]
    for seed, name in enumerate(recordings):
        record(tmp_path / name, seed)
    train = distml.read_hdf5(tmp_path / "train.h5")
    distml.save(distml.KNeighborsClassifier().fit(train.X, train.y), tmp_path / "model.h5")
    return tmp_path


def record(path, seed):
    """Write two seconds of noise, labelled as two phones."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.random.default_rng(seed).normal(0, 0.1, 32000), 16000)
    path.with_suffix(".PHN").write_text("0 16000 h#\n16000 32000 iy\n")
