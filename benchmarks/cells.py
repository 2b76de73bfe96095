"""Learnt flows with the default settings, as means over seeds, beside the published figures."""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from sdnlab import Measure, wasserstein
from sdnlab.data.builtin import valley
from sdnlab.data.snapshots import Snapshots, dividing, open_snapshots, simulated
from sdnlab.models import LearntFlow
from sdnlab.perturb import subsample
from sdnlab.training import Plan
from sdnlab.training.loop import fit
from sdnlab.training.process_group import ProcessGroup
from sdnlab.training.tasks.flow import evaluate_flow, true_cosine
from sdnlab.transport import interpolate

Figures = Iterator[tuple[str, float]]

_SAMPLE = 2000  # cells of a held-out snapshot, and of those around it

BESIDE = {
    "three-genes: W1": "WFR-FM 0.019, DeepRUOT 0.043, TIGON 0.045",
    "three-genes: correlation with the true growth": "WFR-FM 0.99",
    "attracting: W1": "CytoBridge 0.021, DeepRUOT 0.050",
    "emt: W1": "WFR-FM 0.298, VGFM 0.301, DeepRUOT 0.323",
    "embryoid: W1": "OT-CFM 0.790",
    "emt-hours: W2 at 8": "a fixed energy 0.301",
    "emt-hours: W2 at 24": "a fixed energy 0.334",
    "blood: W2 at 4": "a fixed energy 0.296",
}

_seconds: list[float] = []


def fitted(data: Snapshots, seed: int, **settings: Any) -> LearntFlow:
    """Return a flow that was trained on one core, and note the CPU seconds that it took."""
    began, task = time.process_time(), Plan("flow", seed=seed, **settings).make(data)
    fit(task, ProcessGroup(torch.device("cpu")))
    _seconds.append(time.process_time() - began)
    assert isinstance(task.model, LearntFlow)
    return task.model


def followed(flow: LearntFlow, data: Snapshots, seed: int) -> float:
    """Return the mean W1 to the later snapshots, when the first is followed to each."""
    ends = (flow.predict(data.clouds[0], t - data.times[0], seed=seed) for t in data.times[1:])
    return float(np.mean([*map(partial(wasserstein, p=1), ends, data.clouds[1:])]))


def counted(flow: LearntFlow, data: Snapshots, seed: int) -> Figures:
    yield "W1", followed(flow, data, seed)
    masses = [flow.mass(data.clouds[0], t - data.times[0], seed=seed) for t in data.times]
    yield "largest error of a mass", np.abs(np.divide(masses, data.sizes) * data.sizes[0] - 1).max()


def growth_correlation(flow: LearntFlow, data: Snapshots, truth: Callable) -> Figures:
    rates = [flow.growth(cloud, time=t) for cloud, t in zip(data.clouds, data.times, strict=True)]
    true = truth(torch.cat([cloud.points for cloud in data.clouds]))
    yield "correlation with the true growth", np.corrcoef(torch.cat(rates), true)[0, 1]


def three_genes(folder: Path, seed: int) -> Figures:
    flow = fitted(data := open_snapshots(folder / "cells_three_genes.csv.gz"), seed, counts=True)
    yield from counted(flow, data, seed)
    yield from growth_correlation(flow, data, lambda x: x[:, 1] ** 2 / (1 + x[:, 1] ** 2))


def attracting(folder: Path, seed: int) -> Figures:
    flow = fitted(data := open_snapshots(folder / "cells_attracting.csv.gz"), seed, counts=True)
    yield from counted(flow, data, seed)
    yield "W1, interaction switched off", followed(flow.scaled(interaction=0), data, seed)
    alone = fitted(data, seed, counts=True, without="interaction")
    yield "W1, trained without interaction", followed(alone, data, seed)


def held_out(file: str, folder: Path, seed: int) -> Figures:
    """Yield W1 to each inner snapshot, from a flow that never saw it and from interpolation."""
    data, rng = open_snapshots(folder / file), np.random.default_rng(seed)
    for k in range(1, len(data.times) - 1):
        before, truth, after = (subsample(c, _SAMPLE, rng) for c in data.clouds[k - 1 : k + 2])
        t0, t1, t2 = data.times[k - 1 : k + 2]
        guess = fitted(data.without(t1), seed).predict(before, t1 - t0, start=t0, seed=seed)
        yield "W1", wasserstein(guess, truth, 1).item()
        between = interpolate(before, after, (t1 - t0) / (t2 - t0))
        yield "W1 of transport interpolation", wasserstein(between, truth, 1).item()


