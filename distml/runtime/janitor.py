"""A small process that tidies up when the driver ends, even if the driver is killed outright.

It reads commands from a pipe, and runs them when the pipe closes. It is started as a script,
and imports only the standard library.
"""

import json
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Starting Python would take a core from a short command, which has next to nothing to leave behind.
_GRACE_SECONDS = 0.25


class Janitor:
    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> "subprocess.Popen[str]":
        with self._lock:
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-I", "-S", __file__, self._folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                text=True,
                start_new_session=True,  # out of the reach of Ctrl-C and a closed terminal
            )
            return self._process

    def run_at_end(self, command: list[str]) -> None:
        print(json.dumps(command), file=self.start().stdin, flush=True)

    def finish(self) -> None:
        if self._process is not None:
            self._process.communicate()


@contextmanager
def janitor_of(folder: Path) -> Iterator[Janitor]:
    """Yield the janitor who removes a folder, if this process does not live to do so."""
    janitor = Janitor(folder)
    timer = threading.Timer(_GRACE_SECONDS, janitor.start)
    timer.start()
    try:
        yield janitor
    finally:
        timer.cancel()
        timer.join()
        janitor.finish()


def _tidy_up(folder: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a batch system sends it to the whole job
    for command in [json.loads(line) for line in sys.stdin]:
        with suppress(OSError):
            subprocess.run(command, check=False)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _tidy_up(sys.argv[1])
