"""Runs the checks and the races, and prints a table of each. One that fails stops no other."""

import argparse
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from typing import TypeVar

import torch
from torch import Tensor

from benchmarks import card
from benchmarks.card import cases, equal_accuracy, steps
from benchmarks.card.races import HOST, OURS, PAIRS, PLAIN, Ways, races
from benchmarks.timing import race
from sdnlab import InputError, kernels
from sdnlab.devices import CPU, choose_device, device_name
from sdnlab.errors import collected, is_out_of_memory
from sdnlab.kernels import alignment, dense, entropic, moments, radial, windowed
from sdnlab.kernels.backend import Path

T = TypeVar("T")

TOLERANCE = 0.01
"""Of a result's length. A sum's order moves ReLUs across their kink, and so a gradient."""

SECONDS = 240
"""After which no race begins."""

TRITON = (
    windowed.KERNEL,
    entropic.triton_kernel(2, torch.float32),
    alignment.KERNEL,
    radial.KERNEL,
    dense.ADDED_NORM,
    moments.MOMENT,
)
_COLUMNS = OURS, PLAIN, PAIRS, HOST


class Report:
    def __init__(self, device: torch.device):
        self.device, self.began = device, time.monotonic()
        self.faults: list[str] = []
        self.notes: list[str] = []

    def tried(self, name: str, work: Callable[[], T], ours: bool = True) -> T | str:
        """The result, or a word for the table. A warning, such as of a fallback, is a fault."""
        try:
            with collected() as warnings:
                result = work()
        except ModuleNotFoundError as error:
            return f"needs {str(error.name).partition('.')[0]}"
        except Exception as error:
            if is_out_of_memory(error.__cause__ or error):
                return "no memory"
            if ours:
                self.faults.append(f"{name}: {traceback.format_exc(-3)}")
            else:
                self.notes.append(f"{name}: {error!r}")
            return "FAILED" if ours else "failed"
        self.faults += [f"{name}: {warning}" for warning in warnings]
        return result

    def triton(self) -> None:
        if not find_spec("triton"):
            print("Triton is not installed, so every kernel takes its torch path.")
            return
        probe = torch.empty(1, device=self.device)
        for kernel in TRITON:
            used = self.tried(kernel.name, lambda: kernel.serves(probe))  # noqa: B023
            state = "in use" if used is True else "not in use"
            print(f"Triton {import_module('triton').__version__} for {kernel.name}: {state}")

    def check(self, name: str, case: cases.Case, paths: Sequence[Path]) -> list[str]:
        def outcome(device: torch.device, path: Path) -> list[Tensor]:
            torch.manual_seed(0)
            with kernels.use(path):
                return [tensor.detach().cpu() for tensor in case(device, path)]

        if isinstance(expected := self.tried(name, lambda: outcome(CPU, "torch")), str):
            return [expected] * len(paths)

        def cell(path: Path) -> str:
            pairs = zip(outcome(self.device, path), expected, strict=True)
            error = torch.stack([_gap(*pair) for pair in pairs]).max().item()
            if error <= TOLERANCE:
                return f"{error:.0e}"
            self.faults.append(f"{name}: the {path} path is {error:.2g} away from the CPU's answer")
            return f"FAILED, {error:.0e}"

        return [self.tried(name, lambda: cell(path)) for path in paths]  # noqa: B023

    def time_steps(self, name: str, timers: Mapping[str, Callable[[], float]]) -> list[str]:
        if time.monotonic() - self.began > SECONDS:
            return ["out of time"]
        cells = (self.tried(name, timers[way]) if way in timers else "" for way in steps.COLUMNS)
        return [cell if isinstance(cell, str) else f"{cell:,.2f}" for cell in cells]

    def time(self, name: str, ways: Ways, seconds: float) -> list[str]:
        if time.monotonic() - self.began > SECONDS:
            return ["out of time"]
        calls, answers = {}, {}

        def first(way: str) -> str:
            answer = (call := ways[way]())()
            calls[way], answers[way] = (
                call,
                answer.detach().cpu() if torch.is_tensor(answer) else None,
            )
            return ""

        cells = {way: self.tried(name, lambda: first(way), way in _COLUMNS) for way in ways}  # noqa: B023
        if isinstance(times := self.tried(name, lambda: race(calls, seconds)), str):
            return [times]
        for way, ms in times.items():
            mine, other = answers.get(OURS), answers[way]
            gap = 0 if mine is None or other is None else _gap(other.flatten(), mine.flatten())
            cells[way] = f"{ms:,.2f}" + ("" if gap <= TOLERANCE else f", {gap:.0%} off")
        peers = "; ".join(f"{way} {cell}" for way, cell in cells.items() if way not in _COLUMNS)
        return [*(cells.get(way, "") for way in _COLUMNS), peers]


def _gap(found: Tensor, expected: Tensor) -> Tensor:
    assert found.shape == expected.shape
    return ((found - expected).norm() / expected.norm().clamp_min(1e-6)).float()


def _row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def _heading(title: str, *columns: str) -> None:
    print()
    _row(title, *columns)
    print("|---" * (1 + len(columns)) + "|")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.card", description=card.__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--only", choices=["checks", "steps", "flash", "times"])
    parser.add_argument("--trial", action="store_true", help="tiny sizes, to see that it all runs")
    args = parser.parse_args(argv)
    try:
        report = Report(device := choose_device(args.device))
    except InputError as error:
        parser.error(str(error))
    torch.set_num_threads(1)
    name = device_name(device) if device != CPU else "No card: the CPU stands in for one"
    loops = "compiled loops" if cases.quickest(CPU) == "compiled" else "torch path"
    print(f"{name}, with torch {torch.__version__}. The CPU works on one thread, by its {loops}.")
    if device.type == "cuda":
        report.triton()
    if args.only in (None, "checks"):
        _heading("Error against the CPU's torch path", OURS, PLAIN)
        for name, case in cases.checks(20 if args.trial else 300).items():
            _row(name, *report.check(name, case, [cases.quickest(device), "torch"]))
    if args.only in (None, "steps"):
        _heading("Milliseconds for a training step, for clouds × points", *steps.COLUMNS)
        for name, timers in steps.steps(device, *((16, 0) if args.trial else (1, 0.5))):
            _row(name, *report.time_steps(name, timers))
    if args.only in (None, "flash") and find_spec("flash_sinkhorn") and device.type == "cuda":
        _heading("Sinkhorn at equal accuracy, in milliseconds", *equal_accuracy.COLUMNS)
        for (n, d), scaling in product(equal_accuracy.SIZES, equal_accuracy.SCALINGS):
            name = f"{n:,} points in {d}-D"
            cells = report.tried(name, partial(equal_accuracy.cells, device, n, d, scaling), False)
            _row(name, *([cells] if isinstance(cells, str) else cells))
    if args.only in (None, "times"):
        _heading("Milliseconds, for clouds × points", *_COLUMNS, "Peers")
        for name, ways in races(device, 16 if args.trial else 1):
            _row(name, *report.time(name, ways, 0 if args.trial else 1.5))
    print("", *report.notes, *report.faults, sep="\n")
    print(f"{len(report.faults) or 'No'} faults, in {time.monotonic() - report.began:.0f} s.")
    return int(bool(report.faults))
