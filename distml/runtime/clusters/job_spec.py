"""The file that describes worker jobs, such as cluster/cluster.yaml."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from dask.utils import parse_bytes

from distml.core.options import check_choice, check_count

SYSTEMS = ("slurm", "pbs", "sge", "lsf")

# dask-jobqueue pastes these into the job script as they are.
_PASTED = ("account", "project", "queue", "walltime", "job_name")
_ONE_WORD = r"[\w@:.,+=/-]+"

# These would open the cluster, or hide its workers from the driver.
_RESERVED = ("scheduler", "name", "security", "protocol", "worker_command", "nanny")


class JobSpec(NamedTuple):
    """`options` are those of one dask-jobqueue job."""

    system: str
    n_jobs: int
    interface: str | None
    log_directory: str | None
    options: dict[str, Any]


def read_job_spec(source: str | os.PathLike[str] | Mapping[str, Any]) -> JobSpec:
    """Check a YAML file or a dict. An empty value leaves the choice to the batch system."""
    given = source if isinstance(source, Mapping) else _read_yaml(Path(source))
    options = {_plain(name): value for name, value in given.items() if value not in (None, "")}
    system, n_jobs = options.pop("system", "slurm"), options.pop("jobs", 1)
    check_choice("system", system, SYSTEMS)
    check_count("jobs", n_jobs)
    _check_size(options)
    for name in options.keys() & _PASTED:
        if not re.fullmatch(_ONE_WORD, str(options[name])):
            raise ValueError(f"{name} must be one word, not {options[name]!r}")
    if reserved := sorted(options.keys() & _RESERVED):
        raise ValueError(f"distml sets the worker jobs' {reserved[0]} itself; leave it out")
    interface, logs = options.pop("interface", None), options.pop("log_directory", None)
    return JobSpec(system, n_jobs, interface, logs, options)


def _check_size(options: dict[str, Any]) -> None:
    check_count("cores", options.setdefault("cores", 1))
    check_count("processes", options.setdefault("processes", options["cores"]))
    if options["cores"] % options["processes"]:
        raise ValueError("processes={processes} must divide cores={cores}".format(**options))
    memory = options.get("memory")
    if not isinstance(memory, str) or parse_bytes(memory) < 2**20:
        raise ValueError(f"memory must be each job's size, such as 16GB, not {memory!r}")


def _read_yaml(path: Path) -> dict[str, Any]:
    text = path.read_text(encoding="utf-8")
    try:
        values, spellings = yaml.safe_load(text), yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not YAML: {error}") from error
    if not isinstance(values, dict):
        raise ValueError(f"{path} must hold lines such as 'jobs: 4'")
    # YAML would read the wall time 4:00:00 as 14400, and the account 017 as 15.
    return {
        name: spellings[name] if _plain(name) in _PASTED and value is not None else value
        for name, value in values.items()
    }


def _plain(name: Any) -> str:
    """Accept the spellings of dask-jobqueue's own config files, and SLURM's word for a queue."""
    return "queue" if name == "partition" else str(name).replace("-", "_")
