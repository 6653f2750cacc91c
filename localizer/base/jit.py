"""The one way that kernels are compiled, and the cache that keeps them between runs.

numba stamps a cached kernel with its own file only, so it would go on running an old copy of a
callee that has changed in another file. Here the stamp is a digest of the whole package's source.
"""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

import numpy as np
from numba import njit
from numba.core import caching, config, event

log = logging.getLogger(__name__)

F = TypeVar("F", bound=Callable[..., object])

# Reordering sums lets loops vectorize. NaN and infinity keep their meaning.
_ARITHMETIC = {"reassoc", "contract", "arcp", "nsz"}

# Inside a kernel: an int32 or a literal made a plain integer, or its callee is compiled again.
as_int = cast(Callable[[object], int], np.int64)


@cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _PackageCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        # Kernels that check their bounds are other code, so they get files of their own.
        name = self._impl.filename_base + ".checked" * bool(vars(config)["BOUNDSCHECK"])
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, name, _source_digest())


@cache
def _say_uncached() -> None:
    log.warning(
        "No folder for compiled kernels is writable, so every start compiles them again. "
        "Set NUMBA_CACHE_DIR to one that is."
    )


def has_cache() -> bool:
    """Say whether every kernel so far has found a folder to be kept in."""
    return not _say_uncached.cache_info().currsize


def kernel(function: F) -> F:
    """Compile on first use, keep the result on disk, and release the GIL while it runs."""
    compiler = njit(  # type: ignore[call-overload]  # its stubs lack no_cfunc_wrapper
        nogil=True, error_model="numpy", fastmath=_ARITHMETIC, no_cfunc_wrapper=True
    )
    compiled = compiler(function)
    try:
        compiled._cache = _PackageCache(function)
    except RuntimeError:  # how numba says that it found no writable folder
        _say_uncached()
    return cast(F, compiled)


class _FirstCompile(event.Listener):
    def __init__(self, callback: Callable[[], object]) -> None:
        self._callbacks = [callback]

    def on_start(self, _: event.Event) -> None:
        while self._callbacks:
            self._callbacks.pop()()

    def on_end(self, _: event.Event) -> None:
        pass


def on_compile(callback: Callable[[], object]) -> None:
    """Call back once if a kernel has to be compiled, rather than loaded from the cache."""
    event.register("numba:compile", _FirstCompile(callback))
