"""Set the durations that `distml train` announces beside those of real fits, in CPU seconds.

python benchmarks/durations.py DATA [--rows N] [--learners lmnn lmgmm ...]
"""

import argparse
import time

import dask
import numpy as np

import distml
from distml.app.workflow.durations import Size, cpu_seconds
from distml.app.workflow.parts import subset
from distml.app.workflow.steps import fit_steps
from distml.app.workflow.training import learner_steps
from distml.catalog import ESTIMATORS
from distml.data.inputs import as_rows

LEARNERS = {e.command: name for name, e in ESTIMATORS.items() if e.command not in (None, "auto")}


def measured(command, data):
    started = time.process_time()
    fit_steps(learner_steps(LEARNERS[command], {}), data.X, data)
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--rows", type=int, help="take only the first so many")
    parser.add_argument("--learners", nargs="+", default=list(LEARNERS))
    arguments = parser.parse_args()
    dask.config.set(num_workers=1)
    whole = distml.read_data(arguments.data)
    whole = distml.Dataset(as_rows(whole.X), whole.y, whole.groups, whole.lengths)
    data = subset(whole, np.arange(len(whole.X))[: arguments.rows])
    size = Size(*data.X.shape, len(set(data.y.tolist())))
    print(f"{size}\n\n| Learner | Expected | Measured |\n|---|---|---|")
    for command in arguments.learners:
        measured(
            command, subset(data, np.arange(0, size.rows, max(1, size.rows // 300)))
        )  # compiles
        expected = sum(cpu_seconds(step, size) for step in learner_steps(LEARNERS[command], {}))
        print(f"| {command} | {expected:.1f} | {measured(command, data):.1f} |", flush=True)


if __name__ == "__main__":
    main()
