"""A bad option is reported before the data is read, which can take long or wait for a cluster."""

from pathlib import Path

import pytest

from distml.catalog import ESTIMATORS

COMMANDS = [entry.command for entry in ESTIMATORS.values() if entry.command]
FLAGS = {"knn": "--n-neighbors", "oasis": "--n-triplets", "auto": "--n-folds"}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_bad_option_comes_before_bad_data(run, command):
    Path("d.parquet").write_text("not a table")
    flag = FLAGS.get(command, "--tol")
    error = run(f"train {command} d.parquet {flag} -1 -o m.h5").err
    assert f"{flag[2:].replace('-', '_')} must be" in error
