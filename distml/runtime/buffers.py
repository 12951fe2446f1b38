"""Large working arrays. The memory budget decides where they are held, and so changes no bit."""

import math
import mmap
import tempfile

import numpy as np

from distml.runtime.scratch import scratch_dir
from distml.runtime.settings import fits, setting


def new_buffer(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Return an empty array: in memory, or past a budget that the user set, in a scratch file."""
    n_bytes = math.prod(shape) * dtype.itemsize
    if not setting("memory-budget") or fits(n_bytes):
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile(dir=scratch_dir()) as file:
        # Written out, so that a full disk raises here and is no bus error later.
        file.writelines(bytes(mmap.PAGESIZE) for _ in range(0, n_bytes, mmap.PAGESIZE))
        file.flush()
        return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), n_bytes))


def release(buffer: np.ndarray) -> None:
    """Hand a scratch file's pages back to the system, which keeps their contents."""
    if isinstance(buffer.base, mmap.mmap):
        buffer.base.madvise(mmap.MADV_DONTNEED)
