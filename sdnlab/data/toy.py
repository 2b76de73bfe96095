"""Four classes of planar clouds that no mean or covariance can tell apart."""

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.splits import hold_out
from sdnlab.measure import Measure

CLASSES = ("blob", "cross", "ring", "spots")


def toy_clouds(count: int = 800) -> Dataset:
    """Each cloud is turned at random, and then given exactly zero mean and unit covariance."""
    rng, labels = np.random.default_rng(0), np.arange(count) % len(CLASSES)
    clouds = Clouds.pack([_cloud(CLASSES[label], rng) for label in labels], labels)
    held = hold_out(labels, 0.25)
    return Dataset("toy", CLASSES, clouds.select(~held), clouds.select(held), columns=("x", "y"))


def _cloud(name: str, rng: np.random.Generator) -> Measure:
    n = rng.integers(60, 120)
    noise = rng.normal(size=(n, 2)) @ [1, 1j]
    outlines: dict[str, NDArray] = {
        "blob": noise,
        "cross": rng.uniform(-1.5, 1.5, n) * 1j ** rng.integers(2, size=n),
        "ring": np.exp(2j * np.pi * rng.random(n)),
        "spots": np.exp(2j * np.pi / 3 * np.arange(n)),
    }
    z = (outlines[name] + rng.uniform(0.04, 0.2) * noise) * np.exp(2j * np.pi * rng.random())
    points = np.stack([z.real, z.imag], 1) - [z.real.mean(), z.imag.mean()]
    spreads, axes = np.linalg.eigh(points.T @ points / n)
    return Measure(points @ axes / np.sqrt(spreads) @ axes.T)
