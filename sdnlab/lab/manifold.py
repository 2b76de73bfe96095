"""The Manifold lab: the pointer picks a code, and the VAE's decoder turns it into a measure."""

import math
from typing import Any

import numpy as np
import param
import torch
from torch import Tensor

from sdnlab.data.clouds import Clouds
from sdnlab.data.mnist import DIGITS
from sdnlab.errors import InputError
from sdnlab.ink import ink
from sdnlab.lab import gallery, shelf, strokes
from sdnlab.lab.base import Lab
from sdnlab.lab.channel import pack, pack_cloud
from sdnlab.lab.settings import ModelSettings, speed
from sdnlab.lab.sharing import shared
from sdnlab.lab.upload import LOST, describe
from sdnlab.measure import Measure
from sdnlab.models import Autoencoder
from sdnlab.perturb import subsample
from sdnlab.training.vae_scores import encode_all
from sdnlab.transport import couple

EXTENT = 2.4
"""Half the side of the plane, unzoomed, in the prior's standard deviations."""

MNIST_BRUSH = 0.13
"""The VAE has seen only strokes of about this width."""

_READ = 128  # of a decoded cloud's points, which the classifier reads; the first are a fair sample
_COMPARED = 256  # points in a plan, and along a path
_CELLS, _CELL_POINTS = 12, 160  # across the view, at most
_PATH_FRAMES = 75
_MAX_INPUT = 600


def _coordinate(default: float | None) -> Any:
    return param.Number(default, bounds=(-6, 6), allow_None=default is None)


class ManifoldSettings(ModelSettings):
    x, y = _coordinate(0.9), _coordinate(1.4)
    points = param.Integer(600, bounds=(20, 5000), label="Points", doc="Of the same measure")
    plane: param.Selector[str] = param.Selector(
        objects=["points", "densities", "data"], label="Plane"
    )
    zoom = param.Number(1, bounds=(1, 16))
    centre_x, centre_y = _coordinate(0), _coordinate(0)
    drawing = strokes.Strokes("")
    follow = param.Boolean(False, doc="The code is that of the drawing or file")
    plan = param.Boolean(True, label="Plan", doc="Lines from your digit to its reconstruction")
    from_x, from_y, to_x, to_y = (_coordinate(None) for _ in range(4))
    speed = speed()


