"""A variational autoencoder whose inputs and outputs are measures (§4.2)."""

from dataclasses import asdict
from typing import Any, Self

import torch
from torch import Tensor

from sdnlab.measure import Measure
from sdnlab.models.encoder import Encoder, with_tuples
from sdnlab.models.generator import Decoder, Decoding, Generative
from sdnlab.models.scaling import Scaling
from sdnlab.models.trunks import Architecture, as_stored


class Autoencoder(Encoder, Generative):
    """A VAE, with a Gaussian posterior, a standard Gaussian prior and a decoder to measures."""

    def __init__(
        self, dimension: int, architecture: Architecture, scaling: Scaling, decoding: Decoding
    ):
        self.latent = k = decoding.latent
        super().__init__(dimension, architecture, scaling, k + k * k)
        self.decoding, self.decoder = decoding, Decoder(dimension, decoding)

    def forward(self, cloud: Measure) -> Tensor:
        return self.posterior(cloud)[0]

    def posterior(self, cloud: Measure, *, scaled: bool = False) -> tuple[Tensor, Tensor]:
        """Return the mean code `[..., k]` and its covariance's Cholesky factor `[..., k, k]`."""
        mean, rest = self._outputs(cloud, scaled=scaled).split([self.latent, self.latent**2], -1)
        rest = rest.unflatten(-1, (self.latent, self.latent))
        scale = (rest.diagonal(dim1=-2, dim2=-1) - 2.5).clamp(-10, 2).exp()
        return mean, scale.diag_embed() + scale.unsqueeze(-1) * rest.tril(-1)

    @torch.no_grad()
    def encode(self, cloud: Measure) -> Tensor:
        """Return the mean code of a raw cloud, of shape `[k]` or `[B, k]`."""
        return self._answer(cloud)

    def config(self) -> dict[str, Any]:
        return {**super().config(), "decoding": asdict(self.decoding, dict_factory=as_stored)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(*cls._parts(config), Decoding(**with_tuples(config["decoding"])))._named(config)
