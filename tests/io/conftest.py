from dataclasses import replace

import pytest

from distml.data.importers.formats import open_data
from distml.data.layout import Layout


@pytest.fixture(autouse=True)
def in_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def read():
    """Read files as the commands do, with the features in memory."""

    def read(*paths, **options):
        with open_data(paths, Layout(**options)) as data:
            return replace(data, X=data.X.to_numpy())

    return read
