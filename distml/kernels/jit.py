"""How kernels are compiled: serial, without the GIL, and cached where that is possible."""

from collections.abc import Callable
from typing import Any

import numba
import numba.extending
import numba.np.unsafe.ndarray

from distml.kernels.cache import KernelCache


def _compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compile_lazily(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
        compiled._cache = KernelCache(compiled)
        return compiled

    return compile_lazily


kernel = _compiler()

# For inner loops that allocate nothing: counting references to arrays would take half their time.
inner_kernel = _compiler(_nrt=False, fastmath=False, forceinline=True)

# Sums may be reordered, which lets them use vector lanes. Infinities keep their meaning.
vector_kernel = _compiler(fastmath={"reassoc", "contract", "nsz"})

# For values that are known to be finite, as least and greatest only then use vector lanes.
finite_kernel = _compiler(_nrt=False, fastmath=True)

# Callers leave out the first argument of an intrinsic, which its own type hints do not know.
intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic
to_fixed_tuple: Callable[[Any, int], Any] = numba.np.unsafe.ndarray.to_fixed_tuple  # type: ignore[assignment]
