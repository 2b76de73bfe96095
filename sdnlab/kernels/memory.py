"""Keeping a kernel's memory small, and quick to come by."""

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from sdnlab.sums import release_pages

T = TypeVar("T")


def recomputed(piece: Callable[..., T]) -> Callable[..., T]:
    """`piece`, for many calls: the backward pass runs it again, so no temporary is kept."""
    if not torch.is_grad_enabled() or torch._C._are_functorch_transforms_active():
        return piece
    calls = itertools.count(1)

    def tidy(*arguments: Any) -> T:
        if next(calls) % 12 == 0:
            release_pages()
        return piece(*arguments)

    return lambda *arguments: checkpoint(tidy, *arguments, use_reentrant=False)


def empty(*shape: int, dtype: type = np.float32) -> Tensor:
    """A CPU tensor aligned to the cache, in memory from NumPy, which asks for huge pages."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    block = np.empty(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return torch.from_numpy(block[start : start + size].view(dtype).reshape(shape))