def evaluated(file: str, times: tuple[float, ...], folder: Path, seed: int) -> Figures:
    """Yield what `sdnlab evaluate` gives for each of those snapshots, when it is held out."""
    data = open_snapshots(folder / file)
    for held in times:
        k = data.index(held)
        around = Snapshots(data.times[k - 1 : k + 2], data.clouds[k - 1 : k + 2])
        row = evaluate_flow(fitted(data.without(held), seed), around)["snapshots"][0]
        yield f"W2 at {held:g}", row["flow"]
        yield f"W2 at {held:g} of transport interpolation", row["interpolation"]


def embryos(folder: Path, seed: int) -> Figures:
    table = pd.read_csv(folder / "cells_embryos_guo2010.csv.gz")
    flow = fitted(data := open_snapshots(table.drop(columns="type")), seed)
    last, start = table[table["time"] == 6].drop(columns="time"), data.clouds[data.index(4)]
    fates = {str(name): rows.drop(columns="type").to_numpy() for name, rows in last.groupby("type")}
    chances, grown = flow.descendants(start, 2, fates, start=4, seed=seed)
    for (name, cells), each in zip(fates.items(), chances.T, strict=True):
        yield f"share of {name}, seen {len(cells) / len(last):.2f}", float(each @ grown.softmax(0))
        yield f"mean chance of {name}", each.mean().item()
    end = flow.predict(start, 2, start=4, seed=seed)
    yield "spread over that seen", _spread(end) / _spread(data.clouds[-1])


def _spread(cloud: Measure) -> float:
    return (cloud.weights @ (cloud.points - cloud.mean()).square()).mean().sqrt().item()


def known_fates(_: Path, seed: int) -> Figures:
    """Yield the errors of the chances on a new simulation, for 100 cells of each earlier time."""
    flow, found = fitted(data := dividing(seed + 1), seed, counts=True), []
    last = data.clouds[-1].points
    fates = {"upper": last[last[:, 1] > 0], "lower": last[last[:, 1] <= 0]}
    for cloud, t in zip(data.clouds[:-1], data.times, strict=False):
        chances = flow.fates(cloud, data.times[-1] - t, fates, start=t, seed=seed)[:100, 0]
        found.append(torch.stack([chances, valley.true_fates(cloud.points[:100], t)]))
    chances, true = torch.cat(found, 1).numpy()
    gaps = np.bincount(np.minimum(10 * chances, 9).astype(int), chances - true)
    yield "calibration error, in ten bins", np.abs(gaps).sum() / len(true)
    yield "mean error of a cell's chance", np.abs(chances - true).mean()
    noise = flow.coefficients(torch.zeros(3)).noise.mean().item() * flow.scaling.scale[0]
    yield "noise over the true one", noise / flow.course.unit**0.5 / valley.NOISE
    yield from growth_correlation(flow, data, valley.true_growth)


def drift(_: Path, seed: int) -> Figures:
    for without in (None, "growth,time", "growth,time,interaction"):
        flow = fitted(simulated(), seed, without=without)
        yield f"cosine with the truth, without {without}", true_cosine(flow, simulated(seed=1))


TRIALS: dict[str, Callable[[Path, int], Figures]] = {
    "three-genes": three_genes,
    "attracting": attracting,
    "embryos": embryos,
    "fates": known_fates,
    "emt": partial(held_out, "cells_emt_four_times.csv.gz"),
    "embryoid": partial(held_out, "cells_embryoid_bodies.csv.gz"),
    "emt-hours": partial(evaluated, "cells_emt_cook2020.csv", (8, 24)),
    "blood": partial(evaluated, "cells_hematopoiesis_weinreb2020.csv", (4,)),
    "drift": drift,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="it holds the tables cells_*.csv")
    parser.add_argument("--only", nargs="+", choices=TRIALS, default=TRIALS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    args = parser.parse_args()
    torch.set_num_threads(1)
    for trial in args.only:
        rows = [(seed, *row) for seed in args.seeds for row in TRIALS[trial](args.folder, seed)]
        table = pd.DataFrame(rows, columns=["seed", "figure", "value"])
        for figure, values in table.groupby("figure", sort=False):
            name, means = f"{trial}: {figure}", values.groupby("seed")["value"].mean()
            each = " ".join(f"{mean:.4f}" for mean in means)
            print(f"{name:<62}{means.mean():.4f}  ({each})  {BESIDE.get(name, '')}", flush=True)
    print(f"a fit took {np.mean(_seconds):.0f} CPU seconds, and at most {max(_seconds):.0f}")


if __name__ == "__main__":
    main()
