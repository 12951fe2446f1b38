"""Project a job's time on many cores, from the CPU time of each of its tasks on one.

Whatever happens outside tasks is serial, and the driver starts one task at a time. Neither the GIL
nor memory bandwidth is seen, so this is an upper bound.
"""

import time
from collections import Counter
from graphlib import TopologicalSorter
from typing import NamedTuple

import dask
from dask.callbacks import Callback
from dask.utils import key_split

START_SECONDS = 1e-4


class Projection(NamedTuple):
    """`by_pass` has the projected seconds of each kind of pass."""

    serial_seconds: float
    by_pass: Counter
    n_passes: int

    @property
    def seconds(self):
        return self.serial_seconds + self.by_pass.total()


def project(job, n_cores):
    """Run a job on this thread, cut up as if for `n_cores`."""
    graphs = []

    def begin(_, state):
        graphs.append(({key: set(needs) for key, needs in state["dependencies"].items()}, {}))

    def before(key, *_):
        graphs[-1][1][key] = -time.process_time()

    def after(key, *_):
        graphs[-1][1][key] += time.process_time()

    stopwatch = Callback(start_state=begin, pretask=before, posttask=after)
    with dask.config.set(scheduler="sync", num_workers=n_cores), stopwatch:
        started = time.process_time()
        job()
        serial = time.process_time() - started
    by_pass = Counter()
    for needs, seconds in graphs:
        serial -= sum(seconds.values())
        by_pass[key_split(max(seconds, key=seconds.get))] += makespan(needs, seconds, n_cores)
    return Projection(serial, by_pass, len(graphs))


def makespan(needs, seconds, n_cores):
    """Give each task, as its inputs are ready, to the core that is free first."""
    order = TopologicalSorter({key: needs[key] & seconds.keys() for key in seconds})
    order.prepare()
    free, ends, clock = [0.0] * n_cores, {}, 0.0
    while order.is_active():
        ready = {key: max([0, *(ends.get(n, 0) for n in needs[key])]) for key in order.get_ready()}
        for key in sorted(ready, key=ready.get):
            core = free.index(min(free))
            clock = max(clock, free[core], ready[key]) + START_SECONDS
            free[core] = ends[key] = clock + seconds[key]
        order.done(*ready)
    return max(free)
