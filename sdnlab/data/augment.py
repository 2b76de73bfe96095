"""Random distortions that keep a cloud's class, drawn afresh for each cloud of a batch."""

from dataclasses import dataclass

import numpy as np

from sdnlab.measure import Measure


@dataclass(frozen=True)
class Augmentation:
    """Random distortions of a batch of clouds.

    Lengths are in mean radii, and the distortions are about the cloud's mean.
    """

    turn: float = 0.0
    """A rotation in the x-y plane has this standard deviation, in degrees."""
    quarter_turns: float = 0.0
    """A further rotation by a random multiple of 90° has this probability."""
    mirror: bool = False
    """If this is True, x is flipped half of the time."""
    stretch: float = 0.0
    """The logarithm of each axis's factor has this standard deviation."""
    shear: float = 0.0
    """The slant of x along y has this standard deviation."""
    warp: float = 0.0
    """A smooth random field, with waves a few radii long, typically moves a point this far."""
    jitter: float = 0.0
    """Each cloud's noise has a standard deviation between 0 and this."""

    def __call__(self, cloud: Measure, rng: np.random.Generator) -> Measure:
        if self == Augmentation():
            return cloud
        weights, centre = cloud.weights.numpy(), cloud.mean().numpy()[:, None]
        x = cloud.points.numpy() - centre
        batch, _, d = x.shape
        radius = (weights * np.linalg.norm(x, axis=-1)).sum(-1)[:, None, None]
        x = (x / np.where(radius > 0, radius, 1)).astype(np.float32)

        def normal(*shape: int) -> np.ndarray:
            return rng.standard_normal((batch, *shape), np.float32)

        waves = 6
        phase = 2 * np.pi * rng.random((batch, 1, waves), np.float32)
        field = np.sin(x @ (1.4 * normal(d, waves)) + phase) @ normal(waves, d)
        x += self.warp * (2 / waves) ** 0.5 * field
        x *= np.exp(self.stretch * normal(1, d))
        if self.mirror:
            x[..., 0] *= rng.choice([-1, 1], (batch, 1))
        if d >= 2:
            quarters = rng.integers(4, size=(batch, 1)) * (
                rng.random((batch, 1)) < self.quarter_turns
            )
            angle = np.radians(self.turn * normal(1) + 90 * quarters)
            plane = (x[..., 0] + self.shear * normal(1) * x[..., 1] + 1j * x[..., 1]) * np.exp(
                1j * angle
            )
            x[..., 0], x[..., 1] = plane.real, plane.imag
        x += self.jitter * rng.random((batch, 1, 1), np.float32) * normal(*x.shape[1:])
        return Measure(centre + radius * x, weights)
