"""The task of autoencoding clouds. It never looks at their labels."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.data.augment import Augmentation
from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.devices import sent_all
from sdnlab.errors import InputError
from sdnlab.models import Architecture, Autoencoder, Decoding, Scaling
from sdnlab.training.batches import Atoms, epoch_batch, padded_size, sobol_noise, value_at_step
from sdnlab.training.fitting import fitted_scaling, record_columns
from sdnlab.training.task import Draw, Schedule, Task, make_identity
from sdnlab.training.tasks.vae.initial_codes import initial_codes
from sdnlab.transport import matched_cost, sinkhorn_loss

_GUIDED = 0.4  # the share of the run after which only the tether holds codes to the arrangement
_VALIDATED = 512


@dataclass(frozen=True)
class VaeRecipe:
    architecture: Architecture
    schedule: Schedule
    decoding: Decoding = field(default_factory=Decoding)
    scaling: Literal["cloud", "axes", "fixed"] = "fixed"
    arcsinh: float | None = None
    batch: int = 32
    points: tuple[int, ...] = (64,)
    """The number of atoms in a cloud and its reconstruction, in equal stretches of the run."""
    loss: Literal["exact", "sinkhorn"] = "exact"
    divergence: float = 1e-3
    """The weight of the KL term beside W2²."""
    augmentation: Augmentation = field(default_factory=Augmentation)
    """The augmentation of the encoder's input. The target stays as it is."""
    anchors: int = 1000
    """The number of clouds that `initial_codes` arranges in a latent space of 2 or 3 axes, or 0."""
    tether: float = 0.0
    """The lasting weight of a code's distance from its initial code. Without it, groups of codes
    shrink, and leave gaps in the prior that decode to blobs."""
    upright: bool = False
    """Whether the initial codes ignore slant."""


class Reconstruction(NamedTuple):
    """What it takes to encode some clouds and to rebuild them. The clouds are scaled."""

    seen: Atoms
    noise: Tensor
    """Standard normal noise `[B, latent, 1]` for the codes."""
    uniform: Tensor
    """Uniform noise `[B, n, 1 + d]` for the decoder."""
    target: Atoms


