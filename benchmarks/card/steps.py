"""Training steps: replayed as a graph, eager, and on the CPU. Each includes making its batch."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import torch

from benchmarks.card.cases import quickest, task, trainer
from sdnlab.devices import CPU
from sdnlab.kernels.gpu.graphs import Graphs

GRAPH, EAGER, HOST = COLUMNS = "As a graph", "Eager", "On the CPU"

SIZES = {
    "classifier": (32, 256),
    "digits": (128, 72),
    "shapes": (64, 384),
    "shapes-any-pose": (32, 192),
    "regressor": (32, 256),
    "predictor": (8, 128),
    "vae": (32, 64),
    "gan": (32, 64),
    "flow": (2, 256),
    "flock": (48, 64),
    "motion": (15, 40),
}
_WARM_UP = 10  # steps, after which the graphs are checked and the workers have started


def steps(
    device: torch.device, shrink: int, seconds: float
) -> Iterator[tuple[str, dict[str, Callable[[], float]]]]:
    """Yield each row's name, and for each of its columns a function that times a step."""
    ways = {GRAPH: (device, True)} if Graphs(device).enabled else {}
    ways |= {HOST: (CPU, False)} | ({} if device == CPU else {EAGER: (device, False)})
    for name, (batch, n) in SIZES.items():
        size = max(2, batch // shrink), max(4, n // shrink)
        timers: dict[str, Callable[[], float]] = {
            way: partial(_timed, name, *size, *how, seconds) for way, how in ways.items()
        }
        yield f"{name}, {size[0]} × {size[1]}", timers


def _timed(
    name: str, batch: int, n: int, device: torch.device, graphed: bool, seconds: float
) -> float:
    """Return the mean of a stretch of steps, in milliseconds, since a card runs behind the host."""
    made = trainer(task(name, batch, n), device, quickest(device))
    made.graphs.enabled &= graphed
    for _ in range(_WARM_UP if device != CPU and seconds else 1):
        made.advance()
    made.pop_losses()
    began, first = time.perf_counter(), made.step
    while made.step == first or time.perf_counter() - began < seconds:
        made.advance()
    made.pop_losses()
    elapsed = time.perf_counter() - began
    made.close()
    if graphed and seconds and not made.graphs.replays:
        raise RuntimeError("no step was replayed")
    return 1e3 * elapsed / (made.step - first)
