"""The blocks against their peers, in time and memory. Needs the `bench` extra, and Linux."""

import argparse
import multiprocessing
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

from benchmarks import against, rivals
from benchmarks.timing import race
from sdnlab import Measure, kernels, nn

LARGEST = {"pair tensor": 1024, "KeOps": 4096}


def both_passes(way: Callable, block: torch.nn.Module, cloud: Measure) -> Callable[[], object]:
    """Forward, and backward to the points and the parameters."""
    inputs = [cloud.points, *block.parameters()]
    upstream = torch.randn(*cloud.weights.shape, 64, device=cloud.points.device)
    return lambda: torch.autograd.grad(way(block, cloud), inputs, upstream)


def problem(batch: int, n: int, device: str) -> tuple[nn.Interaction, Measure]:
    points = torch.randn(batch, n, 32, device=device, requires_grad=True)
    return nn.Interaction(32, 64).to(device), Measure(points)


def time_ways(batch: int, n: int, device: str) -> dict[str, float]:
    block, cloud = problem(batch, n, device)
    ways = {name: way for name, way in rivals.WAYS.items() if n <= LARGEST.get(name, n)}
    for name in ways.keys() - {"pointwise", "sdnlab"}:  # a race of wrong answers would be no race
        torch.testing.assert_close(ways[name](block, cloud), rivals.ours(block, cloud))
    return race({name: both_passes(way, block, cloud) for name, way in ways.items()})


def table(device: str) -> None:
    print("Interaction(32, 64), forward and backward, ms")
    print("| batch × n |", " | ".join(rivals.WAYS), "| KeOps / sdnlab | sdnlab / pointwise |")
    for batch, n in ((32, 100), (8, 256), (2, 1024), (1, 4096)):
        ms = time_ways(batch, n, device)
        cells = (f"{ms[name]:,.1f}" if name in ms else "not run" for name in rivals.WAYS)
        ratios = f"{ms['KeOps'] / ms['sdnlab']:.1f} | {ms['sdnlab'] / ms['pointwise']:.1f}"
        print(f"| {batch} × {n:,} |", " | ".join(cells), f"| {ratios} |", flush=True)


def million(device: str) -> None:
    block = nn.Interaction(3, 64).to(device)
    clouds = {n: Measure(torch.randn(n, 3, device=device)) for n in (10**4, 10**5, 10**6)}
    ms = list(race({str(n): partial(block, cloud) for n, cloud in clouds.items()}).values())
    print(
        f"Interaction(3, 64) forward on 10⁴, 10⁵, 10⁶ points: {ms[0]:,.0f}, {ms[1]:,.0f}, "
        f"{ms[2]:,.0f} ms; tenfold points cost {ms[1] / ms[0]:.1f} and {ms[2] / ms[1]:.1f} times"
    )
    for way in ("sdnlab", "torch path"):
        print(f"  the process's peak on 10⁶, {way}: {_apart(_peak_of_million, way):,.0f} MB")


def local(device: str) -> None:
    for n in (1024, 10_240, 102_400):
        radius = (32 / n / torch.pi) ** 0.5
        block = nn.LocalInteraction(32, 64, radius, space=2).to(device)
        cloud = Measure(torch.rand(1, n, 32, device=device, requires_grad=True))
        near = kernels.find_neighbours(cloud.points[..., :2].detach(), cloud.weights, radius)
        ways: dict[str, Callable] = {"sdnlab": rivals.ours}
        if n == 1024:
            ways |= {"torch path": rivals.torch_path, "masked pairs": rivals.masked_pair_tensor}
        ms = race({name: both_passes(way, block, cloud) for name, way in ways.items()})
        times = ", ".join(f"{name} {value:,.1f} ms" for name, value in ms.items())
        print(
            f"LocalInteraction(32, 64), {n:,} points, {len(near.atom) / n:.0f} neighbours: {times}"
        )


def elementary(device: str) -> None:
    for n in (1000, 4000):
        print(
            f"Elementary, 32 hidden units, {n:,} points: {_apart(_growth_of_elementary, n):.0f} MB"
        )


def plot(device: str) -> None:
    """Writes docs/images/speed.png."""
    from matplotlib import pyplot

    sizes = [256, 512, 1024, 4096, 16_384, 65_536]
    times = {n: time_ways(1, n, device) for n in sizes}
    figure, (left, right) = pyplot.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    colours = ["#2460d8", "#6ea4ff", "#c85a00", "#171b26", "#8a91a3"]
    for name, colour, marker in zip(rivals.WAYS, colours, "os^Dv", strict=True):
        run = [n for n in sizes if name in times[n]]
        style: dict[str, Any] = {"label": name, "color": colour, "marker": marker}
        left.loglog(run, [times[n][name] for n in run], **style)
        few = [n for n in run if n != 512]
        right.loglog(few, [max(0.1, _apart(_growth, name, n)) for n in few], **style)
    for axes, label in ((left, "time, ms"), (right, "extra peak memory, MB")):
        axes.set(xlabel="points", ylabel=label)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*left.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle("Interaction(32, 64), forward and backward, one cloud")
    figure.savefig(Path(__file__).parent.parent / "docs/images/speed.png", dpi=110)


def _apart(function: Callable[..., float], *arguments: object) -> float:
    """In a fresh process, whose memory is its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def _peak() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def _growth_during(call: Callable[[], object]) -> float:
    Path("/proc/self/clear_refs").write_text("5")  # resets this process's peak
    before = _peak()
    call()
    return _peak() - before


def _growth(name: str, n: int) -> float:
    both_passes(rivals.WAYS[name], *problem(1, 8, "cpu"))()  # loads the code first
    return _growth_during(both_passes(rivals.WAYS[name], *problem(1, n, "cpu")))


def _peak_of_million(name: str) -> float:
    rivals.WAYS[name](nn.Interaction(3, 64), Measure(torch.randn(10**6, 3)))
    return _peak()


def _growth_of_elementary(n: int) -> float:
    f = torch.nn.Sequential(torch.nn.Linear(3, 32), torch.nn.Tanh(), torch.nn.Linear(32, 3))
    block = nn.Elementary(lambda x, y: f(y - x))
    block(Measure(torch.randn(300, 3))).points.sum().backward()
    return _growth_during(lambda: block(Measure(torch.randn(n, 3))).points.sum().backward())


def main() -> None:
    parts = {part.__name__: part for part in (table, million, local, elementary, plot)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", default="cpu", help="for the times; memory is the CPU's")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="race that one instead")
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(args.threads)  # for KeOps and the memory processes
    torch.set_num_threads(args.threads)
    if args.against:
        if not (args.against / "sdnlab/nn").is_dir():  # the installed sdnlab would race itself
            parser.error(f"{args.against} is not a checkout of sdnlab")
        against.compare(args.against)
        return
    for name in args.only:
        parts[name](args.device)


if __name__ == "__main__":
    main()
