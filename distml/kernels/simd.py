"""The one layer of vector code, for the inner loops that numba cannot vectorise by itself.

Vectors are LLVM's generic ones, which it maps to whatever the CPU has, so any width runs anywhere.
The width may decide how a kernel reads its arrays but never their layout, as they cross processes.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numpy.typing import DTypeLike

from distml.kernels.jit import intrinsic

CACHE_LINE = 64

_OVERRIDE = vars(config)["CPU_FEATURES"]  # set where numba is told to compile for another CPU
_FEATURES = get_host_cpu_features() if _OVERRIDE is None else _OVERRIDE
WIDE_VECTORS = "+avx512bw" in _FEATURES

I32, I64 = ir.IntType(32), ir.IntType(64)


class _Array(NamedTuple):
    kind: Any
    structure: Any


class Emitter:
    """LLVM's builder `op`, and the few verbs that vector code needs beyond it.

    An index is a sequence of int64 values or Python integers, and lanes lie along the last axis.
    """

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.op = context, builder

    def size(self, array: _Array, axis: int) -> Any:
        return self.op.extract_value(array.structure.shape, axis)

    def address(self, array: _Array, index: Sequence[Any]) -> Any:
        places = [I64(place) if isinstance(place, int) else place for place in index]
        return cgutils.get_item_pointer(self.context, self.op, *array, places)

    def item(self, array: _Array, index: Sequence[Any]) -> Any:
        return self.op.load(self.address(array, index))

    def load(self, array: _Array, index: Sequence[Any], count: int, element: Any = None) -> Any:
        """Read `count` lanes, widened if they are floats and `element` is a wider type."""
        stored = ir.VectorType(self.context.get_data_type(array.kind.dtype), count)
        vector = self.op.load(self._lanes_at(array, index, stored), align=1)
        if element is None or element == stored.element:
            return vector
        return self.op.fpext(vector, ir.VectorType(element, count))

    def store(self, array: _Array, index: Sequence[Any], vector: Any) -> None:
        self.op.store(vector, self._lanes_at(array, index, vector.type), align=1)

    def _lanes_at(self, array: _Array, index: Sequence[Any], vector: Any) -> Any:
        if array.kind.layout != "C":
            raise TypeError(f"vector code needs a C-contiguous array, not {array.kind}")
        return self.op.bitcast(self.address(array, index), vector.as_pointer())

    def spread(self, value: Any, count: int) -> Any:
        """Put one value in every lane."""
        first = self.op.insert_element(ir.VectorType(value.type, count)(None), value, I32(0))
        return self.pick([0] * count, first)

    def pick(self, lanes: Iterable[int], vector: Any, following: Any = None) -> Any:
        """Make a vector of some lanes of another, or of two that are laid end to end."""
        chosen = list(lanes)
        indices = ir.VectorType(I32, len(chosen))(chosen)
        return self.op.shuffle_vector(vector, following or vector, indices)

    def even_and_odd(self, vector: Any) -> list[Any]:
        return [self.pick(range(first, vector.type.count, 2), vector) for first in (0, 1)]

    def bits(self, flags: Any) -> Any:
        """Return an int64 whose bit i is lane i of a comparison."""
        return self.op.zext(self.op.bitcast(flags, ir.IntType(flags.type.count)), I64)

    def multiply_add(self, left: Any, right: Any, addend: Any) -> Any:
        """Round once where the CPU can, so the last bit depends on the CPU."""
        product = self.op.fmul(left, right, flags=["contract"])
        return self.op.fadd(product, addend, flags=["contract"])

    def zeros(self, element: Any, count: int) -> Any:
        """Return the address of a vector variable. LLVM keeps it in registers."""
        return cgutils.alloca_once_value(self.op, ir.VectorType(element, count)(None))

    def add_to(self, variable: Any, vector: Any) -> None:
        add = self.op.add if isinstance(vector.type.element, ir.IntType) else self.op.fadd
        self.op.store(add(self.op.load(variable), vector), variable)

    @contextmanager
    def loop(self, start: Any, stop: Any, step: int = 1) -> Iterator[Any]:
        with cgutils.for_range_slice(self.op, start, stop, I64(step)) as (index, _):
            yield index


def emitting(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `emit(emitter, *arguments)` into the code generator that an intrinsic returns."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def opened(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Tuple | types.UniTuple):
                return [*map(opened, kind.types, cgutils.unpack_tuple(builder, value))]
            is_array = isinstance(kind, types.Array)
            return (
                _Array(kind, context.make_array(kind)(context, builder, value))
                if is_array
                else value
            )

        return emit(Emitter(context, builder), *map(opened, signature.args, values))

    return generate


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """Return the position of the lowest bit that is set."""
    return types.int64(types.int64), emitting(lambda e, mask: e.op.cttz(mask, cgutils.true_bit))


def zeros_on_cache_lines(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """A vector load that straddles two cache lines costs two."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    padded = np.zeros(n_bytes + CACHE_LINE, np.uint8)
    start = -padded.ctypes.data % CACHE_LINE
    return padded[start : start + n_bytes].view(dtype).reshape(shape)
