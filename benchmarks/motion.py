"""Laws of motion: walkers in a scene that was left out, fish, speed, and a known kernel."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from sdnlab import Measure
from sdnlab.data import open_tracks
from sdnlab.data.tracks import Tracks
from sdnlab.dynamics import CuckerSmale, order
from sdnlab.models import LearntMotion
from sdnlab.training import Plan, train
from sdnlab.training.tasks.motion.rollouts import first_unseen
from sdnlab.training.tasks.motion.scores import evaluate_motion

BIRDS, FRAMES, DT = 60, 200, 0.2
HORIZON, FANS, SEEDS = 12, 40, 6


def fitted(tracks: Tracks, **settings: Any) -> tuple[Any, float]:
    """Return a law that was trained with the defaults, and the CPU seconds that it took."""
    began, task = time.process_time(), Plan("motion", **settings).make(tracks)
    with tempfile.TemporaryDirectory() as run:
        train(task, run, device="cpu")
    return task.model, time.process_time() - began


def walkers(folder: Path) -> None:
    """Leave out each scene in turn."""
    scenes, rows = sorted(folder.glob("*.csv*")), {}
    for scene in scenes:
        law, seconds = fitted(open_tracks([s for s in scenes if s != scene]), horizon=HORIZON)
        scores = evaluate_motion(law, tracks := open_tracks(scene))
        laws = {"learnt": scores, **scores["baselines"]}
        row = {(key, name): found[key] for key in ("ade", "fde") for name, found in laws.items()}
        row["80% region", "all frames"], row["80% region", "last"] = coverage(law, tracks)
        row["lone walker", "speed kept"] = kept_speed(law)
        rows[scene.name.partition(".")[0]] = row | {("fit", "seconds"): seconds}
    table = pd.DataFrame(rows)
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string(), flush=True)


def coverage(law: LearntMotion, tracks: Tracks) -> tuple[float, float]:
    """Return the share of true places in the disc about the forecast that holds 80% of a fan."""
    scored, inside = (tracks.behind >= 7) & (tracks.ahead >= HORIZON), []
    for frame in tracks.spread(scored, 1000 * FANS, 2 * FANS):
        rows = (rows := tracks.moving(frame))[scored[rows]]
        ids = [tracks.names[k] for k in tracks.individuals[rows]]
        centre, fan = (
            film(law.forecast(tracks, frame, HORIZON, ids=ids, samples=count, seed=frame))
            for count in (0, 19)
        )
        truth = tracks.positions[rows + np.arange(1, HORIZON + 1)[:, None]]
        radius = np.sort(np.linalg.norm(fan - centre, axis=-1), 0)[15]
        inside.append(np.linalg.norm(truth - centre[0], axis=-1) <= radius)
    return np.hstack(inside).mean(), np.hstack(inside)[-1].mean()


def kept_speed(law: LearntMotion) -> float:
    """Return the least share of her speed that a lone walker has left, from 0.8 to 1.8 m/s."""
    kept = []
    for step in 0.4 * np.linspace(0.8, 1.8, 6):
        alone = Tracks.of(
            np.arange(8), np.zeros(8), np.outer(np.arange(8), [step, 0]), same_units=True
        )
        before, last = film(law.forecast(alone, 7, HORIZON))[0, -2:, 0]
        kept.append(np.linalg.norm(last - before) / step)
    return min(kept)


def film(forecast: pd.DataFrame) -> np.ndarray:
    """Return the places as `[samples, frames, individuals, d]`."""
    places = forecast.filter(["x", "y", "z"]).to_numpy()
    return places.reshape(
        -1, forecast["frame"].nunique(), forecast["id"].nunique(), places.shape[1]
    )


def fish(tracks: Tracks) -> None:
    """Score the last third, time a forecast, and roll out for 1,000 frames between walls."""
    frame = int(first_unseen(tracks)[0])
    for walls in (False, True):
        law, seconds = fitted(tracks, walls=walls)
        scores = evaluate_motion(law, tracks)
        errors = {name: found["relative_error"] for name, found in scores["baselines"].items()}
        print(f"walls {walls}, fitted in {seconds:.0f} s: relative error", end=" ")
        print(pd.Series({"learnt": scores["relative_error"], **errors}).round(3).to_dict())
        fullest = int(np.bincount(tracks.frames[tracks.behind > 0]).argmax())
        times = [cpu_seconds(law, tracks, max(fullest, 1)) for _ in range(21)]
        print(
            f"  {len(tracks.moving(fullest))} for {HORIZON} frames: {1e3 * np.median(times):.1f} ms"
        )
    films = {"recording": map(tracks.birds, range(1, tracks.length))}
    for name, samples in ("no noise", 0), ("sample", SEEDS):
        for k, places in enumerate(film(law.forecast(tracks, frame, 1000, samples=samples))):
            rows = np.concatenate([places[1:], np.diff(places, axis=0) / tracks.dt], -1)
            films[f"{name} {k}" if samples else name] = map(Measure, rows[::5])
    table = pd.DataFrame(
        {name: pd.DataFrame(map(readings, each)).mean() for name, each in films.items()}
    )
    print(table.assign(samples=table.filter(like="sample").mean(axis=1)).round(2).to_string())


def cpu_seconds(law: LearntMotion, tracks: Tracks, frame: int) -> float:
    began = time.process_time()
    law.forecast(tracks, frame, HORIZON)
    return time.process_time() - began


def readings(birds: Measure) -> dict[str, float]:
    return order(birds) | {"speed": birds.points.chunk(2, -1)[1].norm(dim=1).mean().item()}


def recovery(noise: float, kick: float) -> None:
    rng, film = np.random.default_rng(0), []
    step = CuckerSmale(coupling=0.3, reach=1.5, exponent=0.7, dt=DT)
    rows = rng.normal(size=(BIRDS, 4)) * [2, 2, 0.5, 0.5]
    for _ in range(FRAMES):
        rows = step(Measure(rows + rng.normal(size=rows.shape) * [0, 0, kick, kick])).points.numpy()
        film.append(rows[:, :2])
    frames, ids = np.divmod(np.arange(FRAMES * BIRDS), BIRDS)
    seen = np.vstack(film) + rng.normal(0, noise, (len(ids), 2))
    model = fitted(Tracks.of(frames * DT, ids, seen))[0]
    apart = torch.cat([torch.pdist(torch.tensor(p)) for p in film[: 2 * FRAMES // 3]])
    r = np.quantile(apart, np.linspace(0.02, 0.98, 25))
    ratio = model.kernel(r)[1].numpy() / (0.3 * (1 + (r / 1.5) ** 2) ** -0.7)
    print(f"noise {noise}, kicks {kick}: learnt over true {ratio.min():.2f} to {ratio.max():.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--walkers", type=Path, help="a folder of scenes, in metres at 2.5 Hz")
    parser.add_argument("--fish", help="a file of tracks in one arena")
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.walkers:
        walkers(args.walkers)
    if args.fish:
        fish(open_tracks(args.fish))
    if not (args.walkers or args.fish):
        for noise, kick in ((0.002, 0), (0.01, 0), (0.005, 0.02)):
            recovery(noise, kick)
