"""Keeping a kernel's memory small, and quick to come by."""

import itertools
import math
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from sdnlab.sums import release_pages

T = TypeVar("T")

SPARE = 1 << 27
"""At most this many bytes are kept for `empty` to use again."""

_SMALL = 1 << 17  # below this, malloc keeps the pages itself
_spare: dict[int, NDArray] = {}
_keys = itertools.count()


def recomputed(piece: Callable[..., T], *, is_random: bool = False) -> Callable[..., T]:
    """Wrap `piece` so that the backward pass runs each call again, and no temporary is kept.

    Only a piece that `is_random` has the generators' states saved, which a graph may not capture.
    """
    if not torch.is_grad_enabled() or torch._C._are_functorch_transforms_active():
        return piece
    calls = itertools.count(1)

    def tidy(*arguments: Any) -> T:
        if next(calls) % 12 == 0:
            release_pages()
        return piece(*arguments)

    return lambda *arguments: checkpoint(
        tidy, *arguments, use_reentrant=False, preserve_rng_state=is_random
    )


def empty(*shape: int, dtype: type = np.float32) -> Tensor:
    """Return a cache-aligned CPU tensor, in a block that an earlier one has left if there is one.

    The system clears each fresh page on its first touch, and malloc hands the pages back after
    every backward pass. That took a quarter of a training step.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    reused = _SMALL <= size <= SPARE // 4
    block = _take(size) if reused else np.empty(size + 64, np.uint8)
    array = np.ndarray(shape, dtype, block, -block.ctypes.data % 64)
    if reused:
        weakref.finalize(array, _leave, block).atexit = False
    return torch.from_numpy(array)


def release() -> None:
    """Return the spare blocks, and all other freed pages, to the system."""
    _spare.clear()
    release_pages()


def _take(size: int) -> NDArray:
    grain = 1 << (size.bit_length() - 3)  # four sizes to an octave, so that near sizes share
    length = size + -size % grain + 64
    for key, block in reversed(_spare.copy().items()):  # the latest may still be in the cache
        if len(block) == length and _spare.pop(key, None) is block:
            return block
    return np.empty(length, np.uint8)


def _leave(block: NDArray) -> None:
    """Keep a freed block for reuse, and drop the oldest beyond `SPARE` bytes.

    Any thread may come here at any time, even from within `_take`, so there is no lock.
    """
    _spare[next(_keys)] = block
    blocks = _spare.copy()
    excess = sum(map(len, blocks.values())) - SPARE
    for key, oldest in blocks.items():
        if excess <= 0:
            break
        excess -= len(oldest)
        _spare.pop(key, None)
