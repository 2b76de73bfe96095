"""How every loop is compiled."""

from collections.abc import Callable
from pickle import PickleError
from typing import Any

from numba import njit


def loop(arguments: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    options = {"nogil": True, "error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}}

    def compile_now(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return njit(f"({arguments})", cache=True, **options)(function)
        except (RuntimeError, OSError, EOFError, PickleError):  # no place, no room, or cut short
            return njit(f"({arguments})", **options)(function)

    return compile_now
