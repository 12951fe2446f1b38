"""A process that holds one library's contenders, and times their steps on request."""

import ctypes
import gc
import pickle
import statistics
import sys
import time
import warnings
from contextlib import nullcontext, suppress
from multiprocessing.connection import Connection

# A step is repeated until it has taken this long, as one short call mostly times cold caches.
_SHORTEST_SECONDS = 0.02
_jobs = {}


def open_job(label, job, path):
    _jobs[label] = job(path)


def close_jobs():
    _jobs.clear()
    gc.collect()
    gc.freeze()  # so that the next collection does not search the modules again


def warm_up(job, path):
    """Load libraries and compiled kernels, and start any pool of processes."""
    for step in job(path).values():
        step.run()


def release_memory():
    """Hand freed memory back, or the next step could reuse it unseen."""
    ctypes.CDLL(None).malloc_trim(0)


def time_step(label, name):
    """Return the median seconds of a step, or None if compiling spoilt the run."""
    step, seconds, compiling = _jobs[label][name], [], []
    events = sys.modules.get("numba.core.event")
    with events.install_timer("numba:compiler_lock", compiling.append) if events else nullcontext():
        while sum(seconds) < _SHORTEST_SECONDS:
            _jobs["answer"] = None
            started = time.perf_counter()
            _jobs["answer"] = step.run()
            seconds.append(time.perf_counter() - started)
    return None if sum(compiling) > 0.03 * sum(seconds) else statistics.median(seconds)


def check_step(label, name):
    return _jobs[label][name].check(_jobs.pop("answer"))


def blas_kernels():
    from timing import blas_kernels

    return blas_kernels()


def serve(descriptor):
    """Answer each request with (result, failure) until the driver hangs up."""
    warnings.simplefilter("ignore")
    connection = Connection(descriptor)
    with suppress(EOFError):
        while request := connection.recv_bytes():
            try:
                function, arguments = pickle.loads(request)
                connection.send((function(*arguments), None))
            except Exception as error:
                connection.send((None, f"{type(error).__name__}: {error}"))
