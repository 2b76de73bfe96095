"""A flow whose drift, interaction, noise and growth are learnt from snapshots (§2.3)."""

import copy
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from sdnlab.arguments import as_count, as_number, as_seed
from sdnlab.devices import constants, sent
from sdnlab.dynamics import Energy, Potential
from sdnlab.dynamics.pairs import Radial
from sdnlab.errors import InputError, enough_memory, warn
from sdnlab.kernels import Term
from sdnlab.measure import Measure, finite, without_padding
from sdnlab.models.base import Model
from sdnlab.models.course import Course
from sdnlab.models.encoder import with_tuples
from sdnlab.models.fitted import check_sizes
from sdnlab.models.flow_gradient import BatchGradient
from sdnlab.models.flow_parts import Coefficients, Development, Gains
from sdnlab.models.futures import DRAWS, Descendants, checked_fates, descendants
from sdnlab.models.likeness import unlike
from sdnlab.models.parts import in_parts, most_atoms
from sdnlab.models.scaling import Scaling
from sdnlab.nn.inputs import cast, check

EXAMPLES = 300
"""A model keeps this many points for each snapshot, so that the lab can show it alone."""

_MOST_CUTS = 64
_COMPARED = 300  # atoms of a cloud, with the examples


class State(NamedTuple):
    """A scaled population on its way."""

    time: float
    cloud: Measure
    grown: Tensor
    """This is the logarithm of each atom's number of descendants so far."""


class Step(NamedTuple):
    """The end of one step of `LearntFlow.carry`, with the drift and the growth that made it."""

    points: Tensor
    grown: Tensor
    drift: Tensor
    rate: Tensor


