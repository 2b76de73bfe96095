"""Laws of motion, in a group's own scale: lengths in spacings between neighbours, times in frames.

Positions and velocities are `[B, n, d]`, and weights `[B, n]`.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sdnlab.devices import constants
from sdnlab.kernels.memory import recomputed

HISTORY = 8
"""A start's filter has a place for this many past steps."""
OBSERVED = 8
"""A start reads this many frames. Only a `MeanFieldLaw` reads one more, and so fills its filter."""
STEP_FEATURES = 3 * (OBSERVED - 2) + 2
"""This is the number of `step_features`."""

_PAIRS_ON_CPU, _PAIRS_ON_CARD = 1 << 17, 1 << 20  # that are held at once
_NEAR = 0.05  # within this, the direction to a neighbour fades away
_GRAZE = 0.2  # within this, the side on which two would pass fades away
_PAIR_GAIN = 8  # usual accelerations in a unit of the pairs' network


class Sizes(NamedTuple):
    """The typical speeds, distances and accelerations of a recording."""

    speed: float = 1.0
    fastest: float = 1.0
    disagreement: float = 1.0
    """This is the typical difference between two individuals' velocities."""
    acceleration: float = 1.0
    farthest: float = 1.0
    """This is the largest distance between two individuals."""
    crowding: float = 1.0
    """This is the mean of `nearness` over a group's pairs."""


class Gains(NamedTuple):
    attraction: float | Tensor = 1.0
    alignment: float | Tensor = 1.0


class Pairs(NamedTuple):
    """What each of m individuals sees of the n in its group, as `[B, m, n]`."""

    r: Tensor
    bearing: Tensor
    speed: Tensor
    """One's own speed has shape `[B, m, 1]`."""
    towards: Tensor
    """The directions to the neighbours have shape `[d, B, m, n]`."""
    own_velocities: Tensor
    velocities: Tensor


class _Approach(NamedTuple):
    """How each neighbour moves, as one sees it."""

    parting: Tensor
    overtaking: Tensor
    speed: Tensor
    wait: Tensor
    """This is the time until the two are nearest, if both go straight on."""
    missed: Tensor
    """This is the square of their distance then."""


def nearness(r: Tensor) -> Tensor:
    return 1 / (1 + r) ** 2


