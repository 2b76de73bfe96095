"""The features beyond reading: in Python, as an estimator, as a command and as a lab."""

import io
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

import numpy as np
import ot
import pandas as pd
import torch
from sklearn.neural_network import MLPClassifier

import sdnlab
from benchmarks import rivals
from benchmarks.interfaces.measuring import Call, Case
from benchmarks.interfaces.tables import ROWS, cohort, noise, saved, walks
from sdnlab import Measure, cli, dynamics, nn
from sdnlab.data import clouds_from, open_tracks
from sdnlab.data.builtin.flocks import PAPER_VELOCITIES, paper_scene
from sdnlab.estimators import CloudClassifier
from sdnlab.lab import ClassifyLab, FlockLab, FlowLab, TrainLab
from sdnlab.models.annotation import annotate
from sdnlab.models.script import as_script
from sdnlab.training.comparison import ranked, read_run, run_folders

Calls = tuple[Call, Call]

_POINTS = 100  # of each sample
_STEPS, _BATCH = 100, 16  # of a fit
_FRAMES = 30
_SEEDS = 2  # of a sweep


def _command(*words: object) -> Call:
    def run() -> None:
        with redirect_stdout(said := io.StringIO()), redirect_stderr(said):
            status = cli.main(list(map(str, words)))
        if status:
            raise RuntimeError(said.getvalue())

    return run


def _out(path: Path, name: str = "out.csv") -> tuple[object, ...]:
    return "--out", path.with_name(name), "--overwrite"


def _start(path: Path) -> Calls:
    run = partial(subprocess.run, check=True, capture_output=True)
    return (
        partial(run, [sys.executable, "-m", "sdnlab", "classify", path]),
        partial(run, [sys.executable, "-c", "import torch"]),
    )


def _info(path: Path) -> Calls:
    return _command("info", path), partial(sdnlab.read, path)


def _classify(path: Path) -> Call:
    return lambda: sdnlab.load("digits").predict(sdnlab.read(path))


def _classify_by_command(path: Path) -> Calls:
    return _command("classify", path), _classify(path)


def _classify_in_lab(path: Path) -> Calls:
    return lambda: ClassifyLab().open(path), _classify(path)


def _estimator(steps: int = _STEPS, out: Path | None = None) -> CloudClassifier:
    return CloudClassifier(recipe="general", steps=steps, batch=_BATCH, points=_POINTS, out=out)


def _fit(path: Path) -> Calls:
    """The peer takes as many steps on as many points, and its points do not interact."""

    def peer() -> None:
        table = pd.read_csv(path).sample(_STEPS * _BATCH * _POINTS, replace=True)
        network = MLPClassifier((32, 32, 64), batch_size=_BATCH * _POINTS, max_iter=1)
        network.fit(table[["x", "y"]].to_numpy(np.float32), table["label"] == "wide")

    return lambda: _estimator().fit(path), peer


def _training(path: Path, steps: int = _STEPS) -> tuple[object, ...]:
    flags = "--recipe", "general", "--steps", steps, "--batch", _BATCH, "--points", _POINTS
    return "classifier", "--data", path, *flags


def _beside(path: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=path.parent))


def _fit_by_command(path: Path) -> Calls:
    """Both write a run's folder. The command also validates, and writes its report."""
    command = _command("train", *_training(path), *_out(path, "run"))
    return command, partial(_estimator(out=_beside(path)).fit, path)


def _whole_fit_by_command(path: Path) -> Calls:
    """Both take the recipe's own number of steps, so that the report weighs what it does in use."""
    flags = "--data", path, "--recipe", "general", *_out(path, "run")
    estimator = CloudClassifier(recipe="general", out=_beside(path))
    return _command("train", "classifier", *flags), partial(estimator.fit, path)


def _sweep_by_command(path: Path) -> Calls:
    flags = *_training(path), "--seeds", _SEEDS, "--workers", 1
    return (
        lambda: _command("sweep", *flags, "--out", _beside(path))(),
        lambda: [_estimator(out=_beside(path)).fit(path) for _ in range(_SEEDS)],
    )


def _runs(folder: Path, count: int) -> Path:
    data = saved(partial(cohort, size=_POINTS))(folder, 20 * _POINTS)
    _command("sweep", *_training(data, steps=5), "--seeds", 1, "--out", folder / "runs")()
    (first,) = run_folders(folder / "runs")
    for k in range(1, count):
        shutil.copytree(first, first.with_name(f"copy {k}"), copy_function=os.link)
    return folder / "runs"


def _runs_by_command(folder: Path) -> Calls:
    return _command("runs", folder), lambda: ranked([*map(read_run, run_folders(folder))])


def _model(folder: Path, width: int) -> Path:
    estimator = _estimator(steps=1).set_params(width=width).fit(cohort(20 * _POINTS, _POINTS))
    sdnlab.save(estimator.model_, file := folder / "model.safetensors")
    return file


