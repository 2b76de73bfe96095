"""Chooses a kernel's torch path, compiled loops or Triton code, and holds what they share."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Literal

import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.kernels.memory import recomputed
from sdnlab.measure import has_values
from sdnlab.sums import is_symbolic

Path = Literal["auto", "torch", "compiled", "triton"]

WORTH_COMPILING = 1 << 16
"""A call takes the compiled loops from this many values on.

A digit's cloud stays well below. The size alone decides, so that a call rounds alike whatever came
before it.
"""

CHUNK = 1 << 23
"""A torch path aims to hold no temporary tensor of more values than this."""

_BURST = 1 << 26  # pairs

_path: ContextVar[Path] = ContextVar("sdnlab kernel path", default="auto")
_warming = threading.Event()
_warm = threading.Event()


@contextmanager
def use(path: Path) -> Iterator[None]:
    """Force one path in this thread, for float32.

    "compiled" is the loops on the CPU and Triton on CUDA. "triton" is Triton on any device, which
    on the CPU needs its interpreter.
    """
    token = _path.set(path)
    try:
        yield
    finally:
        _path.reset(token)


def warm_up() -> threading.Thread:
    """Load the loops in the background, and then use them for calls of any size, as a server does.

    No call waits for them meanwhile.
    """
    _warming.set()
    thread = threading.Thread(target=loops, name="sdnlab compiler")
    thread.start()
    return thread


def loops() -> ModuleType:
    """Import the loops, which compiles them the first time and reads numba's cache after that."""
    module = import_module("sdnlab.kernels.loops")
    _warm.set()
    return module


def compiled(values: int, *tensors: Tensor) -> bool:
    """Return whether a call on `tensors` that touches about this many values takes the loops."""
    if not (_readable(tensors) and all(t.is_cpu for t in tensors)):
        return False
    if _path.get() != "auto":
        return _path.get() == "compiled"
    return _warm.is_set() if _warming.is_set() else values >= WORTH_COMPILING


def triton(*tensors: Tensor) -> bool:
    """Return whether a call on `tensors` is one for Triton. `gpu.Kernel` has the last word."""
    if not _readable(tensors) or _path.get() == "torch":
        return False
    return _path.get() == "triton" or all(t.is_cuda for t in tensors)


def _readable(tensors: Sequence[Tensor]) -> bool:
    """Return whether code outside torch can work on the tensors' memory."""
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        return False
    return all(t.dtype == torch.float32 and has_values(t) for t in tensors)


def bursts(count: int, pairs: int) -> Iterator[slice]:
    """Split `count` items of `pairs` pairs each into short slices, as Ctrl-C cannot stop a loop."""
    step = max(1, _BURST // pairs)
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def arrays(*tensors: Tensor) -> list[NDArray]:
    """Return NumPy views of the tensors, for the loops to read and write."""
    return [tensor.detach().numpy() for tensor in tensors]


def graph_gradients(
    plain: Callable[..., Tensor], inputs: Sequence[Tensor], grad: Tensor
) -> tuple[Tensor | None, ...]:
    """Run a compiled kernel's backward pass by its torch path, which has further derivatives."""
    # Views, so that where one input was computed from another, that path is not counted twice.
    inputs = [tensor.view_as(tensor) for tensor in inputs]
    wanted = [tensor for tensor in inputs if tensor.requires_grad]
    found = iter(torch.autograd.grad(plain(*inputs), wanted, grad, create_graph=True))
    return tuple(next(found) if tensor.requires_grad else None for tensor in inputs)


def by_channels(
    kernel: Callable[[Tensor, Tensor], Tensor], u: Tensor, v: Tensor, *, dim: int, cost: int
) -> Tensor:
    """Return `kernel(u, v)`, computed a few channels at a time if each costs too many values."""
    if is_symbolic(cost) or (width := max(1, CHUNK // max(1, cost))) >= u.shape[dim]:
        return kernel(u, v)
    return torch.cat(list(map(recomputed(kernel), u.split(width, dim), v.split(width, dim))), dim)


def in_threads(work: Callable[[range], object], count: int, cost: int) -> None:
    """Share `range(count)`, at `cost` values an item, among as many threads as torch uses.

    The work must not compute with torch. Each thread would start OpenMP threads of its own, and
    once those outnumber the cores, every parallel operation waits for a sleeping one.
    """
    threads = max(1, min(torch.get_num_threads(), count, count * cost // WORTH_COMPILING))
    mine, *others = (
        range(count * k // threads, count * (k + 1) // threads) for k in range(threads)
    )
    jobs = [_pool(os.getpid()).submit(work, part) for part in others]
    work(mine)
    for job in jobs:
        job.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's own thread pool, because a pool's threads do not survive a fork."""
    return ThreadPoolExecutor(thread_name_prefix="sdnlab kernel")
