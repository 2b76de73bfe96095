"""The one training loop. A step depends only on the seed and its number, so a run can resume."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from sdnlab import kernels
from sdnlab.errors import InputError
from sdnlab.models import Model, save
from sdnlab.models.checkpoint import read_tensors, write_tensors
from sdnlab.training.optimizer import Muon

SAVE_SECONDS = 30


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 4e-3
    weight_decay: float = 0.05
    optimizer: Literal["muon", "adam"] = "muon"
    """With "muon", hidden matrices take Muon and all else AdamW. "adam" is plain Adam."""
    validations: int = 10
    seed: int = 0

    def rate(self, step: int) -> float:
        """Up for the first 3% of the run, then in a straight line down to zero."""
        done = (step + 0.5) / self.steps
        return self.learning_rate * min(done / 0.03, (1 - done) / 0.97)


class Task(Protocol):
    """What the loop needs to know about a model and its data."""

    schedule: Schedule

    @property
    def model(self) -> Model: ...

    def loss(self, step: int, rng: np.random.Generator) -> Tensor: ...

    def validate(self) -> dict[str, float]: ...

    def finish(self) -> None:
        """Last touches, once all steps are made."""

    def identity(self) -> dict[str, Any]:
        """Settings and a digest of the data: a run resumes only if these are unchanged."""


def train(task: Task, run: Path, *, resume: bool = False, device: str | None = None) -> dict:
    """Train with a progress bar, and return the last line of the log.

    `run` gets `model.safetensors`, `state.safetensors` to resume from, and `log.jsonl`.
    """
    model, schedule = task.model.to(choose_device(device)), task.schedule
    optimizers = _optimizers(model, schedule)
    identity = json.loads(json.dumps(task.identity()))
    first, log = _start(run, resume, identity, model, optimizers)
    began, saved = time.monotonic() - (log[-1]["seconds"] if log else 0), time.monotonic()
    every, losses = max(1, schedule.steps // schedule.validations), []

    bar = tqdm(total=schedule.steps, initial=first, unit="step", disable=None, desc=run.name)
    with bar, kernels.use("compiled"):  # from the first step, so that a resumed run rounds alike
        for done, loss in _steps(task, optimizers, first):
            losses.append(loss)
            bar.update()
            if last := done == schedule.steps:
                task.finish()
            due = last or done % every == 0
            if due or time.monotonic() - saved > SAVE_SECONDS:
                scores = {"loss": sum(losses) / len(losses), **(task.validate() if due else {})}
                log.append({"step": done, "seconds": round(time.monotonic() - began, 1), **scores})
                _save(run, identity, log, model, optimizers)
                losses, saved = [], time.monotonic()
                if due:
                    bar.set_postfix(scores)
    model.eval()
    return log[-1]


def choose_device(name: str | None = None) -> torch.device:
    """The named device; otherwise CUDA, MPS or the CPU, whichever is there first."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
        return torch.device("mps" if torch.backends.mps.is_available() else name)
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, ImportError, RuntimeError):
        raise InputError(f"torch has no device {name!r} on this computer") from None


@contextmanager
def _without_denormals() -> Iterator[None]:
    """A dead unit's momentum decays into denormal numbers, on which a CPU is many times slower.

    Keep the scope narrow: with denormals flushed, SciPy's k-d tree recurses until it crashes.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _steps(
    task: Task, optimizers: list[torch.optim.Optimizer], first: int
) -> Iterator[tuple[int, float]]:
    model, schedule = task.model, task.schedule
    for step in range(first, schedule.steps):
        rng = np.random.default_rng([schedule.seed, step])
        torch.manual_seed(int(rng.integers(1 << 62)))  # for dropout
        model.train().zero_grad()
        loss = task.loss(step, rng)
        loss.backward()
        if not nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
            raise InputError(f"training diverged at step {step + 1}: lower the learning rate")
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                group["lr"] = schedule.rate(step)
            with _without_denormals():
                optimizer.step()
        yield step + 1, loss.item()


def _optimizers(model: nn.Module, schedule: Schedule) -> list[torch.optim.Optimizer]:
    if schedule.optimizer == "adam":
        return [torch.optim.Adam(model.parameters())]
    hidden: list[Tensor] = []
    rest: list[Tensor] = []
    for name, tensor in model.named_parameters():
        wide = tensor.ndim == 2 and min(tensor.shape) >= 16 and not name.startswith("output.")
        (hidden if wide else rest).append(tensor)
    adam = torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=0)
    return [adam, Muon(hidden, schedule.learning_rate, schedule.weight_decay)] if hidden else [adam]


def _start(
    run: Path,
    resume: bool,
    identity: dict[str, Any],
    model: nn.Module,
    optimizers: list[torch.optim.Optimizer],
) -> tuple[int, list[dict]]:
    """Make the run's folder, or restore from it. Gives the steps already made, and their log."""
    state = run / "state.safetensors"
    if not (resume and state.exists()):
        if state.exists() or (run / "model.safetensors").exists():
            remedy = "add --resume to continue it, or " if state.exists() else ""
            raise InputError(f"{run} already holds a run: {remedy}choose another folder")
        run.mkdir(parents=True, exist_ok=True)
        return 0, []
    tensors, header = read_tensors(state)
    if changed := [key for key in identity if header["identity"].get(key) != identity[key]]:
        raise InputError(f"cannot resume {run}: it was started with other {' and '.join(changed)}")
    model.load_state_dict({name: tensors[f"model/{name}"] for name in model.state_dict()})
    for k, optimizer in enumerate(optimizers):
        slots: dict[int, dict[str, Tensor]] = {}
        for name, tensor in tensors.items():
            if name.startswith(f"optimizer{k}/"):
                _, index, slot = name.split("/")
                slots.setdefault(int(index), {})[slot] = tensor
        optimizer.load_state_dict({**optimizer.state_dict(), "state": slots})
    return header["log"][-1]["step"], header["log"]


def _save(
    run: Path,
    identity: dict[str, Any],
    log: list[dict],
    model: Model,
    optimizers: list[torch.optim.Optimizer],
) -> None:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for k, optimizer in enumerate(optimizers):
        for index, slots in optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer{k}/{index}/{slot}": tensor for slot, tensor in slots.items()}
    save(model, run / "model.safetensors")
    (run / "log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in log))
    header = {"kind": "training state", "identity": identity, "log": log}
    write_tensors(run / "state.safetensors", tensors, header)
