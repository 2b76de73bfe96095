"""Changes to a single cloud: thinning, noise, rotation and outliers."""

import math

import numpy as np
import torch

from sdnlab.measure import Measure, centred, mean_radius
from sdnlab.strays import bulk_radius


def perturb(
    cloud: Measure,
    *,
    thin: float = 0,
    jitter: float = 0,
    rotate: float = 0,
    outliers: float = 0,
    seed: int = 0,
) -> Measure:
    """Return a single cloud with noise, a rotation, fewer atoms or outliers.

    Each change has its own stream of draws, so that altering one leaves the others in place.

    Args:
        thin: the share of atoms to drop. At least one stays.
        jitter: the standard deviation of Gaussian noise, in mean radii.
        rotate: degrees anticlockwise in the x-y plane, about the mean.
        outliers: the share of the mass to move to atoms spread over a box around the cloud.
    """
    order, noise, strays = (np.random.default_rng([seed, stream]) for stream in range(3))
    centre, around = cloud.mean(), centred(cloud)
    radius = mean_radius(around).item() or 1.0
    x, w = around.points, cloud.weights

    x = x + jitter * radius * x.new_tensor(noise.standard_normal(x.shape))
    if rotate:
        cos, sin = math.cos(math.radians(rotate)), math.sin(math.radians(rotate))
        x = torch.cat([x[:, :2] @ x.new_tensor([[cos, sin], [-sin, cos]]), x[:, 2:]], 1)
    live = np.flatnonzero(w.cpu().numpy())
    kept = np.sort(order.permutation(live)[: max(1, round((1 - thin) * len(live)))])
    x, w = x[kept], w[kept] / w[kept].sum()
    if count := math.ceil(outliers * len(w)):
        box = x.new_tensor(strays.uniform(-2.2, 2.2, (count, cloud.dimension))) * radius
        x = torch.cat([x, box])
        w = torch.cat([w * (1 - outliers), w.new_full((count,), outliers / count)])
    return Measure(centre + x, w).described(cloud.columns, cloud.preprocessing)


def subsample(cloud: Measure, n: int, rng: np.random.Generator) -> Measure:
    """Draw at most `n` atoms that stand for the cloud without bias.

    A smaller cloud is returned whole.
    """
    if cloud.size <= n:
        return cloud
    w = cloud.weights.cpu().double().numpy()
    if w.min() == w.max():
        rows = np.sort(rng.choice(cloud.size, n, replace=False))
        return Measure(cloud.points[rows]).described(cloud.columns, cloud.preprocessing)
    rows, counts = np.unique(rng.choice(cloud.size, n, p=w / w.sum()), return_counts=True)
    return Measure(cloud.points[rows], counts).described(cloud.columns, cloud.preprocessing)


def stand_up(cloud: Measure, up: str | None = None) -> Measure:
    """Rotate a 3-D cloud so that its axis "x", "y" or "z" becomes z. Others are left alone.

    By default the axis is the one that the cloud's format says is up, or else z.
    """
    done = cloud.preprocessing
    up = up or (done and done.up)
    if cloud.dimension != 3 or not up:
        return cloud
    done = done and done._replace(up="z")
    if up == "z":
        return cloud.described(cloud.columns, done)
    x, y, z = cloud.points.unbind(-1)
    turned = torch.stack((x, -z, y) if up == "y" else (-z, y, x), -1)
    return cloud.with_points(turned).described((), done)


def tilted(cloud: Measure, degrees: float) -> Measure:
    """Rotate a 3-D cloud about the x axis through its mean."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    turn = cloud.points.new_tensor([[1, 0, 0], [0, cos, sin], [0, -sin, cos]])
    return cloud.moved(cloud.mean() + centred(cloud).points @ turn)


def parted(cloud: Measure, seed: int = 0) -> Measure:
    """Move coinciding atoms a thousandth of a radius apart, since a flow would never part them."""
    _, place, counts = cloud.points.unique(dim=0, return_inverse=True, return_counts=True)
    noise = cloud.points.new_tensor(np.random.default_rng(seed).standard_normal(cloud.points.shape))
    size = 1e-3 * bulk_radius(cloud)
    return cloud.moved(cloud.points + size * noise * (counts[place] > 1).unsqueeze(1))
