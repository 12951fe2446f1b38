"""How far each classifier's confidence is from its accuracy, on letters and on Banking77."""

import sys
import time

import numpy as np
from learners import letters
from timing import data_folder

import distml

N_BINS = 15
DEFAULT_LEARNERS = ["OneVsAllSVC", "GASVM", "LargeMarginGMM", "GMMClassifier", "LMNNClassifier"]


def banking77():
    paths = (data_folder() / f"embeddings/banking77-{split}.parquet" for split in ("train", "test"))
    train, test = map(distml.read_data, paths)
    return np.asarray(train.X), train.y, np.asarray(test.X), test.y


def calibration_error(confidence, is_right):
    """The expected calibration error of the predicted class, in bins of equal width."""
    bins = np.minimum((confidence * N_BINS).astype(int), N_BINS - 1)
    return np.abs(np.bincount(bins, confidence - is_right)).sum() / len(bins)


def learner(name):
    return distml.LMNNClassifier(rule="energy") if name == "energy" else getattr(distml, name)()


def main():
    print("| Data | Learner | Error, % | Calibration error | Fit, s | Probabilities, s |")
    print("|---|---|---|---|---|---|")
    for title, (X, y, X_test, y_test) in {"Letters": letters(), "Banking77": banking77()}.items():
        for name in sys.argv[1:] or DEFAULT_LEARNERS:
            started = time.perf_counter()
            model, fitted = learner(name).fit(X, y), time.perf_counter()
            shares = model.predict_proba(X_test)
            seconds = f"{fitted - started:.1f} | {time.perf_counter() - fitted:.1f}"
            is_right = model.classes_[shares.argmax(axis=1)] == y_test
            error = calibration_error(shares.max(axis=1), is_right)
            figures = f"{100 * (1 - is_right.mean()):.2f} | {error:.3f} | {seconds}"
            print(f"| {title} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
