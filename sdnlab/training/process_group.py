"""The processes that share a run under `torchrun`. Without it, the group is one process."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed

from sdnlab.devices import CPU, choose_device, device_for, is_auto
from sdnlab.errors import InputError
from sdnlab.training.supervised import SupervisedTask
from sdnlab.training.task import Task

T = TypeVar("T")

_TIMEOUT = timedelta(days=7)  # NCCL's own is ten minutes, which a report or a validation can pass


@dataclass(frozen=True)
class ProcessGroup:
    """This process's device and rank, and the collective operations of training."""

    device: torch.device
    rank: int = 0
    size: int = 1
    waiting_group: "distributed.ProcessGroup | None" = None
    """The gloo group in which the others wait for the first, for as long as its work takes."""

    def run_on_first(self, work: Callable[[], T]) -> T:
        """Do the work in the first process, and give all of them its result or its error."""
        if self.size == 1:
            return work()
        outcome: list[Any] = [None, None]
        if self.rank == 0:
            try:
                outcome[0] = work()
            except InputError as error:
                outcome[1] = str(error)
        distributed.broadcast_object_list(outcome, group=self.waiting_group, device=CPU)
        if outcome[1] is not None:
            raise InputError(outcome[1])
        return outcome[0]

    def any(self, *flags: bool) -> list[bool]:
        """Return for each flag whether any process has set it. No card is waited for."""
        if self.size == 1:
            return list(flags)
        counts = torch.tensor(flags, dtype=torch.int32, device=CPU)
        distributed.all_reduce(counts, group=self.waiting_group)
        return counts.bool().tolist()

    def all_reduce(self, tensor: Tensor) -> None:
        """Sum a tensor over the processes, in place."""
        if self.size > 1:
            distributed.all_reduce(tensor)

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Give these tensors the values that they have in the first process."""
        for tensor in tensors if self.size > 1 else ():
            distributed.broadcast(tensor.detach(), 0)


def training_device(task: Task, name: str | None = None) -> torch.device:
    """Return the named device, or for "auto" the one on which the whole run is quickest."""
    runs = 1 + (task.folds.count if isinstance(task, SupervisedTask) and task.folds else 0)
    seconds = task.step_seconds() if is_auto(name) else 0.0
    return device_for(name, seconds=seconds, steps=runs * task.schedule.steps)


@contextmanager
def join_process_group(device: str | None, task: Task) -> Iterator[ProcessGroup]:
    """Join the processes that `torchrun` started: over NCCL with a GPU each, or else over gloo."""
    if not distributed.is_available() or int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield ProcessGroup(training_device(task, device))
        return
    if (chosen := choose_device(device)).type == "cuda":
        torch.cuda.set_device(chosen := choose_device(f"cuda:{os.environ['LOCAL_RANK']}"))
    else:
        chosen = CPU  # no backend shares an Apple GPU
    if is_started_here := not distributed.is_initialized():
        distributed.init_process_group("nccl" if chosen.type == "cuda" else "gloo")
    waiting = distributed.new_group(backend="gloo", timeout=_TIMEOUT)
    try:
        yield ProcessGroup(chosen, distributed.get_rank(), distributed.get_world_size(), waiting)
    finally:
        distributed.destroy_process_group(None if is_started_here else waiting)
