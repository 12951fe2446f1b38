"""Compiled kernels on disk, each under a hash of all the source that went into it.

numba's own cache looks only at a kernel's file, so a caller would keep the old code and constants
of what it uses from other files. Here a stale, damaged or unwritable entry is just a miss. Of the
processes that miss at once, one compiles while the others wait for it.
"""

import hashlib
import logging
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any
from uuid import uuid4

import locket
import numba
import numpy as np
from numba.core import serialize, types
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.compiler_lock import global_compiler_lock

logger = logging.getLogger("distml")

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_COMPILING_MODULES = ("distml.kernels.jit", "distml.kernels.pipeline")

# A lock ends with its process, so only one that is stopped makes others wait this long.
_WAIT_SECONDS = 30
_UNUSED_SECONDS = 30 * 24 * 3600


def keep_on_disk(dispatcher: Any) -> Any:
    """Give a numba function this cache."""
    dispatcher._cache = KernelCache(dispatcher)
    dispatcher.compile = dispatcher._cache.compile
    return dispatcher


class KernelCache(NullCache):
    """The part of numba's cache interface that a dispatcher calls."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher, self._locks = dispatcher, ExitStack()
        _source_hash(dispatcher.py_func.__module__)  # now, as the file may change under a long job

    def compile(self, signature: Any) -> Any:
        """Let numba load or compile, and then drop any lock, as it says nothing if it fails."""
        with global_compiler_lock, self._locks:
            return type(self._dispatcher).compile(self._dispatcher, signature)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError, RuntimeError):  # the second says that no folder is writable
            storage, path = self._locate(signature, context.codegen())
            if (payload := _read_whole(path)) is None:
                _announce()
                self._lock(path.with_suffix(".lock"))
                payload = _read_whole(path)
            if payload is not None:
                return storage.rebuild(context, pickle.loads(payload))
        _announce()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, RuntimeError):
            storage, path = self._locate(signature, compiled.codegen)
            _remove_unused(path.parent)
            if storage.check_cachable(compiled):
                payload = serialize.dumps(storage.reduce(compiled))
                _write_whole(path, hashlib.sha256(payload).digest() + payload)

    def _lock(self, path: Path) -> None:
        self._locks.callback(_remove, path)
        with suppress(OSError, locket.LockError):  # without the lock, work is only repeated
            self._locks.enter_context(locket.lock_file(path, timeout=_WAIT_SECONDS))

    def _locate(self, signature: Any, codegen: Any) -> tuple[Any, Path]:
        function = self._dispatcher.py_func
        storage = CompileResultCacheImpl(function)
        # Names say what a file holds, so installations can share NUMBA_CACHE_DIR.
        folder = os.environ.get("NUMBA_CACHE_DIR") or storage.locator.get_cache_path()
        versions = sys.version, numba.__version__, np.__version__, codegen.magic_tuple()
        facts = [repr(versions), *map(_source_hash, _COMPILING_MODULES)]
        facts += _ingredients((self._dispatcher, signature), set())
        digest = hashlib.sha256("\n".join(facts).encode()).hexdigest()[:32]
        return storage, Path(folder, f"{function.__module__}.{function.__name__}-{digest}.nbc")


@cache
def _announce() -> None:
    logger.info("compiling for this CPU, which takes a few seconds the first time")


@cache
def _remove_unused(folder: Path) -> None:
    """Clear out what no process has read for a month, such as the kernels of older versions."""
    for path in folder.glob("distml.*-" + 32 * "[0-9a-f]" + ".*"):
        with suppress(OSError):
            if time.time() - path.stat().st_mtime > _UNUSED_SECONDS:
                path.unlink()


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _read_whole(path: Path) -> bytes | None:
    """Return an entry if it is there and sound, and mark it as used."""
    content = b""
    with suppress(OSError):
        content = path.read_bytes()
        os.utime(path)
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == hashlib.sha256(payload).digest() else None


def _write_whole(path: Path, content: bytes) -> None:
    partial = path.with_suffix(f".{uuid4().hex}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _ingredients(value: Any, seen: set[int]) -> Iterator[str]:
    """Describe a value, and whatever compiling it would look at."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from _ingredients(item, seen)
    elif isinstance(value, types.BaseTuple):  # the type of an argument, whose name omits its fields
        yield from _ingredients([getattr(value, part, ()) for part in ("fields", "types")], seen)
        yield str(value)
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}{value.tobytes().hex()}"
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif not callable(value) or isinstance(value, types.Type):
        yield str(value)
    elif id(value) not in seen:
        seen.add(id(value))
        yield from _definition(value, seen)


def _definition(value: Callable[..., Any], seen: set[int]) -> Iterator[str]:
    """Follow a kernel, intrinsic, function or class of ours into the names that it uses."""
    yield _options(value)
    value = getattr(value, "__wrapped__", value)
    module = getattr(value, "__module__", None) or ""
    yield f"{module}.{getattr(value, '__qualname__', type(value).__name__)}"
    if not module.startswith("distml."):
        return
    yield _source_hash(module)
    if isinstance(value, FunctionType):
        used = [value.__globals__[n] for n in _names(value.__code__) if n in value.__globals__]
        yield from _ingredients((used, value.__defaults__), seen)
    elif isinstance(value, type):
        yield from _ingredients([v for v in vars(value).values() if type(v) is FunctionType], seen)


def _options(value: Any) -> str:
    options = getattr(value, "targetoptions", {})
    return repr({name: sorted(v) if isinstance(v, set) else v for name, v in options.items()})


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@cache
def _source_hash(module: str) -> str:
    path = sys.modules[module].__file__
    loader: Any = sys.modules[module].__loader__
    return hashlib.sha256(loader.get_data(path)).hexdigest()
