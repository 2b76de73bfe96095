"""From a code to a measure (§4.2): what a VAE and a GAN share."""

from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.quasirandom import SobolEngine

from sdnlab.arguments import as_count, as_seed
from sdnlab.devices import sent
from sdnlab.errors import InputError, enough_memory
from sdnlab.io.table import quote
from sdnlab.measure import Measure, finite, has_values
from sdnlab.models.encoder import with_tuples
from sdnlab.models.fitted import Fitted
from sdnlab.models.scaling import Scaling
from sdnlab.nn import Interaction
from sdnlab.sums import rows_of, upcast_on_cuda

_FARTHEST = 1e3  # a code beyond this decodes as if it lay here, and nothing overflows
_MOST_POINTS = 10_000_000  # each takes about a kilobyte while it is decoded
_CHARTED = 24  # features at each node of a chart

CHART_REACH = 3.0
"""A chart spans the codes from −CHART_REACH to CHART_REACH."""


@dataclass(frozen=True)
class Decoding:
    """The sizes of a decoder's layers."""

    latent: int = 2
    dense: tuple[int, ...] = (128, 128)
    patches: int = 16
    """The noise has this many components, since one image of a Gaussian cannot enclose a hole.

    One continuous image of a Gaussian could not enclose a hole.
    """
    width: int = 32
    blocks: int = 1
    chart: int = 0
    """A grid of features over 2-D codes has this many nodes a side, so borders can be sharp."""


class Decoder(nn.Module):
    """Joins a code to noise, pushes it forward and sends it through residual all-pairs blocks.

    An atom's noise is a patch and a Gaussian vector. Dense layers give each patch a centre, a
    matrix that shapes the Gaussian, and features, from which the blocks make a correction.
    """

    def __init__(self, dimension: int, shape: Decoding):
        super().__init__()
        self.patches, self.sizes = shape.patches, [dimension, dimension**2, shape.width]
        self.dense = nn.Sequential()
        for size in pairwise((shape.latent, *shape.dense)):
            self.dense.extend([nn.Linear(*size), nn.SiLU()])
        self.table = nn.Linear(shape.dense[-1], shape.patches * sum(self.sizes))
        self.noise = nn.Linear(dimension, shape.width)
        self.blocks = nn.ModuleList(
            Interaction(shape.width, shape.width) for _ in range(shape.blocks)
        )
        self.output = nn.Linear(shape.width, dimension)
        self.chart = _Chart(shape) if shape.chart else None

    def forward(self, codes: Tensor, uniform: Tensor) -> Measure:
        """Decode `codes` `[B, k]` with `uniform` noise `[n, 1 + d]` or `[B, n, 1 + d]`."""
        uniform = uniform.to(codes).expand(len(codes), -1, -1)
        patch = (uniform[..., 0] * self.patches).long().clamp_max(self.patches - 1)
        gaussian = 2**0.5 * (1.96 * uniform[..., 1:] - 0.98).erfinv()  # no tails beyond 1%
        table = self.table(self._features(codes)).view(len(codes), self.patches, -1)
        centre, matrix, features = (
            rows_of(upcast_on_cuda(table), patch).to(table).split(self.sizes, -1)
        )
        shaped = (matrix.unflatten(-1, (self.sizes[0], -1)) * gaussian.unsqueeze(-2)).sum(-1)
        h = nn.functional.silu(features + self.noise(gaussian))
        cloud = Measure._trusted(h, h.new_full(h.shape[:-1], 1 / h.shape[1]))
        for block in self.blocks:
            cloud = cloud.with_points(cloud.points + block(cloud).points)
        return cloud.with_points(centre + 0.2 * (shaped + self.output(cloud.points)))

    def _features(self, codes: Tensor) -> Tensor:
        if self.chart is None:
            return self.dense(3 * codes)
        h = 3 * codes
        for layer, charted in zip(list(self.dense)[::2], self.chart(codes), strict=True):
            h = nn.functional.silu(layer(h) + charted)
        return h


