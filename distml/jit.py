"""How kernels are compiled: serial, without the GIL, and cached where that is possible."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numba.extending


def _compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compile_lazily(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        with suppress(RuntimeError):  # no cache folder is writable
            compiled.enable_caching()
        return compiled

    return compile_lazily


kernel = _compiler()

# Sums may be reordered, which lets them use vector lanes. Infinities keep their meaning.
vector_kernel = _compiler(fastmath={"reassoc", "contract", "nsz"})

# Callers leave out the first argument of an intrinsic, which its own type hints do not know.
intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic
