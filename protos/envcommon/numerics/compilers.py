"""Numba pipelines for kernels and their callees, which nearly halve the compilation time.

By default, Numba optimizes each callee and generates machine code for it, once for each set of
caller flags. A `jitable` function is always inlined, so only the kernel needs those passes.
"""

from typing import Any

from llvmlite import binding
from numba.core import codegen, compiler

_callee_results: dict[tuple[Any, ...], Any] = {}


class _KernelLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, ll_module: Any) -> None:
        """Run no function passes before linking, since the module's pipeline includes them."""
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # Most loops are over a few actions, so unrolling them only adds branches.
        options = binding.create_pipeline_tuning_options(speed_level=3)
        options.loop_unrolling = False
        options.loop_interleaving = False
        builder = binding.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


class _CalleeLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """LLVM IR for linking into kernels, with no machine code of its own."""

    def _optimize_final_module(self) -> None:
        # Callers link `_shared_module`. LLVM emits no code for `available_externally` functions.
        self._shared_module = self._final_module.clone()
        for function in self._final_module.functions:
            if not function.is_declaration:
                self._shared_module.get_function(function.name).linkage = "linkonce_odr"
                function.linkage = "available_externally"


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), func.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(func)


class CalleeCompiler(compiler.Compiler):  # type: ignore[misc]
    def compile_extra(self, func: Any) -> Any:
        """Lower `func` once for each tuple of argument types."""
        key = func, tuple(self.state.args)
        if key not in _callee_results:
            self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), func.__qualname__)
            _callee_results[key] = super().compile_extra(func)
        # Each dispatcher stores its timers in `metadata`, and rejects a result that has them.
        return _callee_results[key]._replace(metadata={})
