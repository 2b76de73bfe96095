"""Trunks: the part of a classifier that turns a measure into a vector of features.

Each can `pool` a measure, `merge` what it pooled from the parts of one, and `finish` the result.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice, pairwise
from typing import Any

import torch
from torch import Tensor, nn

from sdnlab.errors import InputError
from sdnlab.kernels import Near, relu_moment, residual_norm
from sdnlab.measure import Measure, has_values
from sdnlab.models import stack
from sdnlab.models.committee import MEMBERS, Committee
from sdnlab.models.thinning import thinned
from sdnlab.nn import (
    AppendNoise,
    Integrate,
    Interaction,
    KeepPosition,
    LocalInteraction,
    PushForward,
    Tensorize,
)
from sdnlab.nn.inputs import at_least, batched

_NORMS = nn.LayerNorm, nn.BatchNorm1d
_OPTIONAL_FIELDS = "pose", "chart", "strides", "layers"
_FEWEST = 32  # atoms that a stride leaves


@dataclass(frozen=True)
class Architecture:
    """The sizes and settings of an encoder's layers."""

    trunk: str = "blocks"
    """This names the trunk, as a key of `TRUNKS`."""
    widths: tuple[int, ...] = (32, 64)
    """Each block has this many channels."""
    radii: tuple[float, ...] = ()
    """The first blocks have these radii, in scaled coordinates. Those after them see all pairs."""
    features: int = 128
    """The measure is reduced to a vector of this length."""
    power: int = 2
    """Features are integrated as the mean of this power, and its root."""
    head: tuple[int, ...] = (128,)
    """The dense layers after the trunk have these widths."""
    dropout: float = 0.0
    pose: int = 0
    """This many leading columns are a position, and no turn of the cloud changes the result."""
    strides: tuple[int, ...] = ()
    """In training alone, one atom in this many goes on after each of the first blocks. So narrow
    blocks see fine detail, and the wide ones after them cost little."""
    layers: str = ""
    """This is a stack's text. It settles the trunk, the widths, the radii and the head."""

    def __post_init__(self) -> None:
        if self.layers or self.trunk == "stack":
            for name, value in _settled_by(stack.parse(self.layers)).items():
                object.__setattr__(self, name, value)
        at_least(1, power=self.power, blocks=len(self.widths), strides=min(self.strides, default=1))
        if self.power > 16 or not 0 <= self.dropout <= 1:
            raise InputError("the power must be at most 16, and the dropout from 0 to 1")
        if self.pose and self.trunk == "committee":
            raise InputError("a committee sees a cloud's pose: take the general recipe")


def _settled_by(blocks: Sequence[stack.Block]) -> dict[str, Any]:
    """Return the fields of an `Architecture` that follow from a stack."""
    widths = tuple(block.width for block in blocks if block.kind != "dense")
    return {
        "trunk": "stack",
        "layers": stack.as_text(blocks),
        "widths": widths,
        "radii": tuple(block.radius for block in blocks if block.radius),
        "features": widths[-1],
        "power": 1,
        "head": tuple(block.width for block in blocks if block.kind == "dense"),
        "strides": (),
    }


