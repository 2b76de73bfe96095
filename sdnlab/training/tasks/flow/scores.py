"""How well a flow carries each snapshot to the next, beside simpler guesses."""

import statistics

import numpy as np
import torch

from sdnlab.data.builtin.valley import true_energy
from sdnlab.data.snapshots import Snapshots
from sdnlab.errors import InputError
from sdnlab.measure import Measure
from sdnlab.models import LearntFlow, Scaling
from sdnlab.perturb import subsample
from sdnlab.training.task import Scores
from sdnlab.transport import interpolate, wasserstein

_SCORED = 600  # individuals in each cloud of a reported distance


def evaluate_flow(model: LearntFlow, data: Snapshots, draws: int = 5) -> Scores:
    """Return W2 to each snapshot after the first, from the flow and from three references.

    Each is the mean over `draws` subsamples of up to 600 individuals. The floor is the distance
    between two halves of the snapshot, which have fewer individuals if it holds under 1,200.
    """
    if model.dimension != data.clouds[0].dimension:
        raise InputError("the flow was learnt on snapshots of another dimension")
    rows = []
    for k in range(1, len(data.times)):
        found = [_distances(model, data, k, seed) for seed in range(draws)]
        means = {name: statistics.mean(each[name] for each in found) for name in found[0]}
        time = data.times[k]
        rows.append({"time": time, "held_out": time not in model.course.times, **means})
    return {"snapshots": rows, **({"cosine": true_cosine(model, data)} if data.simulated else {})}


def _distances(model: LearntFlow, data: Snapshots, k: int, seed: int) -> dict[str, float]:
    rng, times, truth = np.random.default_rng(seed), data.times, data.clouds[k]
    before, target = (subsample(data.clouds[j], _SCORED, rng) for j in (k - 1, k))
    known = model.course.times  # outside them, the law is that of the nearer end
    start = min(max(times[k - 1], known[0]), known[-1])
    guesses = {
        "flow": model.predict(before, times[k] - times[k - 1], start=start, seed=seed),
        "previous": before,
    }
    if k + 1 < len(times):
        share = (times[k] - times[k - 1]) / (times[k + 1] - times[k - 1])
        after = subsample(data.clouds[k + 1], _SCORED, rng)
        between = interpolate(model.scaling(before), model.scaling(after), share)
        guesses["interpolation"] = model.scaling.undo(between)
    distances = {name: distance(model, guess, target) for name, guess in guesses.items()}
    if len(order := rng.permutation(np.flatnonzero(truth.weights))[: 2 * _SCORED]) > 1:
        distances["floor"] = distance(
            model, rows_of(truth, order[::2]), rows_of(truth, order[1::2])
        )
    return distances


@torch.no_grad()
def true_cosine(model: LearntFlow, data: Snapshots) -> float:
    """Return the cosine between the learnt drift and the simulation's, over all individuals."""
    pairs = zip(data.clouds, data.times, strict=True)
    learnt = torch.cat([model.velocity(cloud, time=time).cpu() for cloud, time in pairs])
    true = torch.cat([true_energy().velocity(cloud) for cloud in data.clouds])
    return torch.cosine_similarity(learnt.flatten(), true.flatten(), 0).item()


def rows_of(cloud: Measure, rows: np.ndarray) -> Measure:
    return Measure(cloud.points[rows], cloud.weights[rows])


def compressed(scaling: Scaling, cloud: Measure) -> Measure:
    return cloud.with_points(scaling.compressed(cloud.points))


def distance(model: LearntFlow, a: Measure, b: Measure) -> float:
    return wasserstein(compressed(model.scaling, a), compressed(model.scaling, b)).item()
