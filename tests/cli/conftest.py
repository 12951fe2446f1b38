import json
from typing import NamedTuple

import pandas as pd
import pytest
from sklearn.datasets import load_wine

from distml.app.cli.main import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(capsys):
    """Run a command line in this process."""

    def run(line):
        try:
            code = main(line.split())
        except SystemExit as stop:
            code = stop.code
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def wine(tmp_path, monkeypatch):
    """Write train.csv and test.csv in a new working folder, and return their tables."""
    monkeypatch.chdir(tmp_path)
    data = load_wine()
    table = pd.DataFrame(data.data, columns=data.feature_names)
    table["grape"] = [["007", "NA", "red"][index] for index in data.target]
    table[::2].to_csv("train.csv", index=False)
    table[1::2].to_csv("test.csv", index=False)
    return table[::2], table[1::2]
