"""The decorators behind every compiled function.

A kernel may call only kernels of its own file: numba's cache does not notice
when a callee in another file changes.
"""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first call and cache on disk. No fastmath: it would hide NaN."""
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    # With no writable cache folder, compiling in every process is slow but right.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def subkernel(function: Function) -> Function:
    """A piece of a kernel: callable only from compiled code, and cheap to call from there."""
    options: dict[str, Any] = {
        "forceinline": True,
        "no_cpython_wrapper": True,
        # Pieces allocate nothing, and counting references would cost more than their work.
        "_nrt": False,
    }
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))
