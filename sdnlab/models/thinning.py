"""A random measure with fewer atoms, whose expectation is the measure itself."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from sdnlab.measure import Measure


def thinned(cloud: Measure, features: Tensor, stride: int) -> tuple[Measure, Tensor]:
    """Keep one of each `stride` consecutive atoms, and return the new cloud and its features.

    The atom is drawn by weight, and is given the mass of them all.

    A training batch lists atoms along a tour of the cloud, so those that stay are evenly spread.
    """
    runs = pad(cloud.weights, (0, -cloud.size % stride)).unflatten(-1, (-1, stride))
    drawn = (runs / torch.empty_like(runs).exponential_().clamp_min(1e-30)).argmax(-1)
    kept = (drawn + torch.arange(0, cloud.size, stride, device=runs.device)).unsqueeze(-1)
    points, features = (
        each.gather(-2, kept.expand(*drawn.shape, each.shape[-1]))
        for each in (cloud.points, features)
    )
    return Measure._trusted(points, runs.sum(-1)), features
