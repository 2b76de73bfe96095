"""What a VAE or a GAN makes of codes and clouds: a measure, a grid, a posterior, a path."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.data.builtin.mnist import DIGITS
from sdnlab.data.clouds import Clouds
from sdnlab.ink import ink
from sdnlab.lab.components.layers import Density, Labels, Layer, Points, circle, segments
from sdnlab.lab.components.player import Frame
from sdnlab.lab.components.readings import Verdict
from sdnlab.lab.components.style import CLASS_COLOURS
from sdnlab.lab.concurrency.cache import shared
from sdnlab.lab.inputs import models, strokes
from sdnlab.lab.inputs.framing import from_canvas, planar
from sdnlab.lab.inputs.upload import DroppedFile, Upload, described
from sdnlab.lab.manifold.settings import EXTENT, FARTHEST, PINS, ManifoldSettings
from sdnlab.measure import Measure
from sdnlab.models import Autoencoder
from sdnlab.models.generator import Generative
from sdnlab.perturb import subsample
from sdnlab.training.tasks.vae.scores import encode_all
from sdnlab.transport import couple

MNIST_BRUSH = 0.13
"""The VAE has seen only strokes of about this width."""

_READ = 128  # of a decoded cloud's points, which the classifier reads; the first are a fair sample
_COMPARED = 256  # points in a plan, and along a path
_PLAYED = 600  # points of the large cloud, while a path plays
_CELLS, _CELL_POINTS = 12, 160  # across the view, at most
_CLOUD = 2.25  # half the side of the square that holds a decoded cloud
_PATH_FRAMES = 75
_MAX_INPUT = 600


@dataclass(frozen=True)
class Decoded:
    code: tuple[float, float]
    points: Tensor
    verdict: Verdict


@dataclass(frozen=True)
class Encoded:
    """It holds where a drawing or file lands, and the plan from it to its reconstruction."""

    code: tuple[float, float]
    ellipse: NDArray
    """Three deviations of its posterior."""
    cloud: Measure
    moves: NDArray
    distance: float
    verdict: Verdict


@dataclass(frozen=True)
class Grid:
    """It holds decoded clouds, each shrunk into its own cell."""

    points: Tensor
    pitch: float

    @cached_property
    def dots(self) -> Points:
        return Points(self.points, "text", radius=self.pitch / 70, alpha=0.8)

    @cached_property
    def density(self) -> Density:
        return Density(self.points, "text", blur=0.3 * self.pitch / (2 * _CLOUD), contrast=1.35)


@dataclass(frozen=True)
class Path:
    frames: list[Frame]
    lengths: tuple[float, float]
    """How far the points travel through the plane, and along the W2 geodesic."""


def decoded(model: Generative, codes: Tensor, n: int) -> Tensor:
    """Return the points for whole codes, or for places on the plane of a model with longer ones."""
    if codes.shape[-1] != model.latent:
        codes = codes @ plane_of(model)
    return planar(model.decode_scaled(codes, n).points)


@lru_cache(8)
def plane_of(model: Generative) -> Tensor:
    """Return `[2, k]`: the two directions of the code along which the points move most.

    They are orthonormal, so the prior on their plane is a standard Gaussian too.
    """
    codes = torch.randn(
        8 * model.latent + 64, model.latent, generator=torch.Generator().manual_seed(0)
    )
    points = model.decode_scaled(codes := torch.cat([codes, -codes]), 32).points.flatten(1)
    axes = torch.linalg.svd(torch.linalg.lstsq(codes, points).solution, False).U[:, :2].T
    return axes * axes.gather(1, axes.abs().argmax(1, keepdim=True)).sign()


def decode(state: ManifoldSettings, code: tuple[float, float]) -> Decoded:
    points = decoded(
        state.model(), torch.tensor(code, dtype=torch.float32), max(state.points, _READ)
    )
    return Decoded(
        code, points[: state.points], _read(state, Measure(points[: min(state.points, _READ)]))
    )


@torch.no_grad()
def encode(state: ManifoldSettings) -> Encoded | None:
    if not isinstance(model := state.model(), Autoencoder):
        return None
    if state.file:
        cloud = state.file.value
    elif drawn := strokes.decode(state.drawing):
        cloud = from_canvas(ink(drawn, MNIST_BRUSH), model.scaling)
    else:
        return None
    mean, factor = model.posterior(cloud)
    code, own = mean.clamp(-FARTHEST, FARTHEST), model.scaling(cloud).to(torch.float32)
    rebuilt = Measure(decoded(model, code, min(state.points, _COMPARED)))
    i, j, mass = couple(own, rebuilt)
    starts, ends = own.points[i], rebuilt.points[j]
    ellipse = code.numpy() + circle([0, 0], 3) @ factor.numpy().T
    distance = (mass @ (ends - starts).square()).sum().sqrt().item()
    place = code[0].item(), code[1].item()
    return Encoded(place, ellipse, own, segments(starts, ends), distance, _read(state, cloud))


def background(state: ManifoldSettings) -> list[Layer]:
    """Return the encoded examples, or a grid of decoded clouds that is finer at a higher zoom."""
    if state.plane == "data" and isinstance(model := state.model(), Autoencoder):
        return _examples(model, *state.examples())
    half = EXTENT / state.zoom
    pitch = 2 * EXTENT / _CELLS / 2 ** math.floor(math.log2(state.zoom) + 1e-9)
    spans = [
        range(math.floor((c - half) / pitch), math.ceil((c + half) / pitch))
        for c in (state.centre_x, state.centre_y)
    ]
    grid = _grid(state.model(), pitch, *spans)
    return [grid.density if state.plane == "densities" else grid.dots]


def decoded_grid(model: Generative, pitch: float, columns: range, rows: range) -> Grid:
    codes = pitch * (0.5 + torch.cartesian_prod(torch.tensor(columns), torch.tensor(rows)))
    points = codes.unsqueeze(1) + decoded(model, codes, _CELL_POINTS) * pitch / (2 * _CLOUD)
    return Grid(points.flatten(0, 1), pitch)


def path(state: ManifoldSettings) -> Path | None:
    ends = state.values(PINS).values()
    return None if None in ends else _path(state.model(), *ends)


def read(upload: Upload, options: dict[str, Any]) -> DroppedFile:
    reading = upload.read(**options)
    cloud = ink(reading.strokes, MNIST_BRUSH) if reading.strokes else reading.cloud
    cloud = subsample(cloud, _MAX_INPUT, np.random.default_rng(0))
    file = described(reading, cloud.size, sampled=False)
    if cloud.dimension != 2:
        return replace(file, problem=f"its points have dimension {cloud.dimension}, not 2")
    return replace(file, value=cloud.named(()))


def _read(state: ManifoldSettings, cloud: Measure) -> Verdict:
    if state.examples()[1] != DIGITS:
        return Verdict()
    return Verdict.of(models.shipped("digits"), cloud)


_grid = shared(24)(decoded_grid)


@shared(8)
def _examples(model: Autoencoder, clouds: Clouds | None, classes: tuple[str, ...]) -> list[Layer]:
    if clouds is None:
        return []
    codes, labels = np.asarray(encode_all(model, clouds)), np.unique(clouds.labels)
    middles = [np.median(codes[clouds.labels == label], 0) for label in labels]
    names = [classes[label][:12] for label in labels]
    return [
        Points(codes, CLASS_COLOURS, shades=clouds.labels, pixels=2.1, alpha=0.7),
        Labels(middles, names, CLASS_COLOURS, shades=labels),
    ]


def _travel(film: Tensor) -> float:
    """Return the root mean square of the points' moves, summed over the frames."""
    return film.diff(dim=0).square().sum(-1).mean(-1).sqrt().sum().item()


@shared(16)
def _path(model: Generative, *ends: float) -> Path:
    first, last = torch.tensor(ends, dtype=torch.float32).view(2, 2)
    shares = torch.linspace(0, 1, _PATH_FRAMES + 1)
    codes = first.lerp(last, shares.unsqueeze(1))
    along, large = decoded(model, codes, _COMPARED), decoded(model, codes, _PLAYED)
    i, j, mass = couple(Measure(along[0]), Measure(along[-1]))
    partner = torch.zeros_like(along[0]).index_add(0, i, along[-1][j] * _COMPARED * mass[:, None])
    frames = [
        Frame(
            t,
            "" if k == _PATH_FRAMES else None,
            code=codes[k : k + 1].numpy(),
            large=large[k].numpy(),
            along=along[k].numpy(),
            straight=along[0].lerp(partner, t).numpy(),
        )
        for k, t in enumerate(shares.tolist())
    ]
    return Path(frames, (_travel(along), _travel(torch.stack([along[0], partner]))))