class Law(nn.Module):
    """v_i += own(v_i) + Σ_j w_j [a_ij r̂_ij + b_ij (v_j − v_i) + c_ij v̂_i], and then p_i += v_i.

    Alignment is held to where v_i becomes the others' weighted mean, so it cannot overshoot.
    """

    def __init__(self, sizes: Sizes):
        super().__init__()
        self.sizes = sizes
        self.smoothing = nn.Parameter(torch.zeros(2, HISTORY - 1))
        """These weigh the past's departures from the law in a start's position and velocity."""

    def filtered(self, steps: Tensor, departures: Tensor) -> Tensor:
        """Return the corrections of a start's position and velocity, as `[B, n, 2, d]`."""
        return self.smoothing @ departures

    def own(self, v: Tensor) -> Tensor:
        return torch.zeros_like(v)

    def pair(self, r: Tensor, bearing: Tensor, speed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return a, b and c for a neighbour of weight 1 with the same velocity, in the usual crowd.

        `bearing` is the cosine of the angle from i's heading to j.
        """
        raise NotImplementedError

    def weighted(self, pairs: Pairs, w: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return each pair's a, b and c, times the neighbour's weight."""
        a, b, c = self.pair(pairs.r, pairs.bearing, pairs.speed)
        return a * w, b * w, c * w

    def social(self, p: Tensor, v: Tensor, w: Tensor, movers: int, gains: Gains) -> Tensor:
        """Return the elementary block's sum, for the first `movers` of each group."""

        def piece(pi: Tensor, vi: Tensor, p: Tensor, v: Tensor, w: Tensor) -> Tensor:
            offsets = _differences(pi, p)
            squares = offsets.square().sum(0) + _NEAR**2
            speed, heading = self.heading(vi)
            towards = offsets * (inverse := squares.rsqrt())
            bearing = (towards * heading.movedim(-1, 0)[..., None]).sum(0)
            pairs = Pairs(squares * inverse, bearing, speed, towards, vi, v)
            a, b, c = self.weighted(pairs, w[:, None])
            pull = (a * towards).sum(-1).movedim(0, -1) + c.sum(-1, keepdim=True) * heading
            total = gains.alignment * b.sum(-1, keepdim=True)
            matched = (gains.alignment * (b @ v) - total * vi) / total.clamp_min(1)
            return gains.attraction * pull + matched

        rows = max(1, (_PAIRS_ON_CPU if w.is_cpu else _PAIRS_ON_CARD) // w.numel())
        if movers <= rows:
            return piece(p[:, :movers], v[:, :movers], p, v, w)
        parts = zip(p[:, :movers].split(rows, 1), v[:, :movers].split(rows, 1), strict=True)
        return torch.cat([recomputed(piece)(pi, vi, p, v, w) for pi, vi in parts], 1)

    def heading(self, v: Tensor) -> tuple[Tensor, Tensor]:
        """Return the speed as a share of the usual one, and the direction, which fades at rest."""
        speed = (v.square().sum(-1, keepdim=True) + (_NEAR * self.sizes.speed) ** 2).sqrt()
        return speed / self.sizes.speed, v / speed


class CuckerSmaleLaw(Law):
    """Cucker-Smale's law, in which b = K (1 + (r / reach)²)^−exponent and all else is zero."""

    def __init__(self, sizes: Sizes):
        super().__init__(sizes)
        self.logs = nn.Parameter(torch.zeros(3))

    def constants(self) -> Tensor:
        """Return the coupling K, the reach and the exponent."""
        rate = 2 * self.sizes.acceleration / self.sizes.disagreement
        return (3 * self.logs).exp() * constants([rate, 2, 0.6], self.logs)

    def alignment(self, r: Tensor) -> Tensor:
        coupling, reach, exponent = self.constants()
        return coupling * (-exponent * (r / reach).square().log1p()).exp()

    def pair(self, r: Tensor, bearing: Tensor, speed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        b = self.alignment(r)
        return torch.zeros_like(b), b, torch.zeros_like(b)


class IndependentLaw(Law):
    """A law without interaction, in which each speeds up or slows down by its own speed."""

    def __init__(self, sizes: Sizes, widths: Sequence[int]):
        super().__init__(sizes)
        self.drive = network(1, widths, 1)

    def own(self, v: Tensor) -> Tensor:
        speed, heading = self.heading(v)
        return self.sizes.acceleration * self.drive(speed - 1) * heading

    def social(self, p: Tensor, v: Tensor, w: Tensor, movers: int, gains: Gains) -> Tensor:
        return torch.zeros_like(v[:, :movers])


class MeanFieldLaw(CuckerSmaleLaw):
    """Cucker-Smale's law, plus networks for the own term and for what that lacks in a, b and c.

    Stored models hold it. An individual feels the mean of its whole group, so the law does not
    carry over to a group of another size.
    """

    def __init__(self, sizes: Sizes, widths: Sequence[int]):
        super().__init__(sizes)
        self.drive, self.pairs = network(1, widths, 1), network(3, widths, 3)

    own = IndependentLaw.own

    def pair(self, r: Tensor, bearing: Tensor, speed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        sizes, within = self.sizes, r.clamp_max(self.sizes.farthest)
        place = within.log1p() * (4 / math.log1p(sizes.farthest)) - 2
        inputs = torch.stack([place, bearing, (speed - 1).expand_as(r)], -1)
        a, b, c = self.pairs(inputs).unbind(-1)
        unit = (nearness(within) / sizes.crowding + 1) * sizes.acceleration
        b = (1 + b) * self.alignment(r)
        return a * unit, b, c * unit

    @torch.no_grad()
    def reduce_to(self, simple: CuckerSmaleLaw) -> None:
        """Copy a Cucker-Smale law's parameters and zero the networks, so that the two agree."""
        self.load_state_dict(simple.state_dict(), strict=False)
        for tensor in (*self.drive[-1].parameters(), *self.pairs[-1].parameters()):
            tensor.zero_()

    def complexity(self) -> Tensor:
        """Sum the networks' four outputs, each as a root mean square over usual inputs."""
        line = torch.linspace(-1, 1, 7, device=self.logs.device)
        grid = torch.cartesian_prod(2 * line, line[::2], line[::2])
        outputs = torch.cat([self.drive(grid[:, 2:]), self.pairs(grid)], 1)
        return (outputs.square().mean(0) + 1e-8).sqrt().sum()


class SolitaryLaw(Law):
    """Constant velocity, corrected by one's own recent steps and speed, with no interaction."""

    def __init__(self, sizes: Sizes, widths: Sequence[int]):
        super().__init__(sizes)
        self.drive = network(1, widths, 1)
        self.filter = network(STEP_FEATURES, [2 * width for width in widths], 2 * HISTORY)

    def filtered(self, steps: Tensor, departures: Tensor) -> Tensor:
        """Weigh the past by how rough it is, since trackers differ in their noise.

        The speed may be scaled too, but only as far as the steps waver: a steady one is believed.
        """
        weights = self.filter(step_features(steps, self.sizes)).unflatten(-1, (2, -1)) / 4
        last = steps[:, :, :1]
        waver = (steps - last).square().sum((2, 3), keepdim=True)
        doubt = (waver / (waver + last.square().sum(-1, keepdim=True) + 1e-12)).sqrt()
        return self.smoothing @ departures + weights @ torch.cat([departures, doubt * last], 2)

    def own(self, v: Tensor) -> Tensor:
        speed, heading = self.heading(v)
        return self.sizes.acceleration * self.drive(bounded(speed)) * heading

    social = IndependentLaw.social

    def complexity(self) -> Tensor:
        """Return the own term's root mean square over usual speeds."""
        speeds = torch.linspace(-2, 1, 7, device=self.smoothing.device)
        return (self.drive(speeds[:, None]).square().mean() + 1e-8).sqrt()


class LocalLaw(SolitaryLaw, CuckerSmaleLaw):
    """The solitary law, plus a block in which neighbours count by their share of one's attention.

    That share is w_j nearness(r_ij) over its sum, which includes oneself. So those who are far
    away change next to nothing, however many others the recording holds.

    A part of a and b acts along the offset at which the two would pass each other, if both went
    straight on. So one steps aside for another who comes head-on.
    """

    is_reduced: Tensor

    def __init__(self, sizes: Sizes, widths: Sequence[int]):
        super().__init__(sizes, widths)
        self.pairs = network(8, widths, 4)
        self.register_load_state_dict_pre_hook(_pad_pairs)
        self.register_buffer("is_reduced", torch.zeros(()))  # 1 switches Cucker-Smale's term on

    social = Law.social

    def pair(self, r: Tensor, bearing: Tensor, speed: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        still = torch.zeros_like(r)
        share = nearness(r) / self.sizes.crowding
        return self._terms(
            r, bearing, speed, _Approach(still, still, still, still, r.square()), share, 1
        )

    def weighted(self, pairs: Pairs, w: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        own, others = pairs.own_velocities, pairs.velocities
        relative = _differences(own, others) / self.sizes.disagreement
        squares = relative.square().sum(0)
        scale = (squares + 0.25).rsqrt()  # so that no feature is unbounded
        parting = (relative * pairs.towards).sum(0)
        overtaking = (relative * self.heading(own)[1].movedim(-1, 0)[..., None]).sum(0) * scale
        attention = nearness(pairs.r) * w
        share = attention / attention.sum(-1, keepdim=True).clamp_min(1e-30)
        nearing = (parting * -pairs.r).relu()
        wait = nearing / (squares + _NEAR)
        missed = pairs.r.square() - wait * (2 * nearing - wait * squares)
        approach = _Approach(2 * parting * scale, 2 * overtaking, 3 - 1.5 * scale, wait, missed)
        return self._terms(pairs.r, pairs.bearing, pairs.speed, approach, share, w)

    def _terms(
        self,
        r: Tensor,
        bearing: Tensor,
        speed: Tensor,
        approach: _Approach,
        share: Tensor,
        w: Tensor | float,
    ) -> tuple[Tensor, Tensor, Tensor]:
        *motion, wait, missed = approach
        miss = (missed.relu() + _GRAZE**2).sqrt()
        inputs = [bounded(r), bearing, bounded(speed).expand_as(r), *motion]
        inputs += [bounded(2 * miss), bounded(wait / 2)]
        a, b, c, aside = channels_first(self.pairs, torch.stack(inputs)) * share
        aside = aside / (miss * (1 + miss.square()))
        a, b = a + aside * r, b + aside * wait
        unit = _PAIR_GAIN * self.sizes.acceleration
        apart = 1 - _NEAR / r  # nobody pushes oneself along
        mean_field = self.alignment(r) * (self.is_reduced * w)
        return a * unit, b * (unit / self.sizes.disagreement) + mean_field, c * apart * unit

    @torch.no_grad()
    def reduce_to(self, simple: CuckerSmaleLaw) -> None:
        """Copy a Cucker-Smale law's parameters and zero the networks, so that the two agree."""
        self.load_state_dict(simple.state_dict(), strict=False)
        self.is_reduced.fill_(1)
        for layers in (self.drive, self.filter, self.pairs):
            for tensor in layers[-1].parameters():
                tensor.zero_()


def _pad_pairs(law: LocalLaw, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """Give a stored law that does not step aside zero weights for it, so that it acts as before."""
    first, last = f"{prefix}pairs.0", f"{prefix}pairs.{len(law.pairs) - 1}"
    if f"{first}.weight" in state and state[f"{first}.weight"].shape[-1:] == (6,):
        for key, more in ((f"{first}.weight", (0, 2)), (f"{last}.weight", (0, 0, 0, 1))):
            state[key] = nn.functional.pad(state[key], more)
        state[f"{last}.bias"] = nn.functional.pad(state[f"{last}.bias"], (0, 1))


def step_features(steps: Tensor, sizes: Sizes) -> Tensor:
    """Describe the speed, the roughness and the trend of past steps `[..., HISTORY, d]`.

    Turning or mirroring the steps changes nothing, and only the speed depends on their length.
    """
    steps = steps[..., : OBSERVED - 1, :]
    squares = steps.square().sum(-1).mean(-1, keepdim=True) + (_NEAR * sizes.speed) ** 2
    steps = steps * squares.rsqrt()[..., None]
    changes, mean = steps[..., :-1, :] - steps[..., 1:, :], steps.mean(-2, keepdim=True)
    rough = changes.square().sum(-1)
    persistence = (changes[..., 1:, :] * changes[..., :-1, :]).sum(-1)
    features = (
        (rough + 4e-4).log() / 4 + 1,
        (3 * (changes * mean).sum(-1)).tanh(),
        persistence / (rough.mean(-1, keepdim=True) + 1e-4),
        bounded(squares.sqrt() / sizes.speed),
        mean.square().sum(-1),
        steps[..., :1, :].square().sum(-1),
    )
    return torch.cat(features, -1)


def bounded(ratio: Tensor) -> Tensor:
    """Map 0 to −3, 1 to 0 and infinity to 3, so that a network never has to extrapolate far."""
    return 3 - 6 / (1 + ratio)


def channels_first(layers: nn.Sequential, inputs: Tensor) -> Tensor:
    """Apply a `network` along the first axis, which is faster for many rows of few columns."""
    x = inputs.flatten(1)
    for layer in layers:
        if isinstance(layer, nn.Linear):
            x = (layer.weight @ x).add_(layer.bias[:, None])
        else:
            x = nn.functional.silu(x, inplace=not x.requires_grad)
    return x.view(-1, *inputs.shape[1:])


def _differences(own: Tensor, others: Tensor) -> Tensor:
    """Return others[j] − own[i], as `[d, B, m, n]`."""
    own, others = (each.movedim(-1, 0).contiguous() for each in (own, others))
    return others[:, :, None] - own[..., None]


def network(inputs: int, widths: Sequence[int], outputs: int) -> nn.Sequential:
    """Build a dense network whose output starts at zero, so that it exerts no force."""
    layers = [m for pair in pairwise([inputs, *widths]) for m in (nn.Linear(*pair), nn.SiLU())]
    last = nn.Linear(widths[-1], outputs)
    nn.init.zeros_(last.weight), nn.init.zeros_(last.bias)
    return nn.Sequential(*layers, last)
