"""Compilation of kernels. Modules that use it are imported late, since numba is slow to load."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call, without the GIL. Sums may be reordered; NaN and infinity keep their meaning."""
    return _compile(function, nogil=True, fastmath={"reassoc", "contract"})


def exact_kernel(function: Function) -> Function:
    """As `kernel`, for code whose accuracy rests on the order of its operations."""
    return _compile(function, nogil=True)


def inlined(function: Function) -> Function:
    """As `exact_kernel`, for a step that must merge into its caller's loop for that loop to vectorise."""
    return _compile(function, forceinline=True, fastmath={"contract"})


def _compile(function: Function, **settings: Any) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, error_model="numpy", **settings)(function))
    except RuntimeError:  # Neither the install nor the user's cache folder can be written.
        return cast(Function, numba.njit(error_model="numpy", **settings)(function))