def _code_by_command(model: Path) -> Calls:
    return _command("code", model), lambda: as_script(sdnlab.load(model))


def _fit_in_lab(path: Path) -> Calls:
    def train() -> None:
        lab = TrainLab(steps=_STEPS, batch=_BATCH, points=_POINTS)
        lab.open(path)
        lab.train()
        while (job := lab._run.job) and not job.ended:
            time.sleep(0.02)
        assert lab.result is not None

    return train, lambda: _estimator().fit(path)


def _fitted(path: Path) -> tuple[CloudClassifier, Path]:
    estimator = _estimator(steps=5).fit(cohort(20 * _POINTS, _POINTS))
    sdnlab.save(estimator.model_, file := path.with_name("model.safetensors"))
    return estimator, file


def _predict(path: Path) -> Calls:
    estimator, clouds = _fitted(path)[0], list(clouds_from(path).values())
    batches = [Measure.stack(clouds[k : k + 80]) for k in range(0, len(clouds), 80)]
    forward = torch.no_grad()(estimator.model_)
    return partial(estimator.predict_proba, clouds), lambda: list(map(forward, batches))


def _predict_by_command(path: Path) -> Calls:
    estimator, model = _fitted(path)
    command = _command("predict", path, "--model", model, *_out(path))
    return command, lambda: (sdnlab.load(model), estimator.predict_proba(path))


def _evaluate_by_command(path: Path) -> Calls:
    estimator, model = _fitted(path)
    command = _command("evaluate", model, "--data", path)
    return command, lambda: (sdnlab.load(model), estimator.score(path))


def _two_clouds(folder: Path, points: int) -> Path:
    (noise(points, "xy") * [2, 0.5]).to_csv(folder / "target.csv", index=False)
    return _cloud(folder, points)


def _clouds(path: Path) -> tuple[Measure, Measure]:
    return sdnlab.read(path), sdnlab.read(path.with_name("target.csv"))


def _distance(function: Callable[[Measure, Measure], object], path: Path) -> Calls:
    a, b = _clouds(path)
    x, y = a.points.numpy(), b.points.numpy()
    return partial(function, a, b), lambda: ot.emd2([], [], ot.dist(x, y), numItermax=10**9)


def _distance_by_command(path: Path) -> Calls:
    command = _command("distance", path, path.with_name("target.csv"))
    return command, lambda: sdnlab.wasserstein(*_clouds(path))


def _interaction(way: rivals.Way, path: Path) -> Calls:
    block = nn.Interaction(32, 64)
    cloud = Measure(torch.randn(1, sdnlab.read(path).size, 32, requires_grad=True))
    return (
        lambda: rivals.ours(block, cloud).sum().backward(),
        lambda: way(block, cloud).sum().backward(),
    )


def _flock(path: Path) -> Calls:
    birds, step = sdnlab.read(path).to(torch.float32), dynamics.CuckerSmale()
    p, v = np.hsplit(birds.points.numpy(), 2)

    def force() -> np.ndarray:
        psi = (1 + ((p[:, None] - p[None]) ** 2).sum(-1) / 0.7**2) ** -0.6
        return 0.2 * (psi @ v - psi.sum(1)[:, None] * v) / len(v)

    change = (step(birds).points - birds.points)[:, 2:]
    np.testing.assert_allclose(change, step.dt * force(), atol=1e-6)
    return partial(step, birds), force


def _paper_scene(folder: Path, birds: int) -> Path:
    scene = paper_scene(PAPER_VELOCITIES[0], birds, np.random.default_rng())
    sdnlab.write(path := folder / "birds.csv", scene.named(["x", "y", "vx", "vy"]))
    return path


def _flock_by_network(path: Path) -> Calls:
    birds = sdnlab.read(path)
    return partial(sdnlab.load("flock").predict, birds), partial(
        dynamics.CuckerSmale().limit, birds
    )


def _flock_by_command(path: Path) -> Calls:
    def limit() -> None:
        sdnlab.write(path.with_name("limit.csv"), dynamics.CuckerSmale().limit(sdnlab.read(path)))

    return _command("flock", path, *_out(path)), limit


def _flow(path: Path) -> list:
    descent = dynamics.Descent(dynamics.PowerLaw(3, 2), 0.4)
    return list(islice(descent.run(sdnlab.read(path).to(torch.float32)), _FRAMES))


def _flow_by_command(path: Path) -> Calls:
    command = _command("flow", path, "--energy", "ring", "--steps", _FRAMES, *_out(path))
    return command, partial(_flow, path)


def _played(make: Callable[[], FlockLab | FlowLab], path: Path) -> Call:
    def play() -> None:
        (lab := make()).open(path)
        while len(frames := lab.player.frames) <= _FRAMES and frames[-1].end is None:
            lab.player.position = len(frames)

    return play


def _flock_in_lab(path: Path) -> Calls:
    def steps() -> None:
        dynamics.rollout(dynamics.CuckerSmale(), sdnlab.read(path).to(torch.float32), _FRAMES)

    return _played(FlockLab, path), steps


