"""What each block of a classifier or a regressor makes of one cloud."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sdnlab.errors import InputError
from sdnlab.kernels.neighbours import MASS_FLOOR
from sdnlab.measure import Measure
from sdnlab.models import stack, trunks
from sdnlab.models.committee import Committee, _softened
from sdnlab.models.encoder import Encoder
from sdnlab.nn import AppendNoise, Integrate, Interaction, LocalInteraction, PushForward, Tensorize
from sdnlab.nn.inputs import cast
from sdnlab.nn.pose import frames

_MOST_POINTS = 1024
_KINDS = {
    Interaction: "pairs",
    LocalInteraction: "local",
    Tensorize: "tensorize",
    AppendNoise: "noise",
    Integrate: "integrate",
    trunks._Moments: "integrate",
    trunks._Maximum: "maximum",
    PushForward: "pointwise",
}


@dataclass(frozen=True)
class Activation:
    """One block's output for a cloud of n points."""

    kind: str
    output: Measure | Tensor
    on_points: Callable[[int], Tensor]
    """It gives a channel's value `[n]` on each of the cloud's points.

    That is the mean over the atoms that a point has become, as the first of a pair. For an integral
    it is the point's term, and for a dense block the point's influence on the channel.
    """
    messages: Callable[[int], Tensor] | None
    """It gives what a point takes from each of the points, `[n, channels]`: the terms of the sum
    in the block's formula. A dense block has none."""

    @property
    def channels(self) -> int:
        return self.output.dimension if isinstance(self.output, Measure) else len(self.output)


class _Pass(NamedTuple):
    """A block that has run. `output` leaves out any position that is only passed on."""

    block: nn.Module
    received: Measure
    output: Measure | Tensor


def most_points(model: Encoder, values: int = stack.MAX_VALUES) -> int:
    """Return the size of the largest cloud whose activations each hold at most so many numbers."""
    shape = model.architecture
    if isinstance(model.trunk, trunks.Stack):
        trace = model.trunk.trace
    else:
        paper = [stack.Block("tensorize")] if shape.trunk == "paper" else []
        trace = partial(stack.trace, [*paper, stack.Block("pointwise", shape.features)], 1)

    def is_past(points: int) -> bool:
        steps = trace(points)
        atoms = max(points, *(step.atoms for step in steps))
        return atoms * max(step.channels for step in steps) > values

    sizes = range(min(_MOST_POINTS, model.most_atoms), 1, -1)
    return sizes[min(bisect_left(sizes, True, key=lambda n: not is_past(n)), len(sizes) - 1)]


@torch.no_grad()
def look_inside(model: Encoder, cloud: Measure) -> list[Activation]:
    """Return the output of each of a model's blocks, for one raw cloud.

    A model of any pose is followed in the first of the cloud's principal frames.
    """
    if not isinstance(model, Encoder) or model.training:
        raise InputError("this takes a classifier or a regressor, in eval mode")
    cloud = model._receive(cloud, model.columns)
    if cloud.batched or cloud.size > most_points(model):
        raise InputError(f"this takes one cloud, of at most {most_points(model):,} points")
    scaled = cast(model, model.scaling(cloud))
    if space := model.architecture.pose:
        scaled = frames(model.surroundings(scaled), space, training=False)[0]
    found = [_activation(each, cloud.size) for each in _passes(model.trunk, scaled)]
    ends = [k + 1 for k, layer in enumerate(model.head) if isinstance(layer, nn.ReLU)]
    pooled = model.trunk.finish(found[-1].output) if ends else None  # type: ignore[arg-type]
    for end in ends:
        influence = partial(_influence, model, cloud, model.head[:end])
        found.append(Activation("dense", model.head[:end](pooled), influence, None))
    return found


