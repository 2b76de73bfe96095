"""CUDA graphs: a function's launches are captured once, and then replayed with no Python between.

A graph repeats the same operations on the same memory. So the function must not wait for the card
or copy to it, and all that changes from call to call must be in tensors.
"""

import gc
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map

from sdnlab.errors import cause_of, warn

TOLERANCE = 0.01
"""A replay may differ from an eager call by this share of what that call changed."""

_capturing: ContextVar["_Graph | None"] = ContextVar("sdnlab graph", default=None)
_one_capture = threading.Lock()


class Graphs:
    """Runs functions whose only effect is to write to tensors, as graphs where the device has them.

    For each shape of the inputs, the first call is eager, and is then captured. The second is made
    both ways and compared, and the later ones are replayed. After any failure all calls are eager.
    """

    def __init__(self, device: torch.device, *, enabled: bool = True):
        self.device, self._module = device, torch.get_device_module(device)
        self.enabled = enabled and hasattr(self._module, "CUDAGraph")
        self.replays = 0
        self.clear()

    def clear(self) -> None:
        """Drop the graphs, to free their memory or because a tensor of theirs was replaced."""
        self._graphs: dict[Hashable, _Graph] = {}
        self._pool = None

    def run(
        self, function: Callable[..., None], state: Callable[[], Sequence[Tensor]], *inputs: Any
    ) -> None:
        """Call the function, with the inputs on the device.

        Args:
            state: returns every tensor that the function writes to.
            inputs: tensors on the CPU, which may be nested in tuples.
        """
        if not self.enabled:
            function(*_uploaded(inputs, self.device))
            return
        tensors = tree_leaves(inputs)
        key = function.__name__, *(tensor.shape for tensor in tensors)
        with self._module.device(self.device):
            if (graph := self._graphs.get(key)) is None:
                self._capture(key, function, _uploaded(inputs, self.device))
                return
            for slot, tensor in zip(tree_leaves(graph.inputs), tensors, strict=True):
                _upload(tensor, slot)
            if graph.is_checked:
                graph.replay()
                self.replays += 1
            else:
                self._check(graph, function, state())

    def _capture(self, key: Hashable, function: Callable[..., None], inputs: Any) -> None:
        """Call the function, which compiles and allocates what it needs, and then capture it."""
        with _one_capture, _side_stream(self.device):
            self._module.empty_cache()
            cached = self._module.memory_reserved()
            function(*inputs)
            # A graph keeps its memory. A step that fills the card gains little from one.
            used = self._module.memory_reserved() - cached
            self._module.empty_cache()
            if 3 * used > self._module.mem_get_info()[0]:
                self._disable()
                return
            try:
                self._pool = self._pool or self._module.graph_pool_handle()
                self._graphs[key] = _Graph(function, inputs, self.device, self._pool)
            except Exception as error:
                self._disable(error)

    def _check(
        self, graph: "_Graph", function: Callable[..., None], state: Sequence[Tensor]
    ) -> None:
        """Replay the graph, undo that, and call the function, whose result then stays."""
        before, failure = [tensor.detach().clone() for tensor in state], None
        with torch.no_grad(), torch.random.fork_rng([self.device], device_type=self.device.type):
            try:
                graph.replay()
                replayed = [tensor.clone() for tensor in state]
            except Exception as error:
                failure = error
            for tensor, old in zip(state, before, strict=True):
                tensor.copy_(old)
        function(*graph.inputs)
        if failure is None and not _agree(replayed, state, before):
            failure = ArithmeticError("its results differ from an eager call's")
        graph.is_checked = True
        if failure is not None:
            self._disable(failure)

    def _disable(self, error: Exception | None = None) -> None:
        self.enabled = False
        self.clear()
        if error is not None:
            warn(
                f"a CUDA graph cannot be used on {self.device} ({cause_of(error)}). "
                "sdnlab goes on without, which is slower"
            )


def between_graphs(work: Callable[[], object]) -> None:
    """Do work that needs the host. A capture ends before it, and another begins after it.

    The work must write its results into tensors that exist already.
    """
    if (graph := _capturing.get()) is None:
        work()
    else:
        graph.split(work)


class _Graph:
    """One call of a function: CUDA graphs, with the host's work between them."""

    def __init__(self, function: Callable[..., None], inputs: Any, device: torch.device, pool: Any):
        self.inputs, self.is_checked = inputs, False
        self._device, self._pool = device, pool
        self._parts: list[Callable[[], object]] = []
        token, collects = _capturing.set(self), gc.isenabled()
        gc.disable()  # to free an older graph would spoil the capture
        try:
            self._begin()
            try:
                function(*inputs)
            except BaseException:
                with suppress(RuntimeError):  # the first error names the cause
                    self._end()
                raise
            self._end()
        finally:
            _capturing.reset(token)
            if collects:
                gc.enable()

    def replay(self) -> None:
        for part in self._parts:
            part()

    def split(self, work: Callable[[], object]) -> None:
        self._end()
        self._parts.append(work)
        self._begin()

    def _begin(self) -> None:
        self._open = torch.get_device_module(self._device).CUDAGraph()
        self._open.capture_begin(self._pool, capture_error_mode="thread_local")

    def _end(self) -> None:
        try:
            self._open.capture_end()
        except RuntimeError:
            _leave_capture(self._device, self._pool)
            raise
        self._parts.append(self._open.replay)


def _leave_capture(device: torch.device, pool: Any) -> None:
    """After a spoilt capture, torch's generator and allocator would act as if it still went on."""
    if device.type != "cuda":
        return
    generator = torch.cuda.default_generators[index := torch.cuda.current_device()]
    generator.graphsafe_set_state(generator.clone_state())
    with suppress(AttributeError, RuntimeError):
        torch._C._cuda_endAllocateToPool(index, pool)


@torch.no_grad()
def _agree(found: Sequence[Tensor], expected: Sequence[Tensor], before: Sequence[Tensor]) -> bool:
    """Tell whether each tensor is as expected, but for a small share of its change or rounding."""
    verdicts = []
    for tensors in zip(found, expected, before, strict=True):
        a, b, old = (tensor.double().nan_to_num(1e30, 1e30, 1e30) for tensor in tensors)
        verdicts.append((a - b).norm() <= TOLERANCE * (b - old).norm() + 1e-7 * b.norm())
    return bool(torch.stack(verdicts).all())


@contextmanager
def _side_stream(device: torch.device) -> Iterator[None]:
    """Work on a stream of our own, since the default one cannot be captured."""
    module = torch.get_device_module(device)
    module.synchronize(device)
    try:
        with module.stream(_stream(device)):
            yield
    finally:
        module.synchronize(device)


@cache
def _stream(device: torch.device) -> Any:
    return torch.get_device_module(device).Stream(device)


def _uploaded(inputs: Any, device: torch.device) -> Any:
    if device.type == "cpu":
        return inputs
    return tree_map(lambda x: _upload(x, torch.empty_like(x, device=device)), inputs)


def _upload(tensor: Tensor, slot: Tensor) -> Tensor:
    """Queue a copy, and do not wait for it, except on MPS, which would read freed memory."""
    source = tensor.pin_memory() if slot.is_cuda else tensor
    return slot.copy_(source, non_blocking=not slot.is_mps)
