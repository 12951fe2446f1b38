"""A process that holds one library's contenders, and times their steps on request."""

import ctypes
import gc
import pickle
import signal
import statistics
import sys
import time
import warnings
from contextlib import nullcontext, suppress
from multiprocessing.connection import Connection

# A step is repeated until it has taken this long, as one short call mostly times cold caches.
_SHORTEST_SECONDS = 0.02
_LIBC, _PR_SET_PDEATHSIG = ctypes.CDLL(None), 1
_jobs, _answers = {}, []


def open_job(label, job, path):
    _jobs[label] = job(path)


def close_jobs():
    _jobs.clear()
    _answers.clear()
    gc.collect()


def warm_up(job, names, path):
    """Load libraries and compiled kernels, and start any pool of processes."""
    for step in map(job(path).get, names):
        step.prepare()
        step.run()
    gc.freeze()  # or the collection after each race would search every imported module


def release_memory():
    """Hand freed memory back, or the next step could reuse it unseen."""
    _LIBC.malloc_trim(0)


def time_step(label, name):
    """Return the median seconds of a step, or None if compiling spoilt the run."""
    step, seconds, compiling = _jobs[label][name], [], []
    events = sys.modules.get("numba.core.event")
    with events.install_timer("numba:compiler_lock", compiling.append) if events else nullcontext():
        deadline = time.perf_counter() + _SHORTEST_SECONDS
        while not seconds or time.perf_counter() < deadline:
            _answers.clear()
            step.prepare()
            if step.output:
                step.output.unlink(missing_ok=True)
            started = time.perf_counter()
            _answers.append(step.run())
            seconds.append(time.perf_counter() - started)
    has_imported_numba = events is not sys.modules.get("numba.core.event")
    is_spoilt = has_imported_numba or sum(compiling) > 0.03 * sum(seconds)
    return None if is_spoilt else statistics.median(seconds)


def check_step(label, name):
    return _jobs[label][name].check(_answers.pop())


def blas_kernels():
    from timing import blas_kernels

    return blas_kernels()


def serve(descriptor):
    """Answer each request with (result, failure) until the driver hangs up."""
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # a killed driver must leave nothing running
    warnings.simplefilter("ignore")
    connection = Connection(descriptor)
    with suppress(EOFError):
        while request := connection.recv_bytes():
            try:
                function, arguments = pickle.loads(request)
                connection.send((function(*arguments), None))
            except Exception as error:
                connection.send((None, f"{type(error).__name__}: {error}"))
