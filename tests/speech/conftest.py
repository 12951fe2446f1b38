import numpy as np
import pytest
import soundfile

PHN = "0 800 h#\n800 1600 ux\n1600 2400 kcl\n"


@pytest.fixture
def record():
    """Write coloured noise, which depends on the seed alone, and a label file beside it."""

    def write(path, labels=PHN, *, seed=0, n_samples=2400, rate=16000, suffix=None, **options):
        random = np.random.default_rng(seed)
        samples = np.convolve(random.normal(0, 900, n_samples), random.random(4), "same")
        samples = samples.astype(np.int16)
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, samples, rate, **({"format": "NIST"} | options))
        if labels is not None:
            suffix = suffix or (".PHN" if path.suffix.isupper() else ".phn")
            path.with_suffix(suffix).write_text(labels, encoding="utf-8")
        return samples

    return write
