"""Made-up planar clouds for each task, of which a mean and a covariance say little."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.data.splits import hold_out
from sdnlab.measure import Measure

CLASSES = ("blob", "cross", "ring", "spots")


def toy_clouds(count: int = 800) -> Dataset:
    """Make a data set of blobs, crosses, rings and spots.

    Each cloud is turned at random, and given zero mean and unit covariance.
    """
    rng, labels = np.random.default_rng(0), np.arange(count) % len(CLASSES)
    clouds = Clouds.pack([_cloud(CLASSES[label], rng) for label in labels], labels)
    held = hold_out(labels, 0.25)
    return Dataset("toy", CLASSES, clouds.select(~held), clouds.select(held), columns=("x", "y"))


def toy_spots(count: int = 800) -> Dataset:
    """Make a data set of rings, and of three spots on that ring which are turned at random.

    The two classes have the same average measure, so no linear function of a measure tells them
    apart. Each cloud is symmetric about its mean, so a scaling by cloud keeps that true.
    """
    rng, labels, clouds = np.random.default_rng(0), np.arange(count) % 2, []
    for label in labels:
        turns = rng.random() + (rng.normal(0, 0.05, 20) if label else np.arange(20) / 20)
        z = rng.normal(1, 0.06, 20) * np.exp(2j * np.pi / 3 * (turns + np.arange(3)[:, None]))
        clouds.append(Measure(np.stack([z.real.ravel(), z.imag.ravel()], 1)))
    packed, held = Clouds.pack(clouds, labels), hold_out(labels, 0.25)
    splits = packed.select(~held), packed.select(held)
    return Dataset("toy", ("ring", "spots"), *splits, columns=("x", "y"))


def toy_numbers(count: int = 600) -> Dataset:
    """Make a data set of a ring around a blob, whose target is the ring's percentage of points."""
    rng, labels = np.random.default_rng(0), np.zeros(count, int)
    shares, clouds = rng.uniform(0.1, 0.9, count), []
    for share in shares:
        z: NDArray = 0.2 * rng.normal(size=(100, 2)) @ [1, 1j]
        z[: round(100 * share)] *= 0.3
        z[: round(100 * share)] += np.exp(2j * np.pi * rng.random(round(100 * share)))
        clouds.append(_whitened(z))
    packed = replace(Clouds.pack(clouds, labels), targets=(100 * shares).round()[:, None])
    train, held = packed.select(slice(count // 4, None)), packed.select(slice(count // 4))
    return Dataset("toy", ("rings",), train, held, columns=("x", "y"), targets=("percent in ring",))


def toy_pairs(count: int = 40) -> Dataset:
    """Make a data set of pairs, with two kinds of cell in each donor's own proportion.

    A drug bends one kind into an arc.
    """
    rng, labels = np.random.default_rng(0), np.zeros(count, int)

    def cells(share: float, offset: complex, treated: bool) -> Measure:
        z: NDArray = 0.3 * rng.normal(size=(200, 2)) @ [1, 1j]
        answers = rng.random(200) < share
        bent = (1.5 + 0.4 * z.real) * np.exp(2j * z.imag) if treated else z + 1
        z = np.where(answers, bent, z - 1) + offset
        return Measure(np.stack([z.real, z.imag], 1))

    donors = [(rng.uniform(0.3, 0.7), complex(*rng.normal(0, 0.1, 2))) for _ in range(count)]
    before, after = (Clouds.pack([cells(*d, t) for d in donors], labels) for t in (False, True))
    pairs = replace(before, after=after)
    train, held = pairs.select(slice(count // 5, None)), pairs.select(slice(count // 5))
    return Dataset("toy", ("before", "after"), train, held, columns=("x", "y"))


def _cloud(name: str, rng: np.random.Generator) -> Measure:
    n = rng.integers(60, 120)
    noise = rng.normal(size=(n, 2)) @ [1, 1j]
    outlines: dict[str, NDArray] = {
        "blob": noise,
        "cross": rng.uniform(-1.5, 1.5, n) * 1j ** rng.integers(2, size=n),
        "ring": np.exp(2j * np.pi * rng.random(n)),
        "spots": np.exp(2j * np.pi / 3 * np.arange(n)),
    }
    z = outlines[name] + rng.uniform(0.04, 0.2) * noise
    return _whitened(z * np.exp(2j * np.pi * rng.random()))


def _whitened(z: NDArray) -> Measure:
    points = np.stack([z.real, z.imag], 1) - [z.real.mean(), z.imag.mean()]
    spreads, axes = np.linalg.eigh(points.T @ points / len(z))
    return Measure(points @ axes / np.sqrt(spreads) @ axes.T)
