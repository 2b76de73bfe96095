"""A variational autoencoder whose inputs and outputs are measures (§4.2)."""

from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any, Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.quasirandom import SobolEngine

from sdnlab.devices import sent
from sdnlab.errors import InputError, enough_memory
from sdnlab.measure import Measure, finite, has_values
from sdnlab.models.encoder import Encoder, with_tuples
from sdnlab.models.scaling import Scaling
from sdnlab.models.trunks import Architecture
from sdnlab.nn import Interaction
from sdnlab.nn.inputs import at_least

_FARTHEST = 1e3  # a code beyond this decodes as if it lay here, and nothing overflows


@dataclass(frozen=True)
class Decoding:
    """The layers of a decoder."""

    latent: int = 2
    dense: tuple[int, ...] = (128, 128)
    patches: int = 16
    """Components of the noise. One continuous image of a Gaussian could not enclose a hole."""
    width: int = 32
    blocks: int = 1


class Decoder(nn.Module):
    """A code, joined to noise, pushed forward and sent through residual all-pairs blocks.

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

    def forward(self, codes: Tensor, uniform: Tensor) -> Measure:
        """Codes `[B, k]`, and draws from the unit cube `[n, 1 + d]` or `[B, n, 1 + d]`."""
        uniform = uniform.to(codes).expand(len(codes), -1, -1)
        patch = (uniform[..., :1] * self.patches).long().clamp_max(self.patches - 1)
        gaussian = 2**0.5 * (1.96 * uniform[..., 1:] - 0.98).erfinv()  # no tails beyond 1%
        table = self.table(self.dense(3 * codes)).view(len(codes), self.patches, -1)
        centre, matrix, features = table.take_along_dim(patch, 1).split(self.sizes, -1)
        shaped = (matrix.unflatten(-1, (self.sizes[0], -1)) * gaussian.unsqueeze(-2)).sum(-1)
        h = nn.functional.silu(features + self.noise(gaussian))
        cloud = Measure._trusted(h, h.new_full(h.shape[:-1], 1 / h.shape[1]))
        for block in self.blocks:
            cloud = cloud.with_points(cloud.points + block(cloud).points)
        return cloud.with_points(centre + 0.2 * (shaped + self.output(cloud.points)))


class Autoencoder(Encoder):
    """A Gaussian posterior over codes, a standard Gaussian prior, and a decoder to measures."""

    def __init__(
        self, dimension: int, architecture: Architecture, scaling: Scaling, decoding: Decoding
    ):
        self.latent = k = decoding.latent
        super().__init__(dimension, architecture, scaling, k + k * k)
        self.decoding, self.decoder = decoding, Decoder(dimension, decoding)

    def forward(self, cloud: Measure) -> Tensor:
        return self.posterior(cloud)[0]

    def posterior(self, cloud: Measure) -> tuple[Tensor, Tensor]:
        """The mean code `[..., k]`, and the lower triangular L `[..., k, k]` of covariance L Lᵀ."""
        mean, rest = self._outputs(cloud).split([self.latent, self.latent**2], -1)
        rest = rest.unflatten(-1, (self.latent, self.latent))
        scale = (rest.diagonal(dim1=-2, dim2=-1) - 2.5).clamp(-10, 2).exp()
        return mean, scale.diag_embed() + scale.unsqueeze(-1) * rest.tril(-1)

    @torch.no_grad()
    def encode(self, cloud: Measure) -> Tensor:
        """The mean code of a raw cloud: `[k]` or `[B, k]`."""
        return self._answer(cloud)

    @enough_memory()
    def decode(self, z: Tensor | ArrayLike, n: int = 100, *, seed: int = 0) -> Measure:
        """`n` points of the measure at the code `[k]`, or a batch for `[B, k]`.

        The noise is an evenly spread sequence that only `seed` changes. So each point moves
        continuously with the code, and a larger `n` adds points to those of a smaller one.
        A model that scales each cloud by its own size decodes at mean radius 1 about the origin;
        any other, in the data's units.
        """
        cloud = self.scaling.undo(self.decode_scaled(z, n, seed=seed))
        return cloud.with_points(finite(cloud.points, wait=True)).named(self.columns)

    @torch.no_grad()
    def decode_scaled(self, z: Tensor | ArrayLike, n: int, *, seed: int = 0) -> Measure:
        """`decode`, in the coordinates that the scaling gives, whatever the data's units."""
        at_least(1, n=n)
        codes = sent(torch.as_tensor(z), self.output.weight)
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

    def config(self) -> dict[str, Any]:
        return {**super().config(), "decoding": asdict(self.decoding)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(*cls._parts(config), Decoding(**with_tuples(config["decoding"])))._named(config)
