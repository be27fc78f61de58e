"""The disk cache of compiled kernels, keyed by the code as it is loaded.

Numba's own cache keys on the kernel's file and line, so it misses edits to callees and constants.
Only its choice of directory and its serialization are used here.
"""

import contextlib
import hashlib
import pickle
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType
from typing import Any

import llvmlite
import numba
from numba.core import caching, config, serialize, types
from numba.core.runtime import rtsys

from envcommon.source_hash import ValueHasher

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_MAX_ENTRIES_PER_KERNEL = 256
_LIBRARY_PACKAGES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}

_compiled_digests: dict[FunctionType, str] = {}
"""Each function's digest when this process first compiled it. Numba then reuses that code."""


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One checksummed file for each version of `function` and each signature.

    Args:
        function: The kernel, as a Python function.
        dependencies: Any other values that affect the generated code.

    Raises:
        RuntimeError: No cache directory is writable.
    """

    def __init__(self, function: FunctionType, dependencies: object) -> None:
        self._function = function
        self._dependencies = dependencies
        self._serializer: Any = caching.CompileResultCacheImpl(function)
        self._pending_path: Path | None = None

    @property
    def cache_path(self) -> str:
        return str(self._serializer.locator.get_cache_path())

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the compiled kernel, or None. Numba then compiles it under the same lock."""
        # Cached code needs only the runtime's symbols. Numba's `refresh` would take 0.3 s more.
        rtsys.initialize(target_context)
        hasher = ValueHasher(_should_expand)
        target = (
            (sys.implementation.cache_tag, numba.__version__, llvmlite.__version__),
            (target_context.codegen().magic_tuple(), getattr(config, "BOUNDSCHECK", None)),
        )
        signature = tuple(component for argument in sig for component in _describe_type(argument))
        digest = hasher.hash_value((self._function, self._dependencies, signature, target))
        # Symbols are named after the function, and those of two kernels must not collide.
        self._function.__qualname__ = f"{self._function.__name__}_{digest}"
        path = Path(self.cache_path, f"{self._function.__qualname__}.nbc")
        with contextlib.suppress(OSError, ImportError, AttributeError):  # A class may have moved.
            content = path.read_bytes()
            checksum = content[:_CHECKSUM_BYTES]
            payload = content[_CHECKSUM_BYTES:]
            if checksum == hashlib.sha256(payload).digest():
                return self._serializer.rebuild(target_context, pickle.loads(payload))
        self._pending_path = path if _record_compilation(hasher.functions) else None
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        path = self._pending_path
        self._pending_path = None
        if path is None or not self._serializer.check_cachable(cres):
            return
        payload = serialize.dumps(self._serializer.reduce(cres))
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex}.tmp")
        with contextlib.suppress(OSError):  # On a full disk, compile in every process.
            try:
                temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
                temporary_path.replace(path)
            finally:
                temporary_path.unlink(missing_ok=True)
            self._delete_oldest_entries(path.parent)

    def _delete_oldest_entries(self, directory: Path) -> None:
        """Each edit and upgrade adds entries. A deleted one that is still in use is recompiled."""
        paths = directory.glob(f"{self._function.__name__}_*.nbc")
        for path in sorted(paths, key=lambda path: path.stat().st_mtime)[:-_MAX_ENTRIES_PER_KERNEL]:
            path.unlink()


def resolve_lazy_imports(function: FunctionType) -> None:
    """Import all that `function` can reach. Numba reads globals without resolving them."""
    if sys.version_info >= (3, 15):
        ValueHasher(_should_expand).hash_value(function)


def _should_expand(module_name: str) -> bool:
    package_name = module_name.partition(".")[0]
    return package_name == "__main__" or package_name not in _LIBRARY_PACKAGES


def _describe_type(numba_type: Any) -> Iterator[object]:
    """The name of a type omits the fields of a named tuple and the members of an enum."""
    yield str(numba_type)
    if instance_class := getattr(numba_type, "instance_class", None):
        yield instance_class.__module__, instance_class
    if isinstance(numba_type, types.BaseTuple):
        for member_type in numba_type.types:
            yield from _describe_type(member_type)


def _record_compilation(functions: list[FunctionType]) -> bool:
    """Return False if a constant has been reassigned since one of `functions` was compiled."""
    digests = {function: ValueHasher(_should_expand).hash_value(function) for function in functions}
    _compiled_digests.update(digests | _compiled_digests)
    return digests.items() <= _compiled_digests.items()
