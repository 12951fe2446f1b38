"""What batch workers connect to: a scheduler in this process, its keys and a shared folder."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import dask.config
from distributed import Scheduler, Security, SpecCluster

from distml.core.errors import ClusterError
from distml.runtime.janitor import Janitor
from distml.runtime.scratch import watched_folder

# TLS does not cover Dask's HTTP ports, which cannot be turned off. They are left nothing to serve.
LOOPBACK_HTTP = "127.0.0.1:0"

_WORKER_SETTINGS = {
    "distributed.worker.http.routes": [],
    # A worker with one thread that pauses for lack of memory may never go on. A restart frees it.
    "distributed.worker.memory.pause": False,
    "distributed.worker.profile.enabled": False,
}
DASK_SETTINGS = _WORKER_SETTINGS | {
    "distributed.scheduler.http.routes": [],
    # Every task on a dying worker is blamed for it, and Dask gives up on one after three deaths.
    "distributed.scheduler.allowed-failures": 10,
    # Each sweep needs the copies of cached rows again, which the manager would have dropped.
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.work-stealing-interval": "100ms",
}

_QUOTED_LOG_BYTES = 2000


class Head(NamedTuple):
    """`folder` is readable by this user alone. It holds the keys, logs and scratch files."""

    cluster: SpecCluster
    folder: Path
    janitor: Janitor
    interface: str | None

    @property
    def address(self) -> str:
        return self.cluster.scheduler_address

    def worker_flags(self) -> list[str]:
        """Return the flags of `dask worker` that keep its ports closed to strangers."""
        certificate, key = str(self.folder / "certificate.pem"), str(self.folder / "key.pem")
        tls = ["--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key]
        http = ["--no-dashboard", "--dashboard-address", LOOPBACK_HTTP]
        network = ["--interface", self.interface] if self.interface else []
        return ["--protocol", "tls", *tls, *http, *network]

    def worker_names(self) -> list[str]:
        """Name the workers that are connected now."""
        return [str(info["name"]) for info in list(self.cluster.scheduler_info["workers"].values())]


@contextmanager
def open_head(parent: Path, interface: str | None) -> Iterator[Head]:
    """Start a scheduler that only the holders of a new key can talk to."""
    security = Security.temporary()
    network = {"interface": interface} if interface else {"host": socket.gethostname()}
    options = {"protocol": "tls", "security": security, "dashboard_address": LOOPBACK_HTTP}
    scheduler = {"cls": Scheduler, "options": options | network | {"port": 0}}
    with watched_folder(parent) as (folder, janitor):
        janitor.start()  # the folder is about to hold keys
        keys = {"certificate.pem": security.tls_worker_cert, "key.pem": security.tls_worker_key}
        for name, text in keys.items():
            (folder / name).touch(0o600)
            (folder / name).write_text(text)
        try:
            cluster = SpecCluster(
                scheduler=scheduler, security=security, silence_logs=logging.CRITICAL
            )
        except RuntimeError as error:
            raise ClusterError(f"the scheduler did not start: {error.__cause__}") from error
        with cluster:
            yield Head(cluster, folder, janitor, interface)


def worker_environment() -> dict[str, str]:
    """Spell the workers' settings as the variables that Dask reads."""
    return {
        f"DASK_{name.replace('.', '__').upper()}": repr(dask.config.get(name))
        for name in _WORKER_SETTINGS
    }


def last_words(log: Path) -> str:
    """Quote the end of a worker's log, which is where it says why it failed."""
    if not log.exists():
        return f"it wrote no log, so its node may not see {log.parent}"
    lines = log.read_bytes()[-_QUOTED_LOG_BYTES:].decode(errors="replace").splitlines()
    telling = [line.strip() for line in lines if line.strip() and " - INFO - " not in line]
    return f"its log ends: {' | '.join(telling[-3:])}" if telling else "its log tells of no error"
