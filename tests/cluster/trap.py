"""Stop a worker inside one of a fit's tasks, so that a fault is sure to strike work in progress.

The fit cannot end until that task is done again elsewhere, or the worker is released. Workers
load this file as a Dask preload script.
"""

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path


def trap_at(after, *, n_workers=1, node=None, files="*"):
    """Return the environment that stops the first task to start once the log matches `after`.

    No task starts until `n_workers` are connected. With `node`, only that node's are stopped, and
    with the pattern `files`, none until such a file exists.
    """
    Path("trap").mkdir()
    plan = {
        "folder": str(Path.cwd()),
        "after": after,
        "n_workers": n_workers,
        "node": node,
        "files": files,
    }
    return {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([__file__]), "TRAP": json.dumps(plan)}


def release():
    Path("trap/released").touch()


def dask_setup(worker):
    plan, pool = json.loads(os.environ["TRAP"]), worker.executors["default"]
    submit = pool.submit

    def guarded(function, *arguments):
        keys = [str(task.key) for task in list(worker.state.executing)]
        if keys and not keys[0].startswith("int-"):  # which only asks for a worker
            stop_if_due({"pid": os.getpid(), "address": worker.address, "task": keys[0]}, **plan)
        return function(*arguments)

    pool.submit = lambda *call: submit(guarded, *call)


def stop_if_due(victim, folder, after, n_workers, node, files):
    def is_logged(pattern):
        logs = [*Path(folder).glob("*.out"), *Path(folder).glob("*.log")]
        return any(re.search(pattern, log.read_text()) for log in logs)

    while not is_logged(f"workers connected: {n_workers}" if n_workers > 1 else ""):
        time.sleep(0.05)
    is_due = is_logged(after) and any(Path(folder).glob(files))
    if is_due and node in (None, os.environ.get("SLURMD_NODENAME")):
        with suppress(FileExistsError):  # there is only one victim
            Path(folder, "trap/victim").symlink_to(json.dumps(victim))
            while not Path(folder, "trap/released").exists():
                time.sleep(0.05)