def as_stored(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    """Make a dict for `asdict`, without the optional fields that are unset.

    Stored runs that lack these fields then still match, and can resume.
    """
    return {name: value for name, value in fields if value or name not in _OPTIONAL_FIELDS}


class Residual(nn.Module):
    """Maps a measure to a measure by residual blocks: local while radii last, then all-pairs.

    Each block sees an atom's coordinates p beside its features h, and sets
    h ← LayerNorm(h + Linear(block(p, h))).
    """

    strides: tuple[int, ...] = ()
    posed = False
    """This is True if learnt columns stand beside the position, as in a model of any pose.

    The position then seems to need a gradient too. Training holds the windows fixed, since their
    gradient would double its time.
    """

    def __init__(
        self, dimension: int, widths: Sequence[int], radii: Sequence[float] = (), space: int = 0
    ):
        super().__init__()
        self.blocks = nn.ModuleList()
        self.readouts = nn.ModuleList(nn.Linear(width, width) for width in widths)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in widths)
        for k, (before, width) in enumerate(pairwise((0, *widths))):
            self.blocks.append(
                _Offsets(dimension + before, width, radii[k], space or dimension)
                if k < len(radii)
                else Interaction(dimension + before, width)
            )

    def forward(self, cloud: Measure) -> Any:
        return deque(self.stages(cloud), maxlen=1)[0]

    def stages(self, cloud: Measure) -> Iterator[Measure]:
        """Yield the measure of the features h after each block."""
        h, strides = cloud.points[..., :0], iter(self.strides if self.training else ())
        found: dict[float, Near] = {}  # blocks of one radius share a search
        for block, readout, norm in zip(self.blocks, self.readouts, self.norms, strict=True):
            p = cloud.points
            if isinstance(block, _Offsets):
                if block.radius not in found:
                    still = self.training and self.posed
                    places = cloud.with_points(p.detach()) if still else cloud
                    found[block.radius] = block._neighbours(places)
                y = block._average(found[block.radius], p, h).to(p.dtype)
            else:
                y = block(cloud.with_points(torch.cat([p, h], -1))).points
            h = residual_norm(y, h, readout, norm)
            if (stride := min(next(strides, 1), cloud.size // _FEWEST)) > 1:
                (cloud, h), found = thinned(cloud, h, stride), {}
            yield cloud.with_points(h)


class Blocks(Residual):
    """A trunk of residual blocks, followed by an integration."""

    def __init__(self, dimension: int, shape: Architecture):
        super().__init__(dimension, shape.widths, shape.radii, shape.pose)
        self.power, self.strides, self.posed = shape.power, shape.strides, bool(shape.pose)
        self.integrate = _Moments(nn.Linear(shape.widths[-1], shape.features), shape.power)
        self.norm = nn.LayerNorm(shape.features)

    def forward(self, cloud: Measure) -> Tensor:
        return self.finish(self.pool(cloud))

    def pool(self, cloud: Measure) -> Tensor:
        return self.integrate(super().forward(cloud))

    def merge(self, pooled: Tensor, masses: Tensor) -> Tensor:
        return masses @ pooled

    def finish(self, moments: Tensor) -> Tensor:
        floor = 0.03**self.power  # a root has no finite slope at zero
        return self.norm((moments + floor) ** (1 / self.power))


class _Offsets(LocalInteraction):
    """A local block with the term in (p_j − p_i) / radius as a parameter of its own.

    It is the same family of functions. But A would have to hold that term as the difference of
    two large entries, which an optimiser finds slowly.
    """

    def __init__(self, d_in: int, d_out: int, radius: float, space: int):
        super().__init__(d_in, d_out, radius, space)
        self.offset = nn.Parameter(torch.empty(d_out, space))
        if not self.offset.is_meta:  # arithmetic on a meta tensor loads torch's compiler
            self.offset.data.normal_().div_(space**0.5)

    def halves(self) -> tuple[Tensor, Tensor]:
        a1, a2 = super().halves()
        term = nn.functional.pad(self.offset, (0, self.d_in - self.offset.shape[1]))
        return a1.add(term, alpha=-3 / self.radius), a2.add(term, alpha=3 / self.radius)


class _Moments(nn.Module):
    """Integrates relu(linear(x))^power over a cloud, by a fused kernel."""

    def __init__(self, linear: nn.Linear, power: int):
        super().__init__()
        self.linear, self.power = linear, power

    def forward(self, cloud: Measure) -> Tensor:
        x, w = batched(cloud)
        moments = relu_moment(x, w, self.power, self.linear)
        return moments if cloud.batched else moments.squeeze(0)


class Layers(nn.Sequential):
    """A sequential trunk, in which all layers but a last normalisation do the pooling."""

    def pool(self, cloud: Measure) -> Any:
        pooling = (layer for layer in self if not isinstance(layer, _NORMS))
        return reduce(lambda result, layer: layer(result), pooling, cloud)

    def merge(self, pooled: Tensor, masses: Tensor) -> Tensor:
        return pooled.amax(0) if isinstance(self[1], _Maximum) else masses @ pooled

    def finish(self, pooled: Tensor) -> Tensor:
        return self[-1](pooled) if isinstance(self[-1], _NORMS) else pooled


def paper(dimension: int, shape: Architecture) -> Layers:
    """Build the trunk of Figure 1: one elementary block, tensorization, and an integration."""
    (width,) = shape.widths
    pairs = nn.Sequential(nn.Linear(2 * width, shape.features), nn.ReLU())
    return Layers(Interaction(dimension, width), Tensorize(), Integrate(pairs))


def authors(dimension: int, shape: Architecture) -> Layers:
    """Build the trunk of the authors' code: two local blocks, and batch normalisation.

    They take nearest neighbours, where this takes a window, and they normalise the dense layers.
    """
    return Layers(_TwoLocal(dimension, shape), Integrate(), _BatchNorm(shape.features))


class _TwoLocal(nn.Module):
    def __init__(self, dimension: int, shape: Architecture):
        super().__init__()
        (width,), (radius,) = shape.widths, shape.radii
        self.first = LocalInteraction(dimension, width, radius)
        self.second = LocalInteraction(dimension + width, shape.features, radius, dimension)

    def forward(self, cloud: Measure) -> Measure:
        """Apply both blocks over the same windows, which therefore depend on no parameter."""
        near, p = self.first._neighbours(cloud), cloud.points
        return cloud.with_points(self.second._average(near, p, self.first._average(near, p)))


class _BatchNorm(nn.BatchNorm1d):
    def forward(self, input: Tensor) -> Tensor:
        rows = input.view(-1, self.num_features)
        if len(rows) == 1 and self.training:
            raise InputError("batch normalisation needs two clouds in each process: raise --batch")
        return super().forward(rows).view_as(input)


def deep_sets(dimension: int, shape: Architecture) -> Layers:
    """Build Deep Sets (Zaheer et al., 2017) with the mean, where no atom sees another."""
    return Layers(_pointwise(dimension, shape), Integrate(), nn.LayerNorm(shape.features))


def pointnet(dimension: int, shape: Architecture) -> Layers:
    """Build PointNet (Qi et al., 2017) without its alignment networks.

    It is a function of the set of points, not of the measure.
    """
    return Layers(_pointwise(dimension, shape), _Maximum(), nn.LayerNorm(shape.features))


def _pointwise(dimension: int, shape: Architecture) -> PushForward:
    sizes = pairwise((dimension, *shape.widths, shape.features))
    return PushForward(
        nn.Sequential(*(layer for size in sizes for layer in (nn.Linear(*size), nn.ReLU())))
    )


class _Maximum(nn.Module):
    """Takes each feature's maximum over the atoms that have any mass.

    The features come from a ReLU, so 0 hides the others.
    """

    def forward(self, cloud: Measure) -> Tensor:
        return (cloud.points * (cloud.weights > 0).unsqueeze(-1)).max(-2).values


class Stack(nn.Module):
    """A trunk of the blocks that a stack's text names, up to its integration."""

    def __init__(self, dimension: int, shape: Architecture):
        super().__init__()
        blocks = stack.read(shape.layers)
        self.trace = partial(stack.trace, blocks, dimension, space=shape.pose)
        self.steps = self.trace(stack.MIN_POINTS)
        stack.check_cost(self.steps, stack.MIN_POINTS)
        self.most_atoms = stack.most_points(blocks, dimension, shape.pose)
        own = [step for step in self.steps if step.block.kind != "dense"]
        self.builds_pairs, self.features = stack.builds_pairs(blocks), own[-1].channels
        self.blocks = nn.Sequential(*(_stacked(step, shape.pose or dimension) for step in own))
        _mute_noise(own, self.blocks)
        for first in islice((m for m in self.modules() if isinstance(m, nn.Linear)), 1):
            nn.init.uniform_(first.bias, -1, 1)  # so that the ReLUs bend all over the cloud
        is_normalised = any(step.is_normalised for step in self.steps[len(own) :])
        self.norm = nn.LayerNorm(self.features) if is_normalised else nn.Identity()

    def pool(self, cloud: Measure) -> Tensor:
        """Return the integral. Outside training, a batch goes in pieces of bounded memory."""
        if self.training or not cloud.batched or not has_values(cloud.points):
            return self.blocks(cloud)
        steps = *self.trace(cloud.size), *self.trace(cloud.size, training=True)
        values = max(step.values for step in steps)
        count = max(1, stack.MAX_VALUES // 4 // values)
        return torch.cat([self.blocks(cloud[k : k + count]) for k in range(0, len(cloud), count)])

    def merge(self, pooled: Tensor, masses: Tensor) -> Tensor:
        return pooled.movedim(0, -1) @ masses

    def finish(self, pooled: Tensor) -> Tensor:
        return self.norm(pooled)


def _stacked(step: stack.Step, space: int) -> nn.Module:
    """Build one block of a stack."""
    d, width = step.inputs, step.block.width
    block: nn.Module
    match step.block.kind:
        case "tensorize":
            return Tensorize()
        case "noise":
            return AppendNoise(width, draws=stack.NOISE_DRAWS)
        case "integrate" if not width:
            return Integrate()
        case "integrate":
            block = Integrate(nn.Sequential(nn.Linear(d, width), nn.ReLU()))
        case "pointwise":
            block = PushForward(nn.Sequential(nn.Linear(d, width), nn.ReLU()))
        case "pairs":
            block = Interaction(d, width)
        case _:
            block = _FixedWindows(d, width, step.block.radius, space)
    for layer in block.modules():
        if isinstance(layer, nn.Linear):  # torch's default shrinks the signal in each block
            nn.init.kaiming_uniform_(layer.weight, nonlinearity="relu")
    if step.is_normalised:
        block = nn.Sequential(block, PushForward(nn.LayerNorm(width)))
    return KeepPosition(block, space) if step.carried else block


def _mute_noise(steps: Sequence[stack.Step], blocks: nn.Sequential) -> None:
    """Start the layer that reads noise as if there were none, and let it learn how much to take.

    Noise is as large as the cloud, so usual weights would blur its shape for most of a run.
    """
    is_noise = [False] * steps[0].inputs
    for step, block in zip(steps, blocks, strict=True):
        if step.block.kind == "noise":
            is_noise += [True] * step.block.width
        elif step.block.kind == "tensorize":
            is_noise *= 2
        else:
            for layer in block.modules():
                if any(is_noise) and isinstance(layer, nn.Linear) and not layer.weight.is_meta:
                    gain = (len(is_noise) / is_noise.count(False)) ** 0.5
                    gains = torch.tensor([0.0 if each else gain for each in is_noise])
                    layer.weight.data *= gains.repeat(layer.in_features // len(gains))
            is_noise = [False] * step.channels


class _FixedWindows(_Offsets):
    """A local block whose positions are the data's, so that training needs no gradient of them."""

    def _neighbours(self, cloud: Measure) -> Near:
        places = cloud.with_points(cloud.points.detach()) if self.training else cloud
        return super()._neighbours(places)


def committee(dimension: int, shape: Architecture) -> Committee:
    """Build a committee, whose members have one layer and are followed by no dense ones."""
    if (len(shape.widths), shape.features, shape.head) != (1, 2 * MEMBERS * shape.widths[0], ()):
        raise InputError("a committee has a depth of 1, and its features are its members'")
    return Committee(dimension, shape.widths[0], shape.dropout)


TRUNKS: dict[str, Callable[[int, Architecture], Blocks | Committee | Layers | Stack]] = {
    "stack": Stack,
    "committee": committee,
    "blocks": Blocks,
    "paper": paper,
    "authors": authors,
    "deep-sets": deep_sets,
    "pointnet": pointnet,
}
