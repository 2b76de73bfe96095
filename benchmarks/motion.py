"""Laws of motion: a known kernel's recovery, and a long rollout beside real tracks."""

import argparse
import tempfile
import time
from typing import Any

import numpy as np
import pandas as pd
import torch

from sdnlab import Measure
from sdnlab.data import open_tracks
from sdnlab.data.tracks import Tracks
from sdnlab.dynamics import CuckerSmale, order, trajectory
from sdnlab.training import Plan, train
from sdnlab.training.tasks.motion.rollouts import first_unseen

BIRDS, FRAMES, DT = 60, 200, 0.2


def fitted(tracks: Tracks, walls: bool = False) -> tuple[Any, float]:
    task, began = Plan("motion", walls=walls).make(tracks), time.process_time()
    with tempfile.TemporaryDirectory() as run:
        train(task, run, device="cpu")
    return task, time.process_time() - began


def recovery(noise: float, kick: float) -> None:
    rng, film = np.random.default_rng(0), []
    step = CuckerSmale(coupling=0.3, reach=1.5, exponent=0.7, dt=DT)
    rows = rng.normal(size=(BIRDS, 4)) * [2, 2, 0.5, 0.5]
    for _ in range(FRAMES):
        rows = step(Measure(rows + rng.normal(size=rows.shape) * [0, 0, kick, kick])).points.numpy()
        film.append(rows[:, :2])
    frames, ids = np.divmod(np.arange(FRAMES * BIRDS), BIRDS)
    seen = np.vstack(film) + rng.normal(0, noise, (len(ids), 2))
    model = fitted(Tracks.of(frames * DT, ids, seen))[0].model
    apart = torch.cat([torch.pdist(torch.tensor(p)) for p in film[: 2 * FRAMES // 3]])
    r = np.quantile(apart, np.linspace(0.02, 0.98, 25))
    ratio = model.kernel(r)[1].numpy() / (0.3 * (1 + (r / 1.5) ** 2) ** -0.7)
    print(f"noise {noise}, kicks {kick}: learnt over true {ratio.min():.2f} to {ratio.max():.2f}")


def real(tracks: Tracks, walls: bool) -> None:
    task, seconds = fitted(tracks, walls=walls)
    print(f"walls {walls}, {seconds:.0f} s: {task.report()}")
    with torch.no_grad():
        run = list(trajectory(task.model, task.model.start(tracks, first_unseen(tracks)[0]), 1000))
    films = {"real": map(tracks.birds, range(1, tracks.length)), "rollout": run[1:]}
    table = {
        name: pd.DataFrame(
            order(birds) | dict(zip(("radius", "speed"), sizes(birds), strict=True))
            for birds in film
        ).agg(["mean", "max"])
        for name, film in films.items()
    }
    print(pd.concat(table).round(2), flush=True)


def sizes(birds: Measure) -> tuple[float, float]:
    p, v = birds.points.chunk(2, -1)
    return (p - p.mean(0)).norm(dim=1).mean().item(), v.norm(dim=1).mean().item()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tracks", nargs="?", help="a file of real ones; or else a known flock")
    torch.set_num_threads(1)
    if path := parser.parse_args().tracks:
        for walls in (False, True):
            real(open_tracks(path), walls)
    else:
        for noise, kick in ((0.002, 0), (0.01, 0), (0.005, 0.02)):
            recovery(noise, kick)