def _flow_in_lab(path: Path) -> Calls:
    make = partial(FlowLab, preset="ring", points=sdnlab.read(path).size)
    return _played(make, path), partial(_flow, path)


def _forecast_by_command(path: Path) -> Calls:
    def forecast() -> None:
        tracks = open_tracks(path)
        sdnlab.load("motion").forecast(tracks, tracks.length - 1, 12).to_csv(path.with_name("own"))

    return _command("forecast", "motion", "--data", path, "--horizon", 12, *_out(path)), forecast


def _snapshots(cells: int) -> pd.DataFrame:
    table = (0.4 * noise(cells, "xy")).assign(time=np.arange(cells) % 2)
    return table.assign(x=table.x + table.time - 1.6, fate=np.where(table.y > 0, "up", "down"))


def _fates_by_command(path: Path) -> Calls:
    def fates() -> None:
        annotate(sdnlab.load("fates"), path, "fate", draws=4).to_csv(path.with_name("own"))

    flags = "--data", path, "--label", "fate", "--draws", 4
    return _command("fates", "fates", *flags, *_out(path)), fates


_cloud = saved(partial(noise, columns="xy"))
_birds = saved(lambda count: noise(count, ["x", "y", "vx", "vy"]) * [1, 1, 0.02, 0.02])
_SCAN = (100, 10_000, 100_000), "points", _cloud
_SAMPLES = (20, 200, 2_000), "samples", saved(lambda count: cohort(_POINTS * count, _POINTS))
_PAIR = (50, 300, 3_000), "points", _two_clouds
_BIRDS = (20, 150, 1_500), "birds", _birds
_SCENE = (50, 150, 1_500), "birds", _paper_scene
_FLOW = (20, 120, 1_200), "points", _cloud
_BLOCK = (100, 1_000, 10_000), "points", _cloud
_RUNS = (5, 50, 500), "runs", _runs
_WIDTHS = (8, 32, 320), "channels", _model
_TRACKS = ROWS, "rows", saved(walks)
_CELLS = (40, 400, 4_000), "cells", saved(_snapshots)
_BLOCK_PEERS = {"A pointwise layer": rivals.pointwise}
if find_spec("pykeops"):
    _BLOCK_PEERS["KeOps"] = rivals.keops

CASES = [
    Case("Start and classify", "Command", "`import torch`", (100,), "points", _cloud, _start),
    Case("Read", "Command", "`read`", ROWS, "rows", saved(noise), _info),
    Case("Classify", "Command", "`load`, `read`, `predict`", *_SCAN, _classify_by_command),
    Case("Classify", "Lab", "`load`, `read`, `predict`", *_SCAN, _classify_in_lab),
    Case("Fit", "Estimator", "scikit-learn's MLP", *_SAMPLES, _fit),
    Case("Fit", "Command", "`fit`", *_SAMPLES, _fit_by_command),
    Case("Fit, whole recipe", "Command", "`fit`", (200,), *_SAMPLES[1:], _whole_fit_by_command),
    Case("Fit", "Lab", "`fit`", *_SAMPLES, _fit_in_lab),
    Case("Sweep", "Command", "`fit` for each run", *_SAMPLES, _sweep_by_command),
    Case("Runs", "Command", "`read_run`, `ranked`", *_RUNS, _runs_by_command),
    Case("Code", "Command", "`as_script`", *_WIDTHS, _code_by_command),
    Case("Predict", "Estimator", "The network's forward", *_SAMPLES, _predict),
    Case("Predict", "Command", "`predict_proba`", *_SAMPLES, _predict_by_command),
    Case("Evaluate", "Command", "`score`", *_SAMPLES, _evaluate_by_command),
    Case("Exact W2", "Python", "POT", *_PAIR, partial(_distance, sdnlab.wasserstein)),
    Case("Exact W2", "Command", "`wasserstein`", *_PAIR, _distance_by_command),
    Case("Sinkhorn", "Python", "POT's exact W2", *_PAIR, partial(_distance, sdnlab.sinkhorn)),
    *(
        Case("Interaction", "Python", peer, *_BLOCK, partial(_interaction, way))
        for peer, way in _BLOCK_PEERS.items()
    ),
    Case("Flock", "Python", "NumPy's force", *_BIRDS, _flock),
    Case("Flock's predictor", "Python", "`limit`", *_SCENE, _flock_by_network),
    Case("Flock", "Command", "`limit`", *_BIRDS, _flock_by_command),
    Case("Flock", "Lab", "`rollout`", *_BIRDS, _flock_in_lab),
    Case("Flow", "Command", "`Descent`", *_FLOW, _flow_by_command),
    Case("Flow", "Lab", "`Descent`", *_FLOW, _flow_in_lab),
    Case("Forecast", "Command", "`forecast`", *_TRACKS, _forecast_by_command),
    Case("Fates", "Command", "`annotate`", *_CELLS, _fates_by_command),
]
