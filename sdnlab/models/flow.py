"""A gradient flow whose potential, interaction and noise are learnt from snapshots (§2.3)."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn

from sdnlab.arguments import as_number, as_seed
from sdnlab.dynamics import Energy, Potential
from sdnlab.dynamics.pairs import Radial
from sdnlab.errors import enough_memory
from sdnlab.kernels import Term
from sdnlab.measure import Measure, finite, without_padding
from sdnlab.models.base import Model
from sdnlab.models.encoder import with_tuples
from sdnlab.models.fitted import check_sizes
from sdnlab.models.flow_gradient import BatchGradient
from sdnlab.models.parts import in_parts, most_atoms
from sdnlab.models.scaling import Scaling
from sdnlab.nn.inputs import cast, check

EXAMPLES = 300
"""A model keeps this many points for each snapshot, so that the lab can show it alone."""

_MAX_STEPS = 100_000


@dataclass(frozen=True)
class Course:
    """The times and columns of the snapshots that a flow was learnt from."""

    times: tuple[float, ...]
    columns: tuple[str, ...] = ()
    simulated: bool = False

    @property
    def unit(self) -> float:
        """The network's unit of time is the mean gap between snapshots."""
        return (self.times[-1] - self.times[0]) / (len(self.times) - 1)

    @property
    def step(self) -> float:
        """The Euler step is short enough for the closest snapshots, unless that takes too many."""
        closest = min(later - earlier for earlier, later in pairwise(self.times))
        span = self.times[-1] - self.times[0]
        return max(min(closest / 4, span / 16), min(span / 48, self.unit))

    def steps(self, duration: float) -> int:
        """Return how many Euler steps make up that duration."""
        duration = as_number("the duration", duration, 0, _MAX_STEPS * self.step)
        return math.ceil(duration / self.step - 1e-6)


