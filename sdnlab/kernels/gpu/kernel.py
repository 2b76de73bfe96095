"""A Triton kernel beside its torch path. It runs once it has shown that the two agree."""

import threading
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.checkpoint import _StopRecomputationError

from sdnlab.devices import CPU
from sdnlab.errors import warn
from sdnlab.kernels import backend

T = TypeVar("T")

TOLERANCE = 1e-3
"""The two paths may differ on the sample by this share of a result's largest value."""

# The torch path would need more memory still; and the second is how a checkpoint stops early.
_NO_FAULT = torch.OutOfMemoryError, _StopRecomputationError


@dataclass
class Kernel:
    """A function with a Triton path and a torch path.

    Call it as you would `plain`. Its tensors' device and type decide which of the two runs.
    """

    name: str
    """This says in the warning what it computes, such as "the local block"."""
    fast: Callable[..., Any]
    """This imports the Triton code and launches it, and returns a tensor or a tuple of them."""
    plain: Callable[..., Any]
    """This is the torch path, with the same arguments and results."""
    sample: Callable[[torch.Generator], Sequence[Any]]
    """This makes small arguments on the CPU for the check.

    Gradients are compared for those that require them.
    """
    backward: Callable[..., Sequence[Tensor | None]] | None = None
    """This is the backward pass in Triton, if the kernel has one.

    `fast` then takes its tensors before any other argument, and returns `(result, *saved)`.
    `backward(needs_input_grad, grad, *arguments, *saved)` returns the leading arguments' gradients.
    """

    _sound: dict[torch.device, bool] = field(default_factory=dict, init=False, repr=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False, repr=False)

    def __call__(self, *arguments: Any) -> Any:
        tensors = [a for a in arguments if isinstance(a, Tensor)]
        if not self.serves(*tensors):
            return self.plain(*arguments)
        return self.attempt(tensors[0].device, self._run_fast, self.plain, *arguments)

    def serves(self, *tensors: Tensor) -> bool:
        """Return whether a call on these tensors takes the kernel.

        The first on each device runs the check.
        """
        if not backend.triton(*tensors):
            return False
        device = tensors[0].device
        with self._lock:
            if device not in self._sound:
                self.attempt(device, self._check, lambda _: None, device)
        return self._sound[device]

    def attempt(
        self, device: torch.device, fast: Callable[..., T], plain: Callable[..., T], *arguments: Any
    ) -> T:
        """Return `fast(*arguments)`, or `plain(*arguments)` from its first failure on.

        A backward pass goes through here too.

        Triton compiles again for other sizes, so a kernel can fail after it has passed its check.
        """
        if self._sound.get(device, True):
            try:
                with _current(device):
                    return fast(*arguments)
            except _NO_FAULT:
                raise
            except Exception as error:
                self._sound[device] = False
                cause = traceback.format_exception_only(error)[-1].strip().splitlines()[-1]
                warn(
                    f"the Triton kernel for {self.name} cannot be used on {device} ({cause}). "
                    "sdnlab takes its torch path, which is slower"
                )
        return plain(*arguments)

    def _run_fast(self, *arguments: Any) -> Any:
        if self.backward is None:
            return self.fast(*arguments)
        dense = (a.contiguous() if isinstance(a, Tensor) else a for a in arguments)
        return _Differentiable.apply(self, *dense)

    def _check(self, device: torch.device) -> None:
        # In a new thread, which is outside the caller's no_grad, autocast or checkpoint.
        with ThreadPoolExecutor(1, "sdnlab check") as pool:
            found = pool.submit(self._outcome, self._run_fast, device, torch.float32).result()
            # In float64, since with TF32 switched on the torch path is the less exact of the two.
            expected = pool.submit(self._outcome, self.plain, CPU, torch.float64).result()
        for a, b in zip(found, expected, strict=True):
            room = TOLERANCE * b.nan_to_num(0, 0, 0).abs().max().item()
            if a.shape != b.shape or not torch.allclose(a, b, rtol=0, atol=room):
                raise ArithmeticError("its results differ from the torch path's")
        self._sound.setdefault(device, True)

    def _outcome(
        self, way: Callable[..., Any], device: torch.device, dtype: torch.dtype
    ) -> list[Tensor]:
        """Return one path's results on the sample, and their gradients."""
        generator = torch.Generator().manual_seed(0)
        arguments = [_placed(argument, device, dtype) for argument in self.sample(generator)]
        # The caller may be autograd's own thread for the device, which is now waiting for this one.
        with _current(device), torch.autograd.set_multithreading_enabled(False):
            results = way(*arguments)
            results = [results] if isinstance(results, Tensor) else list(results)
            if wanted := [a for a in arguments if isinstance(a, Tensor) and a.requires_grad]:
                grad_outputs = [torch.randn(r.shape, generator=generator).to(r) for r in results]
                results += torch.autograd.grad(results, wanted, grad_outputs)
        return [result.detach().cpu().double() for result in results]


class _Differentiable(torch.autograd.Function):
    """A kernel's two passes. The torch path takes over for second derivatives, or on a failure."""

    @staticmethod
    def forward(ctx: Any, kernel: Kernel, *arguments: Any) -> Tensor:
        result, *kept = kernel.fast(*arguments)
        ctx.kernel, ctx.count = kernel, sum(isinstance(a, Tensor) for a in arguments)
        ctx.numbers = arguments[ctx.count :]
        ctx.save_for_backward(*arguments[: ctx.count], *kept)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        kernel, saved, needed = ctx.kernel, ctx.saved_tensors, ctx.needs_input_grad[1:]
        inputs, kept = saved[: ctx.count], saved[ctx.count :]

        def fast() -> Sequence[Tensor | None]:
            return kernel.backward(needed, grad.contiguous(), *inputs, *ctx.numbers, *kept)

        @torch.enable_grad()
        def plain() -> Sequence[Tensor | None]:
            return backend.graph_gradients(lambda *x: kernel.plain(*x, *ctx.numbers), inputs, grad)

        found = plain() if torch.is_grad_enabled() else kernel.attempt(grad.device, fast, plain)
        return None, *found, *[None] * (len(needed) - len(found))


def launch(module: str, name: str, *arguments: Any) -> Any:
    """Call a function of a module here. Those import Triton, so none is imported sooner."""
    return getattr(import_module(f"{__package__}.{module}"), name)(*arguments)


def _placed(argument: object, device: torch.device, dtype: torch.dtype) -> object:
    if not isinstance(argument, Tensor):
        return argument
    return argument.to(device, dtype if argument.is_floating_point() else argument.dtype)


def _current(device: torch.device) -> torch.cuda.device:
    """Make the device current, since Triton launches there wherever its tensors are."""
    return torch.cuda.device(device if device.type == "cuda" and torch.cuda.is_available() else -1)
