"""Random distortions that keep a cloud's class, drawn afresh for each cloud of a batch."""

from dataclasses import dataclass

import numpy as np

from sdnlab.measure import Measure


@dataclass(frozen=True)
class Augmentation:
    """Lengths are in mean radii, and the distortions are about the cloud's mean."""

    turn: float = 0.0
    """Standard deviation of a rotation in the x-y plane, in degrees."""
    quarter_turns: float = 0.0
    """Probability of a further rotation by a random multiple of 90°."""
    mirror: bool = False
    """Flip x half of the time."""
    stretch: float = 0.0
    """Standard deviation of the logarithm of each axis's factor."""
    shear: float = 0.0
    """Standard deviation of the slant of x along y."""
    warp: float = 0.0
    """Typical displacement by a smooth random field, whose waves are a few radii long."""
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