class LearntFlow(Model):
    """One Euler step of dx = −∇V(x) dt − 2 Σ_j w_j ∇F(|x − x_j|) dt + σ dB, on raw clouds.

    V is a dense network, and F a sum of Gaussians of fixed widths. Inside, one factor scales all
    axes, so that distances and gradients keep their meaning.
    """

    part: str | None = None
    """It was learnt from this layer or embedding of an AnnData."""
    examples: Tensor
    """These points `[snapshots, EXAMPLES, d]` are scaled draws from a mixture fitted to each."""

    def __init__(
        self, scaling: Scaling, course: Course, widths: tuple[int, ...], reaches: tuple[float, ...]
    ):
        """`reaches` are the Gaussians' widths, in radii of the data. With none, F is zero."""
        super().__init__()
        self.scaling, self.course, self.widths, self.reaches = scaling, course, widths, reaches
        self.dimension = len(scaling.centre)
        self.hidden = nn.Sequential()
        for size in pairwise((self.dimension, *widths)):
            self.hidden.extend([nn.Linear(*size), nn.SiLU()])
        self.output = nn.Linear(widths[-1], 1, bias=False)
        self.strengths = nn.Parameter(torch.zeros(len(reaches)))
        self.log_noise = nn.Parameter(torch.tensor(-0.2))
        self.register_buffer("examples", torch.zeros(len(course.times), EXAMPLES, self.dimension))

    def forward(self, cloud: Measure) -> Measure:
        """Advance the cloud by one step of `course.step`. Noise is drawn in eval mode too."""
        return self.advance(cloud, self.course.step)

    @torch.no_grad()
    @enough_memory()
    def predict(self, cloud: Measure, duration: float, *, seed: int = 0) -> Measure:
        """Return the population `duration` later, in the data's units of time and space."""
        generator = torch.Generator(self.examples.device).manual_seed(as_seed(seed))
        moved = self._in_parts(lambda part: self.advance(part, duration, generator).points, cloud)
        return cloud.with_points(moved).named(self._names(cloud))

    def advance(
        self, cloud: Measure, duration: float, generator: torch.Generator | None = None
    ) -> Measure:
        """Advance the cloud by `duration`, as `predict` does, but with gradients."""
        steps, scaled = self.course.steps(duration), self._scaled(cloud)
        for _ in range(steps):
            scaled = self.step(scaled, float(duration) / steps, generator)
        return self.scaling.undo(scaled).to(cloud.points).named(self._names(cloud))

    def step(self, scaled: Measure, duration: float, generator: torch.Generator | None) -> Measure:
        """Take one Euler step, in scaled coordinates."""
        x, dt = scaled.points, duration / self.course.unit
        noise = torch.randn(x.shape, generator=generator, dtype=x.dtype, device=x.device)
        return scaled.with_points(x + dt * self._drift(scaled) + self.noise * dt**0.5 * noise)

    def carry(self, scaled: Measure, lengths: Tensor, kicks: Tensor) -> Measure:
        """Advance a scaled batch for training, each cloud for its own time, in few operations.

        Args:
            lengths: `[steps, B]`: of each cloud's steps, in `course.unit`, and 0 once it has
                arrived. The clouds with the most steps come first.
            kicks: `[steps, B, n, d]`, standard normal.
        """
        x, w, dt = scaled.points, scaled.weights, lengths[..., None, None]
        # A CPU saves the work for those that have arrived. A card would have to wait for the count.
        counts = (lengths > 0).sum(1).tolist() if x.is_cpu else [len(x)] * len(lengths)
        strengths = 3 * self.strengths  # as in `energy`
        gradient, ends = BatchGradient(self.hidden, self.output, strengths, self.reaches), []
        for going, back, kick in zip(counts, -dt, self.noise * dt.sqrt() * kicks, strict=True):
            if going < len(x):
                x, done = x.split([going, len(x) - going])
                ends.append(done)
            rows = slice(None) if going == len(w) else slice(going)
            fits = gradient.fits(x)
            uphill = gradient(x, w[rows]) if fits else -self._drift(Measure._trusted(x, w[rows]))
            x = torch.addcmul(x + kick[rows], uphill, back[rows])
        return scaled.with_points(torch.cat([x, *reversed(ends)]))

    def velocity(self, cloud: Measure) -> Tensor:
        """Return each atom's drift, in the data's units."""
        factor, c = self.scaling.scale[0] / self.course.unit, self.scaling.arcsinh

        def drift(part: Measure) -> Tensor:
            scaled, raw = self._scaled(part), self._receive(part, self.course.columns).points
            stretch = (raw.square() + c**2).sqrt().to(scaled.points) if c else 1  # (c sinh)′
            return self._drift(scaled) * factor * stretch

        return self._in_parts(drift, cloud)

    @property
    def noise(self) -> Tensor:
        """This is the noise level σ, in scaled coordinates."""
        return (10 * self.log_noise).exp()  # the factor lets it move as fast as the other weights

    def potential(self, x: Tensor) -> Tensor:
        """Evaluate V at scaled places `[..., d]`."""
        return self.output(self.hidden(2 * x)).squeeze(-1)

    def energy(self) -> Energy:
        """Return the sum of the potential and the interaction, in scaled coordinates."""
        terms = [
            Term("gaussian", 3 * reach * strength, reach)
            for reach, strength in zip(self.reaches, self.strengths, strict=True)
        ]
        return Potential(self.potential) + Radial(*terms) if terms else Potential(self.potential)

    @torch.no_grad()
    def change_course(self, course: Course) -> None:
        """Take other snapshots' times, and keep the same motion in the data's units."""
        ratio, self.course = course.unit / self.course.unit, course
        self.output.weight.mul_(ratio)
        self.strengths.mul_(ratio)
        self.log_noise.add_(math.log(ratio) / 20)

    def _in_parts(self, move: Callable[[Measure], Tensor], cloud: Measure) -> Tensor:
        def checked(part: Measure) -> Tensor:
            self.scaling.warn_of(part := self._receive(part, self.course.columns))
            return finite(move(part), wait=True)

        check(self, cloud)
        atoms = most_atoms(max(self.dimension, 2 * sum(self.widths)))
        return in_parts(checked, cloud, atoms, self.dimension)

    def _names(self, cloud: Measure) -> tuple[str, ...]:
        """Return the names of a result's columns, which are in the model's order."""
        return cloud.columns and (self.course.columns or cloud.columns)

    def _scaled(self, cloud: Measure) -> Measure:
        cloud = self._receive(cloud, self.course.columns)
        return cast(self, self.scaling(without_padding(cloud)))

    def _drift(self, scaled: Measure) -> Tensor:
        if scaled.batched:
            return torch.stack([self._drift(scaled[k]) for k in range(len(scaled))])
        return -self.energy().field(scaled)[1]

    def config(self) -> dict[str, Any]:
        parts = {"scaling": asdict(self.scaling), "course": asdict(self.course)}
        return {**parts, "widths": self.widths, "reaches": self.reaches, "part": self.part}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        scaling, course = with_tuples(config["scaling"]), with_tuples(config["course"])
        times = course["times"]
        if len(times) < 2 or not all(-math.inf < a < b < math.inf for a, b in pairwise(times)):
            raise ValueError("the times do not increase")
        sizes = tuple(config["widths"]), tuple(config["reaches"])
        model = cls(Scaling(**scaling), Course(**course), *sizes)
        model.part = config.get("part") and str(config["part"])
        check_sizes(model.dimension, model.scaling, tuple(map(str.strip, model.course.columns)))
        if model.scaling.kind != "fixed" or not all(1e-9 < r < 1e9 for r in model.reaches):
            raise ValueError("the scaling is not fixed, or a reach is out of range")
        return model
