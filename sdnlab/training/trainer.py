"""The one training step. It depends only on the seed and its number, so a run can resume.

The host makes the batch. The rest is the same operations on the same tensors each time, with no
wait for the device, so that a card can replay it as a graph.
"""

import math
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sdnlab import kernels
from sdnlab.devices import sent_all
from sdnlab.errors import InputError, enough_memory
from sdnlab.kernels.backend import Path
from sdnlab.kernels.gpu.graphs import Graphs
from sdnlab.models import Classifier
from sdnlab.training.loader import batches
from sdnlab.training.optimizer import optimizers_for
from sdnlab.training.precision import has_bfloat16, mixed_precision
from sdnlab.training.process_group import ProcessGroup
from sdnlab.training.task import Draw, Task

MOST_UNREAD = 64
"""The number of steps that a card may make before the host looks at their losses."""


class Trainer:
    """A task's model, its optimisers and the count of steps made. It touches no file."""

    path: Path = "compiled"
    """The kernels' path on a CPU, fixed from the first step so that a resumed run rounds alike."""

    def __init__(self, task: Task, processes: ProcessGroup):
        if task.batch < processes.size:
            raise InputError(
                f"a batch of {task.batch} cannot be shared by {processes.size} processes: "
                "raise --batch"
            )
        self.task, self.processes, self.step = task, processes, 0
        self.model = task.model.to(processes.device)
        self.optimizers = optimizers_for(self.model, task.schedule)
        self._parts: dict[str, nn.Module] = {"model": self.model}
        if task.critic:
            self._parts["critic"] = task.critic.to(processes.device)
            self.optimizers += optimizers_for(task.critic, task.schedule, low_momentum=True)
        groups = [
            [p for p in part.parameters() if p.requires_grad] for part in self._parts.values()
        ]
        self._parameters = [p for group in groups for p in group]
        processes.broadcast(self._parameters)

        # One vector holds each part's gradient and then the loss, so that one message shares them.
        sizes = [sum(p.numel() for p in group) for group in groups]
        self._totals = self._parameters[0].new_zeros(sum(sizes) + 1)
        *self.gradients, self._loss = self._totals.split([*sizes, 1])
        self._rate = torch.zeros((), device=processes.device)
        self._is_finite = torch.ones(1, dtype=torch.bool, device=processes.device)
        self._unread: list[Tensor] = []
        self._losses: list[float] = []
        self._batches: Generator[Any, None, None] | None = None

        # Only for logits: the other models give coordinates, for which 8 bits are too few.
        self.mixed = isinstance(self.model, Classifier) and has_bfloat16(processes.device)
        self.graphs = Graphs(processes.device, enabled=task.is_capturable())

    @property
    def done(self) -> bool:
        return self.step >= self.task.schedule.steps

    @enough_memory()
    def advance(self) -> None:
        """Make a step. One that diverges changes no weight, and nor does any after it.

        It raises an `InputError`: at once on a CPU, and on a card when the losses are next read.
        """
        self._batches = self._batches or self._load_batches()
        try:
            self._step(next(self._batches))
        except BaseException:
            self.close()  # or the batches would be out of step
            raise
        if self.done:
            self.close()
            with kernels.use(self.path):
                self.task.finish()

    def close(self) -> None:
        """End the workers, and free the graphs' memory. A later step would make them again."""
        if self._batches:
            self._batches.close()
        self._batches = None
        self.graphs.clear()

    def pop_losses(self) -> list[float]:
        """Return the loss of each step since the last call. The host waits for a card."""
        self._read_losses()
        losses, self._losses = self._losses, []
        return losses

    def state(self) -> dict[str, Tensor]:
        tensors = {
            f"{role}/{name}": tensor
            for role, part in self._parts.items()
            for name, tensor in part.state_dict().items()
        }
        for k, optimizer in enumerate(self.optimizers):
            for index, slots in optimizer.state_dict()["state"].items():
                tensors |= {f"optimizer{k}/{index}/{slot}": value for slot, value in slots.items()}
        return tensors

    def restore(self, tensors: Mapping[str, Tensor], step: int) -> None:
        try:
            self._load(tensors)
        except (KeyError, RuntimeError, ValueError) as error:
            raise InputError("the run's state is damaged: it does not fit the model") from error
        self.step = step
        self.close()

    def _load_batches(self) -> Generator[Any, None, None]:
        # Only CUDA has graphs to pad for. Without one a run still pads, so as to end the same.
        pad = not (self._loss.is_cpu or self._loss.is_mps) and self.task.is_capturable()
        make = partial(_batch, self.task, self.processes, self._loss.dtype, pad)
        busy = torch.get_num_threads() if self._loss.is_cpu else 1
        return batches(make, range(self.step, self.task.schedule.steps), busy)

    def _step(self, batch: Any) -> None:
        schedule = self.task.schedule
        torch.manual_seed(_seeds(schedule.seed, self.step)[0] + self.processes.rank)  # for dropout
        self._rate.fill_(schedule.rate(self.step))
        self.graphs.run(self._backward, self._mutable_tensors, batch)
        self.processes.all_reduce(self._totals)
        self.graphs.run(self._update, self._mutable_tensors)
        self._unread.append(self._loss.where(self._is_finite, math.nan))
        self.step += 1
        if self.done or self._loss.is_cpu or len(self._unread) >= MOST_UNREAD:
            self._read_losses()

    def _backward(self, batch: Any) -> None:
        """Find this process's part of the batch's mean loss, and of its gradient."""
        for part in self._parts.values():
            part.train()
        with kernels.use(self.path), mixed_precision(self.model) if self.mixed else nullcontext():
            losses = self.task.losses(batch)
            shares = torch.full_like(losses, 1 / self.task.batch)
            found = torch.autograd.grad(losses, self._parameters, shares, materialize_grads=True)
        self.model.eval()
        loss = losses.detach().dot(shares)
        torch.cat([tensor.reshape(-1) for tensor in (*found, loss)], out=self._totals)

    def _update(self) -> None:
        """Clip each part's gradient to a norm of 1, and step, at a rate of 0 once one diverged."""
        norms = [gradient.norm() for gradient in self.gradients]
        self._is_finite &= sum(norms, self._loss).abs() < math.inf
        self._rate *= self._is_finite[0]
        for gradient, norm in zip(self.gradients, norms, strict=True):
            gradient.div_(norm.clamp_min(1)).nan_to_num_(0, 0, 0)
        views = self._totals[:-1].split([p.numel() for p in self._parameters])
        for parameter, view in zip(self._parameters, views, strict=True):
            parameter.grad = view.view_as(parameter)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = self._rate
            with _without_denormals():
                optimizer.step()
            optimizer.zero_grad()

    def _mutable_tensors(self) -> list[Tensor]:
        """Return every tensor that a step writes to."""
        return [*self.state().values(), *self.gradients, self._loss, self._rate, self._is_finite]

    def _read_losses(self) -> None:
        losses, self._unread = torch.cat(self._unread).tolist() if self._unread else [], []
        if diverged := sum(map(math.isnan, losses)):
            self.step -= diverged
            raise InputError(
                f"training diverged at step {self.step + 1}, where the loss or its gradient is NaN "
                "or infinite: lower the learning rate"
            )
        self._losses += losses

    def _load(self, tensors: Mapping[str, Tensor]) -> None:
        for role, part in self._parts.items():
            part.load_state_dict({name: tensors[f"{role}/{name}"] for name in part.state_dict()})
        for k, optimizer in enumerate(self.optimizers):
            slots: dict[int, dict[str, Tensor]] = {}
            for name, tensor in tensors.items():
                if name.startswith(f"optimizer{k}/"):
                    _, index, slot = name.split("/")
                    slots.setdefault(int(index), {})[slot] = tensor
            optimizer.load_state_dict({**optimizer.state_dict(), "state": slots})


def _seeds(seed: int, step: int) -> tuple[int, np.random.Generator]:
    """Return a step's seed for torch, and the generator from which its batch is drawn."""
    rng = np.random.default_rng([seed, step])
    return int(rng.integers(1 << 62)), rng


def _batch(task: Task, processes: ProcessGroup, dtype: torch.dtype, pad: bool, step: int) -> Any:
    rng, share = _seeds(task.schedule.seed, step)[1], slice(processes.rank, None, processes.size)
    return sent_all(task.make_batch(Draw(step, rng, share, pad)), dtype)


@contextmanager
def _without_denormals() -> Iterator[None]:
    """Flush denormal numbers, into which a dead unit's momentum decays, and which slow a CPU.

    Keep the scope narrow: with denormals flushed, SciPy's k-d tree recurses until it crashes.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