def _passes(trunk: nn.Module, cloud: Measure) -> Iterator[_Pass]:
    """Run a trunk up to its integral, a block at a time."""
    match trunk:
        case trunks.Blocks():
            p, received = cloud.points, cloud
            for block, output in zip(trunk.blocks, trunk.stages(cloud), strict=True):
                yield _Pass(block, received, output)
                received = cloud.with_points(torch.cat([p, output.points], -1))
            yield _Pass(trunk.integrate, output, trunk.integrate(output))
        case trunks.Stack():
            for step, whole in zip(trunk.steps, trunk.blocks, strict=False):
                block = next(part for part in whole.modules() if isinstance(part, tuple(_KINDS)))
                received, cloud = cloud, whole(cloud)
                own = cloud.with_points(cloud.points[:, step.carried :]) if step.carried else cloud
                yield _Pass(block, received, own)
        case Committee():  # the members that learn directions, of which each is a channel
            directions = PushForward(lambda x: trunk.atoms(_softened(x, 3)).relu())
            yield from _passes(nn.Sequential(directions, Integrate()), cloud)
        case trunks._TwoLocal():
            yield _Pass(trunk.first, cloud, first := trunk.first(cloud))
            both = cloud.with_points(torch.cat([cloud.points, first.points], -1))
            yield _Pass(trunk.second, both, trunk.second(both))
        case PushForward(h=nn.Sequential() as layers) if len(layers) > 2:
            each = (PushForward(layers[k : k + 2]) for k in range(0, len(layers), 2))
            yield from _passes(nn.Sequential(*each), cloud)
        case nn.Sequential():
            for layer in trunk:
                for done in _passes(layer, cloud):
                    yield done
                if not isinstance(done.output, Measure):
                    return
                cloud = done.output
        case _:
            yield _Pass(trunk, cloud, trunk(cloud))


def _activation(done: _Pass, n: int) -> Activation:
    """Describe a block by the cloud's n points. The atoms of each point are consecutive rows."""
    block, received, output = done
    kind = next(name for base, name in _KINDS.items() if isinstance(block, base))
    atoms = output if isinstance(output, Measure) else received.with_points(_terms(block, received))
    weights = atoms.weights.reshape(n, -1, 1)
    masses = weights.sum(1)
    values = (weights * atoms.points.reshape(n, weights.shape[1], -1)).sum(1)
    values = values / masses.where(masses > 0, 1)

    @torch.no_grad()
    def messages(i: int) -> Tensor:
        if isinstance(block, Interaction | LocalInteraction):
            return _pair_terms(block, received, n, i)
        if kind == "tensorize":  # the second of each pair
            return (received.weights[:, None] * received.points).unflatten(0, (n, -1)).sum(1)
        if kind == "integrate":
            return masses * values
        is_heard = torch.arange(n, device=values.device)[:, None]
        return values * (is_heard == (values.argmax(0) if kind == "maximum" else i))

    return Activation(kind, output, partial(torch.select, values, 1), messages)


def _terms(block: nn.Module, cloud: Measure) -> Tensor:
    """Return what a block that ends in a vector makes of each atom."""
    if isinstance(block, trunks._Moments):
        return block.linear(cloud.points).relu() ** block.power
    return PushForward(block.g)(cloud).points if isinstance(block, Integrate) else cloud.points


def _pair_terms(block: Interaction | LocalInteraction, cloud: Measure, n: int, i: int) -> Tensor:
    """Return the terms of point i's mean over pairs, summed over the atoms of each point j."""
    x, w, (a1, a2) = cloud.points, cloud.weights, block.halves()
    u, v, each = x @ a1.T + block.linear.bias, x @ a2.T, cloud.size // n
    own, total = range(i * each, (i + 1) * each), torch.zeros_like(v)
    for atom in own:
        shares = w
        if isinstance(block, LocalInteraction):
            gaps = (x - x[atom])[:, : block.space] / block.radius
            shares = w * (1 - gaps.square().sum(-1)).relu()
            shares = shares / shares.sum().clamp_min(MASS_FLOOR)
        total += (w[atom] * shares).unsqueeze(1) * (u[atom] + v).relu()
    return total.unflatten(0, (n, -1)).sum(1) / w[own].sum().clamp_min(1e-30)


def _influence(model: Encoder, cloud: Measure, layers: nn.Module, channel: int) -> Tensor:
    def value(cloud: Measure) -> Tensor:
        features = layers(model.trunk.finish(model._pool(model.scaling(cloud))[0]))
        return (features[0] if model.architecture.pose else features)[channel]

    return model._influence(cloud, value)
