"""Hold BLAS at one thread: Dask supplies the parallelism, and threads would change the bits."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController


class _Limit:
    """Lasts until the last holder leaves, as overlapping limits would undo each other."""

    def __init__(self, *, per_thread: bool) -> None:
        self._libraries = [each for each in _libraries() if _is_per_thread(each) == per_thread]
        self._lock, self._n_holders = threading.Lock(), 0
        self._found: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if self._n_holders == 0:
                self._found = [library.get_num_threads() for library in self._libraries]
                self._set([1] * len(self._libraries))
            self._n_holders += 1

    def __exit__(self, *_: Any) -> None:
        with self._lock:
            self._n_holders -= 1
            if self._n_holders == 0:
                self._set(self._found)

    def lift(self) -> None:
        if self._n_holders:
            self._set(self._found)

    def _set(self, counts: list[int]) -> None:
        for library, count in zip(self._libraries, counts, strict=True):
            # The public setter of threadpoolctl 3.8 obeys one thread only, and ours is not always
            # that one: the first and last holders differ, or the host has a limit of its own.
            getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _is_per_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


_process: dict[str, _Limit] = {}
_thread = threading.local()


@contextmanager
def single_blas_thread() -> Iterator[None]:
    """Limit BLAS inside, and leave it as it was found."""
    if not hasattr(_thread, "limit"):
        _thread.limit = _Limit(per_thread=True)
    shared = _process.get("limit") or _process.setdefault("limit", _Limit(per_thread=False))
    with shared, _thread.limit:
        yield


def _after_fork() -> None:
    """The other threads that held the limit are gone, and will never release it."""
    if limit := _process.pop("limit", None):
        limit.lift()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
