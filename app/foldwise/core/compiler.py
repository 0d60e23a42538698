"""The one way that kernels are compiled, and the cache that keeps them between runs."""

import hashlib
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

# Sums may be reordered and fused, so that loops vectorise; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
_IMPORT = re.compile(r"^from ([\w.]+) import (\([^)]*\)|.*)", re.MULTILINE)


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, cache on disk where there is room, and run without the GIL."""
    kernel = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    # numba raises this if no folder is writable. Each process then compiles for itself.
    with suppress(RuntimeError):
        kernel._cache = _KernelCache(function)
    return cast(Function, kernel)


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, keyed on every file that the kernel can reach.

    numba watches the kernel's own file alone, though it compiles in the kernels and constants of
    others, so an upgrade that changed only those would leave the old code running.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _source_stamp(function.__module__)
        self._cache_file = _CacheIndex(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # A full disk costs the next process a compilation, no more.
            super().save_overload(signature, result)


class _CacheIndex(IndexDataCacheFile):  # type: ignore[misc]
    def _load_index(self) -> Any:
        """numba unpickles an outdated index too, whose argument types may since have moved."""
        try:
            return super()._load_index()
        except AttributeError, ImportError:
            return {}


@cache
def _source_stamp(module: str) -> bytes:
    """Hash the module and all that it imports from its own package, directly or not."""
    root = Path(sys.modules[module.partition(".")[0]].__path__[0]).parent
    digests, waiting = {}, [module]
    while waiting:
        if (name := waiting.pop()) not in digests:
            digests[name], imports = _read_module(root, name)
            waiting += imports
    return hashlib.sha256(b"".join(sorted(digests.values()))).digest()


@cache
def _read_module(root: Path, module: str) -> tuple[bytes, list[str]]:
    """Return its digest, and the names that it imports. A name that is no module has neither."""
    path = root.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    if not path.is_file():
        return b"", []
    source, imports = path.read_bytes(), []
    for parent, names in _IMPORT.findall(source.decode()):
        if parent.partition(".")[0] == module.partition(".")[0]:
            imports += [parent, *(f"{parent}.{name}" for name in re.findall(r"\b[a-z]\w*", names))]
    return hashlib.sha256(source).digest(), imports
