"""A small process that tidies up when the driver ends, even if the driver is killed outright.

It reads commands from a pipe, and runs them when the pipe closes. It is started as a script,
and imports only the standard library.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple


class Janitor(NamedTuple):
    pipe: IO[str]
    commands: list[list[str]]

    def run_at_end(self, command: list[str]) -> None:
        self.commands.append(command)
        print(json.dumps(command), file=self.pipe, flush=True)


@contextmanager
def private_folder(parent: str | os.PathLike[str] | None) -> Iterator[tuple[Path, Janitor]]:
    """Yield a new folder that only this user can read, and the janitor who will remove it."""
    if parent is not None:
        Path(parent).mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="distml-", dir=parent)).absolute()
    with subprocess.Popen(
        [sys.executable, "-I", "-S", __file__, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,  # out of the reach of Ctrl-C and a closed terminal
    ) as process:
        assert process.stdin is not None
        janitor = Janitor(process.stdin, [])
        try:
            yield folder, janitor
        finally:
            process.stdin.close()
            shutil.rmtree(folder, ignore_errors=True)  # the janitor may have been killed
            if not janitor.commands:  # a short job would wait longer for it to start than it ran
                process.kill()


def _tidy_up(folder: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a batch system sends it to the whole job
    for command in [json.loads(line) for line in sys.stdin]:
        with suppress(OSError):
            subprocess.run(command, check=False)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _tidy_up(sys.argv[1])
