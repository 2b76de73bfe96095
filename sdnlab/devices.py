"""Which device does the work, and how a tensor gets there."""

import os
import threading
from collections.abc import Sequence
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from sdnlab.errors import InputError, warn

T = TypeVar("T")

CPU = torch.device("cpu")

# What work takes, in seconds. The manual's page on speed has the measurements.
PAIR_SECONDS, POINT_SECONDS = 2e-9, 3e-6
"""These are a CPU core's times for a pair of atoms in a flock or flow, and a point in a model."""

START_SECONDS = 5.0
"""Starting a card and loading its kernels takes as long as this much of a CPU core's work."""

LAUNCH_SECONDS = 2e-3
"""A small step takes this long on a CUDA card, whose time then goes to launches."""

# With no graphs and no Triton. This also keeps the labs' threads off MPS, which takes only one.
_MPS_LAUNCH_SECONDS = 0.05

_choosing = threading.Lock()


def choose_device(name: str | None = None) -> torch.device:
    """Return the device of that name, once it has been shown to work.

    "auto" or None means `$SDNLAB_DEVICE`, or else the first available of CUDA, MPS and CPU.
    """
    if is_auto(name):
        name = os.environ.get("SDNLAB_DEVICE") or None
    with _choosing:
        return _default_device() if is_auto(name) else _checked_device(_own_card(str(name)))


def device_for(
    name: str | None = None,
    *,
    pairs: int = 0,
    points: int = 0,
    seconds: float = 0.0,
    steps: float = 1,
) -> torch.device:
    """Return `choose_device`, but for "auto" the CPU where it is quicker. Then no card is started.

    Args:
        pairs: of atoms, in one step.
        points: that go through a model in one step.
        seconds: that any other work in one step takes a CPU core.
        steps: in all. They are infinite for a server, which starts its card only once.
    """
    if not is_auto(name):
        return choose_device(name)
    step = seconds + pairs * PAIR_SECONDS + points * POINT_SECONDS
    if not steps * (step - LAUNCH_SECONDS) > START_SECONDS:
        return CPU
    device = choose_device()
    return CPU if step < _MPS_LAUNCH_SECONDS and _is_mps(device) else device


def is_auto(name: str | None) -> bool:
    return name is None or name == "auto"


def device_name(device: torch.device) -> str:
    """Return the device's name as people know it, such as "NVIDIA GeForce RTX 4060"."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return "Apple GPU" if device.type == "mps" else device.type.upper()


def sent(tensor: Tensor, target: Tensor | torch.dtype | torch.device | str) -> Tensor:
    """Do `tensor.to(target)` by MPS's rules, which allow no float64, even in a copy to the CPU.

    So what goes there is narrowed, and no copy, forward or backward, also changes the dtype.
    """
    if isinstance(target, torch.dtype):
        return tensor.to(target)
    if isinstance(target, Tensor):
        device, dtype = target.device, target.dtype
    else:
        device, dtype = torch.device(target), tensor.dtype
        if dtype == torch.float64 and _is_mps(device):
            dtype = torch.float32
    if dtype.itemsize < tensor.dtype.itemsize:
        return tensor.to(dtype).to(device)
    return tensor.to(device).to(dtype)


def sent_all(tensors: T, target: Tensor | torch.dtype) -> T:
    """Return tensors that are nested in tuples, each `sent` to the target. Indices stay whole."""
    device = target.device if isinstance(target, Tensor) else None
    return tree_map(lambda x: sent(x, target) if x.is_floating_point() else x.to(device), tensors)


def constants(values: Sequence[float], like: Tensor) -> Tensor:
    """Return a few numbers as a vector. A card writes them itself, since a copy would wait."""
    if like.is_cpu:
        return like.new_tensor(values)
    return torch.stack([like.new_full((), value) for value in values])


def _is_mps(device: torch.device) -> bool:
    return _empty(device).is_mps


@cache
def _empty(device: torch.device) -> Tensor:
    return torch.empty(0, device=device)


@cache
def _default_device() -> torch.device:
    if not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        return CPU
    try:
        return _checked_device(_own_card("cuda") if torch.cuda.is_available() else "mps")
    except InputError as error:
        warn(f"{error}; the CPU does the work")
        return CPU


def _own_card(name: str) -> str:
    """Turn "cuda" into this process's card under `torchrun`, so that not all start the first."""
    if name == "cuda" and (rank := os.environ.get("LOCAL_RANK")):
        return f"cuda:{int(rank) % max(1, torch.cuda.device_count())}"
    return name


@cache
def _checked_device(name: str) -> torch.device:
    """Return the named device after running a kernel on it, or raise an `InputError`.

    A card that is too old for torch's build is there, and fails only at its first kernel.

    Each device is tried once: a server asks from many threads, and MPS takes only one.
    """
    try:
        device = torch.device(name)
        probe = torch.empty(1, device=device)
    except (AssertionError, ImportError, RuntimeError):
        raise InputError(
            f"torch has no device {name!r} on this computer: choose auto or cpu, "
            "or see the manual's page on devices"
        ) from None
    try:
        probe.fill_(1).item()
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"torch {torch.__version__} cannot compute on {name}: {reason}") from None
    _empty(device)  # now, so that no later question about the device touches it
    return CPU if probe.is_cpu else device