class ManifoldLab(Lab):
    title = "Manifold"
    summary = "Glide over a plane of codes, and watch a VAE’s cloud morph from digit to digit."
    settings = ManifoldSettings
    actions = ("decode", "encode", "grid", "codes", "path", "open_file")
    quick = ("decode", "encode")
    shows = Autoencoder

    def __init__(self) -> None:
        super().__init__()
        self._file: Measure | None = None

    @classmethod
    def preload(cls) -> None:
        cls().open({})
        cls().codes(ManifoldSettings())

    def first_view(self, state: ManifoldSettings, notices: list[str]) -> dict[str, Any]:
        return {"extent": EXTENT, "decoded": self.decode(state), "grid": self.grid(state)}

    def decode(self, state: ManifoldSettings) -> dict[str, Any]:
        model = self.model(state, "vae")
        cloud = decoded(model, torch.tensor([state.x, state.y]), max(state.points, _READ))
        view: dict[str, Any] = {"points": pack(cloud[: state.points]), "classes": []}
        if self._examples(state)[1] == DIGITS:
            chances = gallery.model("digits").predict(Measure(cloud[: min(state.points, _READ)]))
            view |= gallery.confidences(gallery.model("digits"), chances)
        return view

    def encode(self, state: ManifoldSettings) -> dict[str, Any] | None:
        """Where the drawing or file lands, and the plan from it to its reconstruction."""
        model = self.model(state, "vae")
        if state.file:
            if (cloud := self._file) is None:
                raise InputError(LOST)
        elif drawn := strokes.decode(state.drawing):
            cloud = gallery.from_canvas(ink(drawn, MNIST_BRUSH), model.scaling)
        else:
            return None
        with torch.no_grad():
            mean, factor = model.posterior(cloud)
        code = mean.clamp(-6, 6)
        own = model.scaling(cloud).to(torch.float32)
        rebuilt = Measure(decoded(model, code, min(state.points, _COMPARED)))
        i, j, mass = couple(own, rebuilt)
        starts, ends = own.points[i], rebuilt.points[j]
        return {
            "code": code.tolist(),
            "factor": factor.flatten().tolist(),
            **pack_cloud(own),
            "moves": pack(torch.cat([starts, ends], 1)),
            "distance": (mass @ (ends - starts).square()).sum().sqrt().item(),
        }

    def grid(self, state: ManifoldSettings) -> dict[str, Any]:
        """Decoded clouds on a lattice that covers the view. Zooming in halves its pitch."""
        half = EXTENT / state.zoom
        pitch = 2 * EXTENT / _CELLS / 2 ** math.floor(math.log2(state.zoom) + 1e-9)
        spans = [
            range(math.floor((c - half) / pitch), math.ceil((c + half) / pitch))
            for c in (state.centre_x, state.centre_y)
        ]
        return _grid(self.model(state, "vae"), pitch, *spans)

    def codes(self, state: ManifoldSettings) -> dict[str, Any]:
        """The encoded examples, by class."""
        clouds, classes = self._examples(state)
        return {"classes": classes, **_codes(self.model(state, "vae"), clouds)}

    def path(self, state: ManifoldSettings) -> dict[str, Any] | None:
        """Frames whose rows hold a point on the decoded path, and one on the W2 geodesic."""
        ends = [state.from_x, state.from_y, state.to_x, state.to_y]
        return None if None in ends else _path(self.model(state, "vae"), *ends)

    def open_file(self, state: ManifoldSettings, **options: Any) -> dict[str, Any]:
        reading = self.upload.read(**options)
        cloud = ink(reading.strokes, MNIST_BRUSH) if reading.strokes else reading.cloud
        cloud = subsample(cloud, _MAX_INPUT, np.random.default_rng(0))
        about = describe(self.upload.name, reading, cloud.size, sampled=False)
        if cloud.dimension != 2:
            return {**about, "problem": f"its points have dimension {cloud.dimension}, not 2"}
        self._file = cloud
        return about

    def _examples(self, state: ManifoldSettings) -> tuple[Clouds | None, tuple[str, ...]]:
        if not state.trained:
            return gallery.digits(), DIGITS
        entry = shelf.get(state.trained, Autoencoder)
        return entry.examples, tuple(entry.classes)


def decoded(model: Autoencoder, codes: Tensor, n: int) -> Tensor:
    return planar(model.decode_scaled(codes, n).points)


def planar(points: Tensor) -> Tensor:
    """The first two coordinates; on a line, the second is zero."""
    return torch.nn.functional.pad(points, (0, 1))[..., :2]


def decoded_grid(model: Autoencoder, pitch: float, columns: range, rows: range) -> dict[str, Any]:
    codes = pitch * (0.5 + torch.cartesian_prod(torch.tensor(columns), torch.tensor(rows)))
    return {
        "pitch": pitch,
        "codes": pack(codes),
        "points": pack(decoded(model, codes, _CELL_POINTS)),
    }


_grid = shared(24)(decoded_grid)


@shared(8)
def _codes(model: Autoencoder, clouds: Clouds | None) -> dict[str, str]:
    if clouds is None:
        return {"codes": "", "labels": ""}
    return {"codes": pack(encode_all(model, clouds)), "labels": pack(clouds.labels)}


def _travel(film: Tensor) -> float:
    """The root mean square of the points' moves, summed over the frames."""
    return film.diff(dim=0).square().sum(-1).mean(-1).sqrt().sum().item()


@shared(16)
def _path(model: Autoencoder, *ends: float) -> dict[str, Any]:
    first, last = torch.tensor(ends, dtype=torch.float32).view(2, 2)
    shares = torch.linspace(0, 1, _PATH_FRAMES + 1)
    along = decoded(model, first.lerp(last, shares.unsqueeze(1)), _COMPARED)
    i, j, mass = couple(Measure(along[0]), Measure(along[-1]))
    partner = torch.zeros_like(along[0]).index_add(0, i, along[-1][j] * _COMPARED * mass[:, None])
    return {
        "frames": [
            {"step": k, "time": t, "points": pack(torch.cat([x, along[0].lerp(partner, t)], 1))}
            for k, (t, x) in enumerate(zip(shares.tolist(), along, strict=True))
        ],
        "tags": "",
        "end": {},
        "lengths": [_travel(along), _travel(torch.stack([along[0], partner]))],
    }