class _Chart(nn.Module):
    """Learnt features on a grid over the plane of codes, interpolated, for each dense layer.

    They add nothing at first, so a trained decoder can be given them.
    """

    def __init__(self, shape: Decoding):
        super().__init__()
        if shape.latent != 2:
            raise InputError("a chart is of codes of two numbers")
        self.sizes = list(shape.dense)
        self.nodes = nn.Parameter(torch.zeros(1, _CHARTED, shape.chart, shape.chart))
        self.mix = nn.Linear(_CHARTED, sum(shape.dense), bias=False)

    def forward(self, codes: Tensor) -> tuple[Tensor, ...]:
        nodes, where = upcast_on_cuda(self.nodes), upcast_on_cuda(codes / CHART_REACH)[None, None]
        found = nn.functional.grid_sample(nodes, where, align_corners=True)[0, :, 0].T.to(codes)
        return self.mix(8 * found).split(self.sizes, -1)  # a node is seldom met: hasten it


class Generative(Fitted):
    """A model that turns codes into measures. Its prior is a standard Gaussian."""

    latent: int
    decoding: Decoding
    decoder: Decoder

    @enough_memory()
    def decode(self, z: Tensor | ArrayLike, n: int = 100, *, seed: int = 0) -> Measure:
        """Return `n` points of the measure at the code `[k]`, or a batch for codes `[B, k]`.

        The noise is an evenly spread sequence that only `seed` changes. So each point moves
        continuously with the code, and a larger `n` adds points to those of a smaller one.
        A model that scales each cloud by its own size decodes at mean radius 1 about the origin;
        any other, in the data's units.
        """
        cloud = self.scaling.undo(self.decode_scaled(z, n, seed=seed))
        return cloud.with_points(finite(cloud.points, wait=True)).named(self.columns)

    @torch.no_grad()
    def decode_scaled(self, z: Tensor | ArrayLike, n: int, *, seed: int = 0) -> Measure:
        """Decode as `decode` does, but in scaled coordinates, whatever the data's units."""
        n, seed = as_count("n", n, 1, _MOST_POINTS), as_seed(seed)
        try:
            given = torch.as_tensor(z)
        except (RuntimeError, TypeError, ValueError):
            raise InputError(f"a code must be {self.latent} numbers, not {quote(z)}") from None
        codes = sent(given, self.decoder.output.weight)
        if codes.ndim not in (1, 2) or codes.shape[-1] != self.latent or not codes.numel():
            raise InputError(
                f"a code must have shape [{self.latent}] or [B, {self.latent}], "
                f"not {list(codes.shape)}"
            )
        if has_values(codes) and not codes.isfinite().all():
            raise InputError("a code must be finite")
        uniform = SobolEngine(1 + self.dimension, scramble=True, seed=seed).draw(n)
        clouds = self.decoder(codes.view(-1, self.latent).clamp(-_FARTHEST, _FARTHEST), uniform)
        return clouds if codes.ndim == 2 else clouds[0]


class Generator(Generative):
    """A model that is a decoder alone, as a GAN trains it."""

    def __init__(self, dimension: int, scaling: Scaling, decoding: Decoding):
        super().__init__(dimension, scaling)
        self.latent, self.decoding = decoding.latent, decoding
        self.decoder = Decoder(dimension, decoding)

    def forward(self, z: Tensor | ArrayLike, n: int = 100) -> Measure:
        return self.decode(z, n)

    def config(self) -> dict[str, Any]:
        parts = {"scaling": asdict(self.scaling), "decoding": asdict(self.decoding)}
        return {"dimension": self.dimension, **parts, **self._notes()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        scaling, decoding = (with_tuples(config[name]) for name in ("scaling", "decoding"))
        return cls(config["dimension"], Scaling(**scaling), Decoding(**decoding))._named(config)
