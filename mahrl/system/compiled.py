"""The decorators behind every compiled function.

A kernel may call only kernels of its own file: numba's cache does not notice
when a callee in another file changes.
"""

import contextlib
from collections.abc import Callable
from typing import Any, cast

import numba

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first call and cache on disk. No fastmath: it would hide NaN."""
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    # With no writable cache folder, compiling in every process is slow but right.
    with contextlib.suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def routine[Function: Callable[..., Any]](function: Function, inline: bool = False) -> Function:
    """A large piece of a kernel, callable only from compiled code."""
    # Pieces allocate nothing, and counting references would cost more than their work.
    options: dict[str, Any] = {"forceinline": inline, "no_cpython_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


def subkernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A small one, which is copied to wherever it is called."""
    return routine(function, inline=True)
