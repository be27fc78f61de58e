"""Compilation with Numba, which is imported only when a kernel is about to run.

Functions marked `jitable` remain Python functions, so they are cheap to import and can be called
from tests. They may call each other, but may not allocate arrays. `compile_kernel` compiles an
entry point.
"""

import contextlib
import functools
import logging
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any, cast

from envcommon.numerics import intrinsics
from envproto.errors import Unsupported

# `_nrt` is off because reference counting of the arrays costs more than the arithmetic.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}

_jitable: set[Callable[..., Any]] = set()
_registered: set[Callable[..., Any]] = set()
_lock = threading.Lock()
log = logging.getLogger(__name__)


def jitable[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call `function`. It is inlined, which keeps tuples of arrays off the stack."""
    _jitable.add(function)
    return function


@jitable
def cast_int64(number: Any) -> int:
    """Convert `number` to a 64-bit integer. In a kernel, `int()` keeps the original width."""
    widened: int = 0 + number
    return widened


def compile_kernel[Function: Callable[..., Any]](
    function: Function, variant: object = ""
) -> Function:
    """Compile `function`, which then releases the GIL and is cached on disk.

    Args:
        function: The kernel. Its cache key covers all the code and constants that it can reach,
            and the types of its arguments.
        variant: Any further value that the cache key should cover.

    Raises:
        Unsupported: Numba's compiler is disabled by NUMBA_DISABLE_JIT.
    """
    with _lock:
        numba = _import_numba()
        from envcommon.numerics.compilers import CalleeCompiler, KernelCompiler
        from envcommon.numerics.kernel_cache import KernelCache, resolve_lazy_imports

        resolve_lazy_imports(cast(FunctionType, function))
        for pending in _jitable - _registered:
            numba.extending.register_jitable(
                forceinline=True, pipeline_class=CalleeCompiler, **_OPTIONS
            )(pending)
            _registered.add(pending)
    kernel = numba.njit(nogil=True, pipeline_class=KernelCompiler, **_OPTIONS)(function)
    dependencies = str(variant), _OPTIONS, intrinsics.register_intrinsics, KernelCompiler
    with contextlib.suppress(RuntimeError):  # No directory is writable: compile in every process.
        kernel._cache = KernelCache(cast(FunctionType, function), dependencies)
    return cast(Function, kernel)


@functools.cache
def _import_numba() -> Any:
    import numba
    import numba.core.event
    import numba.extending

    if numba.config.DISABLE_JIT:
        raise Unsupported(
            "NUMBA_DISABLE_JIT is set, but envserver's kernels run only when compiled: they rely "
            "on record fields and fixed-width integers. Unset NUMBA_DISABLE_JIT."
        )
    intrinsics.register_intrinsics(numba)
    hooks = {"on_start": lambda *_: _log_compilation(), "on_end": lambda *_: None}
    listener_class = type("CompilationListener", (numba.core.event.Listener,), hooks)
    numba.core.event.register("numba:compile", listener_class())
    return numba


@functools.cache
def _log_compilation() -> None:
    log.info("Compiling. This takes a few seconds, the first time only.")
