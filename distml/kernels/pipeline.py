"""numba's compiler, less the work whose result is never run or never matters.

It would optimise each part of a kernel and make machine code of it, only to do both again inside
the kernel. And it would optimise the entry point for Python, which is often the longer function.
"""

from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Kernel(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in filter(_is_entry_point, module.functions):
            function.attributes.add("noinline")
            function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        if not any(map(_is_entry_point, module.functions)):
            super()._optimize_functions(module)


def _is_entry_point(function: Any) -> bool:
    return function.name.startswith("_ZN7cpython")


class _Part(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        """Leave it to the kernels that link this in."""

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which keeps a copy for them
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = Linkage.available_externally
        super()._finalize_specific()


class Pipeline(Compiler):
    """Pass this to numba as `pipeline_class`."""

    def compile_extra(self, function: Any) -> Any:
        kind = _Part if self.state.flags.no_cpython_wrapper else _Kernel
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
