"""Output that is cut short is an error, whichever writer it goes through."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest


def limit_file_size(n_bytes):
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (n_bytes, resource.getrlimit(resource.RLIMIT_FSIZE)[1])
    )


@pytest.mark.parametrize(
    ("line", "unbuffered"), [("predict model.h5 test.h5", "1"), ("--help", "1"), ("--help", "")]
)
def test_standard_output(run, line, unbuffered):
    run("train knn train.csv --label grape -o model.h5")
    run("import test.csv --label grape -o test.h5")
    assert len(run(line).out) > 200
    with Path("out.txt").open("w") as out:
        ended = subprocess.run(
            [sys.executable, "-B", "-m", "distml", *line.split()],
            stdout=out,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
            preexec_fn=lambda: limit_file_size(200),
        )
    assert ended.returncode == 2
    assert ended.stderr.endswith("error: cannot write to standard output: File too large\n")


@pytest.mark.parametrize("output", ["a.csv", "a.csv.gz", "a.parquet", "a.h5", "a.html"])
def test_a_file_that_lacks_only_its_last_bytes(run, output):
    run("train knn train.csv --label grape -o model.h5")
    line = f"{'report' if 'html' in output else 'predict'} model.h5 test.csv -o {output}"
    assert run(line).code == 0
    whole, before = Path(output).read_bytes(), set(Path().iterdir())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        limit_file_size(len(whole) - 20)
        ended = run(line)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ended.code == 2
    assert "File too large" in ended.err
    assert (Path(output).read_bytes(), set(Path().iterdir())) == (whole, before)
