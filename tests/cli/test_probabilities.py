"""`predict --probabilities` after `train`."""

import numpy as np
import pandas as pd


def test_a_vote_after_a_map_that_has_learned_noise_is_not_sure(run):
    random = np.random.default_rng(0)
    for name in ("train", "test"):
        np.savez(name, X=random.normal(size=(150, 20)), y=random.integers(3, size=150))
    run("train klmnn train.npz -o m.h5")
    run("predict m.h5 test.npz --probabilities -o p.csv")
    assert pd.read_csv("p.csv").filter(like="probability_").max(axis=1).mean() < 0.55