class LearntFlow(Model):
    """One Euler step of a population that drifts, interacts, diffuses and grows, on raw clouds.

        dx_i = −∇V(x_i, t) dt − 2 Σ_j w_j ∇F(|x_i − x_j|, t) dt + σ(t) dB_i
        d log w_i = g(x_i, t) dt,  after which the weights are scaled to sum to 1

    V and g are dense networks, and F a sum of Gaussians of fixed widths. Inside, one factor scales
    all axes, so that distances and gradients keep their meaning.
    """

    part: str | None = None
    """It was learnt from this layer or embedding of an AnnData."""
    gains = Gains()
    examples: Tensor
    """These points `[snapshots, EXAMPLES, d]` are scaled draws from a mixture fitted to each."""

    def __init__(
        self, scaling: Scaling, course: Course, widths: tuple[int, ...], reaches: tuple[float, ...]
    ):
        """`reaches` are the Gaussians' widths, in radii of the data. With none, F is zero.

        A course without `cuts` makes a flow that has no growth, and the same law at all times.
        """
        super().__init__()
        self.scaling, self.course, self.widths, self.reaches = scaling, course, widths, reaches
        self.dimension = len(scaling.centre)
        self.hidden = nn.Sequential()
        for size in pairwise((self.dimension, *widths)):
            self.hidden.extend([nn.Linear(*size), nn.SiLU()])
        self.output = nn.Linear(widths[-1], 1, bias=False)
        self.strengths = nn.Parameter(torch.zeros(len(reaches)))
        self.log_noise = nn.Parameter(torch.tensor(-0.15 - math.log(self.dimension) / 20))
        self.development = Development(self.dimension, widths[0]) if course.cuts else None
        self.register_buffer("examples", torch.zeros(len(course.times), EXAMPLES, self.dimension))
        nn.init.normal_(self.get_parameter("hidden.0.weight"))  # whatever the dimension
        nn.init.zeros_(self.output.weight)

    def forward(self, cloud: Measure) -> Measure:
        """Advance the cloud by the first Euler step. Noise is drawn in eval mode too."""
        return self.advance(cloud, self.course.step)

    @torch.no_grad()
    @enough_memory()
    def predict(
        self, cloud: Measure, duration: float, *, start: float | None = None, seed: int = 0
    ) -> Measure:
        """Return the population `duration` later, in the data's units of time and space.

        Its atoms are those of `cloud`, and their weights carry the growth. The cloud is taken to
        be at the time `start`, which is by default the first snapshot's. It alone of
        the answers may end after the last snapshot.
        """
        points, grown = self._ends(cloud, self.course.grid(duration, start, beyond=True), seed)
        return self._grown(cloud.with_points(points), grown).named(self._names(cloud))

    @torch.no_grad()
    @enough_memory()
    def mass(
        self, cloud: Measure, duration: float, *, start: float | None = None, seed: int = 0
    ) -> Tensor:
        """Return the population's size `duration` later, over its size now.

        It is 1 unless the flow was told that its snapshots' numbers of rows are sizes.
        """
        grown = self._ends(cloud, self.course.grid(duration, start), seed)[1]
        if not self.course.counted:
            return torch.ones_like(grown[..., 0])
        return finite((cloud.weights.log() + grown).logsumexp(-1).exp(), wait=True)

    @torch.no_grad()
    def growth(self, cloud: Measure, *, time: float | None = None) -> Tensor:
        """Return each atom's rate of births less deaths, in the data's unit of time.

        Unless the snapshots' sizes were counted, it is relative to the whole population's mean
        at that time, whichever of its cells are given.
        """
        shift = self._law(time := self.course.moment(time)).growth_shift

        def rates(part: Measure) -> Tensor:
            return self._growth(self._scaled(part).points, shift)[..., None] / self.course.unit

        found = sent(self._in_parts(rates, cloud, 1)[..., 0], cloud.weights)
        self._warn_if_foreign(cloud, time)
        if self.course.counted:
            return found
        means = self._growth(self.examples, shift).mean(1).tolist()
        return found - float(np.interp(time, self.course.times, means)) / self.course.unit

    def fates(
        self,
        cloud: Measure,
        duration: float,
        fates: Mapping[str, Measure | ArrayLike],
        *,
        start: float | None = None,
        seed: int = 0,
    ) -> Tensor:
        """Return `[n, fates]`: the chance that a descendant of each atom has each fate.

        `fates` gives the cells of each at the end, and a descendant has that of the nearest cell.
        The atoms interact with `cloud`, so it should be the whole population at `start`.
        """
        return self.descendants(cloud, duration, fates, start=start, seed=seed).shares

    def ancestors(
        self,
        cloud: Measure,
        duration: float,
        group: Measure | ArrayLike,
        others: Measure | ArrayLike,
        *,
        start: float | None = None,
        seed: int = 0,
    ) -> Measure:
        """Return the cloud, with each atom weighted by its descendants among `group`.

        `group` and `others` together are the population `duration` later.
        """
        for name, cells in ("group", group), ("others", others):
            if cells is None or not (isinstance(cells, Measure) or np.size(cells)):
                raise InputError(f"`{name}` is empty: give the group's cells, and all the others")
        ends = {"group": group, "others": others}
        found = self.descendants(cloud, duration, ends, start=start, seed=seed)
        if (weights := found.ancestry(cloud.weights)[:, 0]).isnan().any():
            raise InputError("none of these cells has a descendant in the group")
        return Measure(cloud.points, weights).described(cloud.columns, cloud.preprocessing)

    @torch.no_grad()
    @enough_memory()
    def descendants(
        self,
        cloud: Measure,
        duration: float,
        fates: Mapping[str, Measure | ArrayLike],
        *,
        start: float | None = None,
        seed: int = 0,
        draws: int = DRAWS,
    ) -> Descendants:
        """Return what `fates` and `ancestors` are made from, by `draws` futures of each atom."""
        clouds, grid = [cloud, *checked_fates(fates)], self.course.grid(duration, start)
        for each in clouds:
            self.scaling.warn_of(self._receive(each, self.course.columns))
            if each.batched:
                raise InputError("fates are found for one cloud at a time, and not for a batch")
        self._warn_if_foreign(cloud, start)
        scaled, *ends = map(self._scaled, clouds)
        draws = as_count("draws", draws, 1, 100_000)
        found = descendants(self, scaled, [end.points for end in ends], grid, draws, as_seed(seed))
        return Descendants(*(sent(each, cloud.weights) for each in found))

    @torch.no_grad()
    def is_foreign(self, cloud: Measure, *, time: float | None = None) -> bool:
        """Tell whether most of the cloud lies where the snapshots had no cells at that time."""
        cloud = self._receive(cloud, self.course.columns)
        edges = cloud.weights.flatten().cpu().double().numpy().cumsum()
        rows = edges.searchsorted((np.arange(_COMPARED) + 0.5) / _COMPARED * edges[-1])
        some = self.scaling(Measure(cloud.points.flatten(0, -2)[rows.tolist()]))
        cells, examples = (x.cpu().double().numpy() for x in (some.points, self.examples))
        far = unlike(cells, self.course.moment(time), examples, self.course.times)
        return bool(far.mean() > 0.5)

    def _warn_if_foreign(self, cloud: Measure, time: float | None) -> None:
        if self.is_foreign(cloud, time=time):
            warn(
                f"most cells lie where the flow saw none at time {self.course.moment(time):g}, "
                "so their answers are guesses"
            )

    def velocity(self, cloud: Measure, *, time: float | None = None) -> Tensor:
        """Return each atom's drift, in the data's units."""
        factor, c = self.scaling.scale[0] / self.course.unit, self.scaling.arcsinh
        energy = self.energy(time)

        def drift(part: Measure) -> Tensor:
            scaled, raw = self._scaled(part), self._receive(part, self.course.columns).points
            stretch = (raw.square() + c**2).sqrt().to(scaled.points) if c else 1  # (c sinh)′
            return _drift(energy, scaled) * factor * stretch

        return self._in_parts(drift, cloud, self.dimension)

    def scaled(self, **factors: float) -> Self:
        """Return a copy with its `growth`, `noise`, `interaction` or `time` multiplied.

        A factor of 0 switches that part off, and nothing is learnt again to make up for it.
        """
        gains, model = Gains(**factors)._asdict(), copy.deepcopy(self)
        checked = (as_number(name, factor, 0, 100) for name, factor in gains.items())
        model.gains = Gains(*(a * b for a, b in zip(self.gains, checked, strict=True)))
        return model

    def advance(
        self,
        cloud: Measure,
        duration: float,
        generator: torch.Generator | None = None,
        *,
        start: float | None = None,
    ) -> Measure:
        """Advance the cloud by `duration`, as `predict` does, but with gradients."""
        grid = self.course.grid(duration, start, beyond=True)
        scaled = self._last(cloud, grid, generator).cloud
        return self.scaling.undo(scaled).to(cloud.points).named(self._names(cloud))

    def states(
        self, scaled: Measure, grid: list[float], generator: torch.Generator | None
    ) -> Iterator[State]:
        """Yield a scaled cloud at each time of a `course.grid`. This is the recurrence."""
        cloud, grown = scaled, torch.zeros_like(scaled.weights)
        yield State(grid[0], cloud, grown)
        for earlier, later in pairwise(grid):
            x, dt = cloud.points, (later - earlier) / self.course.unit
            law = self._law((earlier + later) / 2)
            kick = torch.randn(x.shape, generator=generator, dtype=x.dtype, device=x.device)
            moved = x + dt * _drift(self._energy(law), cloud) + law.noise * dt**0.5 * kick
            grown = grown + dt * self._growth(x.lerp(moved, 0.5), law.growth_shift)
            cloud = self._grown(scaled.with_points(moved), grown)
            yield State(later, cloud, grown)

    def carry(
        self,
        x: Tensor,
        phases: Tensor,
        lengths: Tensor,
        kicks: Iterator[Tensor] | Tensor,
        among: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
    ) -> Iterator[Step]:
        """Take the steps of `states` in few operations, with few atoms standing for the population.

        Args:
            x: `[B, n, d]`, scaled.
            phases: `[steps, B, HARMONICS]`, of the middle of each step.
            lengths: `[steps, B]`, in `course.unit`.
            kicks: standard normal numbers like `x`, for each step.
            among: given the points and their growth, it returns the atoms `[B, m, d]` that they
                interact with in the next step, and the weights of those.
        """
        law, dt = self.coefficients(phases.unsqueeze(2)), lengths[..., None, None]
        gradient = BatchGradient(self.hidden, self.output, self._stiffness(), *self._pairs())
        grown = torch.zeros_like(x[..., 0])
        steps = zip(law.shift, -law.pace, law.noise * dt.sqrt(), law.growth_shift, dt, strict=True)
        for (shift, back, spread, growth_shift, length), kick in zip(steps, kicks, strict=False):
            drift = back * gradient(x, shift, *among(x, grown))
            before, x = x, x.addcmul(drift, length).addcmul(kick, spread)
            rate = self._growth(before.lerp(x, 0.5), growth_shift)
            grown = grown.addcmul(rate, length[..., 0])
            yield Step(x, grown, drift, rate)

    @property
    def noise(self) -> Tensor:
        """This is the usual noise level σ, in scaled coordinates."""
        return self.gains.noise * (10 * self.log_noise).exp()  # 10 lets it be learnt as fast

    def potential(self, x: Tensor, time: float | None = None) -> Tensor:
        """Evaluate V at scaled places `[..., d]`."""
        return self._potential(self._law(self.course.moment(time)), x)

    def energy(self, time: float | None = None) -> Energy:
        """Return the sum of the potential and the interaction, in scaled coordinates."""
        return self._energy(self._law(self.course.moment(time)))

    @torch.no_grad()
    def change_course(self, course: Course) -> None:
        """Take other snapshots' times, and keep the same motion in the data's units."""
        ratio, self.course = course.unit / self.course.unit, course
        if course.cuts and not self.development:
            self.development = Development(self.dimension, self.widths[0]).to(self.strengths)
        rates: list[Tensor] = [self.output.weight, self.strengths]
        if self.development:
            rates += [self.development.stiffness, *self.development.output.parameters()]
        for rate in rates:
            rate.mul_(ratio)
        self.log_noise.add_(math.log(ratio) / 20)

    def _law(self, time: float) -> Coefficients:
        return self.coefficients(constants(self.course.phases(time).tolist(), self.strengths))

    def coefficients(self, phases: Tensor) -> Coefficients:
        """Return the law at the times whose `course.phases` these are."""
        if self.development:
            return self.development(self.gains.time * phases, self.noise)
        zero = torch.zeros_like(phases[..., :1])
        return Coefficients(zero, zero + 1, zero + self.noise, zero)

    def _stiffness(self) -> Tensor:
        return self.development.stiffness if self.development else self.strengths.new_zeros(())

    def _pairs(self) -> tuple[Tensor, tuple[float, ...]]:
        gain = self.gains.interaction
        return 3 * gain * self.strengths, self.reaches if gain else ()

    def _potential(self, law: Coefficients, x: Tensor) -> Tensor:
        height = self.output(self.hidden[1:](self.hidden[0](2 * x) + law.shift))
        return (law.pace * (height + (self._stiffness() * x * x).sum(-1, True) / 2)).squeeze(-1)

    def _energy(self, law: Coefficients) -> Energy:
        terms = [
            Term("gaussian", reach * strength * law.pace[0], reach)
            for strength, reach in zip(*self._pairs(), strict=False)
        ]
        alone = Potential(partial(self._potential, law))
        return alone + Radial(*terms) if terms else alone

    @property
    def grows(self) -> bool:
        """This tells whether the flow has a rate of growth that is switched on."""
        return bool(self.development and self.gains.growth)

    def _growth(self, x: Tensor, shift: Tensor) -> Tensor:
        if self.development and self.grows:
            return self.development.growth(x, shift, self.gains.growth)
        return torch.zeros_like(x[..., 0])

    def _grown(self, cloud: Measure, grown: Tensor) -> Measure:
        """Return the cloud with each weight multiplied by the atom's number of descendants."""
        if not self.grows:
            return cloud
        most = grown.detach().where(cloud.weights > 0, -math.inf).amax(-1, True)
        weights = cloud.weights * (grown - most).clamp_max(0).exp()
        return Measure._trusted(cloud.points, weights / weights.sum(-1, True))

    def _last(self, cloud: Measure, grid: list[float], draws: torch.Generator | None) -> State:
        return deque(self.states(self._scaled(cloud), grid, draws), maxlen=1)[0]

    def _ends(self, cloud: Measure, grid: list[float], seed: int) -> tuple[Tensor, Tensor]:
        """Return where each atom of a cloud of any size ends, and its `State.grown`."""
        generator = torch.Generator(self.examples.device).manual_seed(as_seed(seed))

        def ends(part: Measure) -> Tensor:
            _, scaled, grown = self._last(part, grid, generator)
            points = self.scaling.undo(scaled).to(part.points).points
            return torch.cat([points, sent(grown, points)[..., None]], -1)

        found = self._in_parts(ends, cloud, self.dimension + 1)
        return found[..., :-1].contiguous(), found[..., -1]

    def _in_parts(self, move: Callable[[Measure], Tensor], cloud: Measure, width: int) -> Tensor:
        def checked(part: Measure) -> Tensor:
            self.scaling.warn_of(part := self._receive(part, self.course.columns))
            return finite(move(part), wait=True)

        check(self, cloud)
        atoms = most_atoms(max(self.dimension, 2 * sum(self.widths)))
        return in_parts(checked, cloud, atoms, width)

    def _names(self, cloud: Measure) -> tuple[str, ...]:
        """Return the names of a result's columns, which are in the model's order."""
        return cloud.columns and (self.course.columns or cloud.columns)

    def _scaled(self, cloud: Measure) -> Measure:
        cloud = self._receive(cloud, self.course.columns)
        return cast(self, self.scaling(without_padding(cloud)))

    def config(self) -> dict[str, Any]:
        course, more = asdict(self.course), {"gains": self.gains}
        if not self.development:  # stored runs hold such a flow's configuration without these
            del course["cuts"], course["counted"]
            more = {} if self.gains == Gains() else more
        parts = {"scaling": asdict(self.scaling), "course": course, **more}
        return {**parts, "widths": self.widths, "reaches": self.reaches, "part": self.part}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        scaling, course = with_tuples(config["scaling"]), with_tuples(config["course"])
        times = course["times"]
        if len(times) < 2 or not all(-math.inf < a < b < math.inf for a, b in pairwise(times)):
            raise ValueError("the times do not increase")
        if course.get("cuts", 0) not in range(_MOST_CUTS + 1):
            raise ValueError("the number of steps in a gap is out of range")
        sizes = tuple(config["widths"]), tuple(config["reaches"])
        model = cls(Scaling(**scaling), Course(**course), *sizes)
        model.part = config.get("part") and str(config["part"])
        check_sizes(model.dimension, model.scaling, tuple(map(str.strip, model.course.columns)))
        if model.scaling.kind != "fixed" or not all(1e-9 < r < 1e9 for r in model.reaches):
            raise ValueError("the scaling is not fixed, or a reach is out of range")
        model.gains = Gains(*(as_number("a gain", g, 0, 1e6) for g in config.get("gains", ())))
        return model


def _drift(energy: Energy, scaled: Measure) -> Tensor:
    if scaled.batched:
        return torch.stack([_drift(energy, scaled[k]) for k in range(len(scaled))])
    return -energy.field(scaled)[1]
