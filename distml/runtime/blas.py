"""Hold BLAS at one thread: Dask supplies the parallelism, and threads would change the bits."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_limit = ExitStack()
_holders = 0
_controller = cache(ThreadpoolController)


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Limit BLAS until the last holder leaves, as overlapping limits would undo each other."""
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()