class VaeTask(Task):
    """Trains a VAE to reconstruct clouds in W2, with its codes guided early in the run."""

    model: Autoencoder
    target_codes: Tensor | None

    def __init__(self, recipe: VaeRecipe, data: Dataset, start: Autoencoder | None = None):
        """Train `start` further if it is given, and otherwise a new model."""
        data = data.like(start.columns if start else ())
        self.recipe, self.schedule = recipe, recipe.schedule
        self.clouds, self.validation = data.train, data.validation.select(slice(_VALIDATED))
        self.classes = data.classes
        dimension, latent = self.clouds.dimension, recipe.decoding.latent
        if not len(self.validation):
            raise InputError("training needs at least two clouds")
        if recipe.upright and dimension != 2:
            raise InputError(f"this recipe is for 2-D clouds, but these have dimension {dimension}")
        if start is not None and start.dimension != dimension:
            raise InputError("the model to start from takes clouds of another dimension")
        self.batch = min(recipe.batch, len(self.clouds))
        torch.manual_seed(self.schedule.seed)
        self.model = start or Autoencoder(
            dimension,
            recipe.architecture,
            fitted_scaling(recipe.scaling, self.clouds, recipe.arcsinh),
            recipe.decoding,
        )
        record_columns(self.model, data, self.clouds, data.validation)
        enough = min(recipe.anchors, len(self.clouds)) >= 16
        self.guided = start is None and latent in (2, 3) and enough
        self.rescale(self.model.scaling)

    def rescale(self, scaling: Scaling) -> None:
        self.model.scaling, self.target_codes, recipe = scaling, None, self.recipe
        if self.guided:
            shape = recipe.decoding.latent, recipe.anchors, recipe.upright
            target_codes = initial_codes(self.clouds, scaling, *shape)
            self.target_codes = None if target_codes is None else torch.from_numpy(target_codes)

    def make_batch(self, draw: Draw) -> Any:
        """Return a reconstruction, and for guided codes their targets and the weight of those."""
        chosen = epoch_batch(len(self.clouds), self.batch, self.schedule.seed, draw.step)
        n = value_at_step(self.recipe.points, draw.step, self.schedule.steps)
        batch = self._reconstruction(self.clouds, chosen, chosen, n, draw)
        if self.target_codes is None:
            return (batch,)
        guidance = np.clip(2 - 2 * draw.step / (_GUIDED * self.schedule.steps), 0, 1)
        weight = torch.tensor(max(0.2 * guidance**3, self.recipe.tether))
        return batch, self.target_codes[chosen][draw.share], weight

    def losses(self, batch: Any) -> Tensor:
        """Return the negative evidence bound, for a likelihood of exp(−W2² / divergence)."""
        mean, error, divergence = self._terms(batch[0])
        losses = error + self.recipe.divergence * divergence
        if self.target_codes is None:
            return losses
        _, target_codes, weight = batch
        return losses + weight * code_distance(mean, target_codes)

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        every, draw = np.arange(len(self.validation)), Draw(0, np.random.default_rng(0))
        batch = self._reconstruction(self.validation, every, every, 64, draw)
        _, error, divergence = self._terms(sent_all(batch, self.model.eval().output.weight))
        return {
            "validation_loss": (error + self.recipe.divergence * divergence).mean().item(),
            "validation_w2": error.sqrt().mean().item(),
            "validation_kl": divergence.mean().item(),
        }

    def identity(self) -> dict[str, Any]:
        return make_identity(self.recipe, self.model, self.clouds.points, self.clouds.weights)

    def _encoder_input(self, clouds: Clouds, chosen: NDArray, n: int, draw: Draw) -> Atoms:
        """Return samples for the encoder, which are augmented if they are to train it."""
        seen = clouds.sample(chosen, n, draw.rng)
        if clouds is self.clouds:
            seen = self.recipe.augmentation(seen, draw.rng)
        return Atoms.of(self.model.scaling(seen[draw.share]), padded_size(clouds, n, draw))

    def _reconstruction(
        self, clouds: Clouds, chosen: NDArray, targets: NDArray, n: int, draw: Draw
    ) -> Reconstruction:
        model, (_, rng, share, _) = self.model, draw
        return Reconstruction(
            self._encoder_input(clouds, chosen, min(n, 128), draw),
            torch.from_numpy(rng.standard_normal((len(chosen), model.latent, 1))[share]),
            sobol_noise(len(chosen), n, 1 + model.dimension, rng)[share],
            Atoms.of(model.scaling(clouds.draw(targets, n, rng)[share])),
        )

    def _terms(
        self, batch: Reconstruction, target_codes: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the mean codes, W2² to a reconstruction from a drawn code, and KL to the prior.

        Codes are drawn about `target_codes`, if given, and otherwise about their means.
        """
        model = self.model
        mean, factor = model.posterior(batch.seen.measure, scaled=True)
        codes = (mean if target_codes is None else target_codes) + (factor @ batch.noise).squeeze(
            -1
        )
        decoded = model.decoder(codes, batch.uniform)
        if self.recipe.loss == "exact":
            error = matched_cost(decoded.points, batch.target.points)
        else:
            error = sinkhorn_loss(decoded, batch.target.measure, blur=0.05)
        volume = factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
        spread = mean.square().sum(-1) + factor.square().sum((-2, -1))
        return mean, error, (spread - model.latent) / 2 - volume


def code_distance(codes: Tensor, target_codes: Tensor) -> Tensor:
    """Return each code's distance from its target, softened so that it has a gradient at zero."""
    return ((codes - target_codes).square().sum(-1) + 0.01).sqrt()
