"""How kernels are compiled: serial, without the GIL, and cached where that is possible.

Compiling is most of a first run. NumPy's functions and array expressions each add 0.1 to 1 s to a
kernel, so allocate and reduce outside it, and keep it to loops over scalars.
"""

from collections.abc import Callable
from typing import Any

import numba
import numba.extending

from distml.kernels.cache import keep_on_disk
from distml.kernels.pipeline import Pipeline

_COMMON: dict[str, Any] = {
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": Pipeline,
}


def _compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    return lambda function: keep_on_disk(numba.njit(nogil=True, **_COMMON, **options)(function))


kernel = _compiler()

# For inner loops that allocate nothing: counting references to arrays would take half their time.
lean_kernel = _compiler(_nrt=False, fastmath=False)

# Sums may be reordered, which lets them use vector lanes. Infinities keep their meaning.
vector_kernel = _compiler(fastmath={"reassoc", "contract", "nsz"})

# For values that are known to be finite, as least and greatest only then use vector lanes.
finite_kernel = _compiler(_nrt=False, fastmath=True)

# A part of other kernels that allocates nothing. To Python it stays a plain function.
inner_kernel: Callable[[Callable[..., Any]], Any] = numba.extending.register_jitable(
    _nrt=False, fastmath=False, forceinline=True, **_COMMON
)

# The same for a long part that is called in several places, and so is better compiled once.
subroutine: Callable[[Callable[..., Any]], Any] = numba.extending.register_jitable(
    _nrt=False, fastmath=False, **_COMMON
)

# Callers leave out the first argument of an intrinsic, which its own type hints do not know.
intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic
