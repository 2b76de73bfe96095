"""A second stage for a VAE of drawings: sharp borders, and other writers, on the same plane.

Like the first, it never looks at labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.errors import InputError
from sdnlab.models import Autoencoder, Scaling
from sdnlab.models.generator import CHART_REACH
from sdnlab.training.batches import Atoms, sobol_noise, takes_whole_samples, value_at_step
from sdnlab.training.critic import Critic, jitter
from sdnlab.training.task import Draw
from sdnlab.training.tasks.vae.scores import encode_all
from sdnlab.training.tasks.vae.similarity import (
    edge_features,
    most_typical,
    place_new_drawings,
    relocate_outliers,
)
from sdnlab.training.tasks.vae.task import Reconstruction, VaeRecipe, VaeTask, code_distance
from sdnlab.transport import matched_cost

_ISLAND = 0.4  # the radius of the patch of codes that a novel style gets
_JITTER = 0.06


@dataclass(frozen=True)
class SharpRecipe(VaeRecipe):
    """The recipe of the second stage. Its `architecture` is the critic's."""

    chart: int = 64
    critic: float = 0.02
    """The weight of the critic's loss on prior samples, beside their W2² to the drawing that
    is typical of their spot. A critic alone would fill a gap with any digit."""
    rebuilding: float = 0.3
    """The weight of the VAE's own loss."""
    glances: int = 2
    """The number of further batches in a step for the encoder alone, which is slower to learn."""
    among: int = 12
    """The number of drawings nearest to a code, from which its typical one is chosen."""


class _Prior(NamedTuple):
    """Draws from the prior, with the drawings that are typical of their spots."""

    codes: Tensor
    uniform: Tensor
    real: Tensor
    jitter: Tensor
    """Noise `[2, B, n, d]` for the real clouds and the generated ones, as the critic sees them."""


class _Batch(NamedTuple):
    reconstruction: Reconstruction
    target_codes: Tensor
    glances: tuple[tuple[Atoms, Tensor], ...]
    """Clouds for the encoder alone, with their target codes."""
    prior: _Prior


class SharpenTask(VaeTask):
    """Trains a VAE further against a critic, with each drawing held to a target code."""

    recipe: SharpRecipe
    critic: Critic
    target_codes: Tensor

    def __init__(self, recipe: SharpRecipe, sets: Sequence[Dataset], start: Autoencoder | None):
        """Take the data set that `start` was trained on, and then those of any other writers."""
        if start is None:
            raise InputError("this recipe trains a VAE further: name one with --start")
        if {start.dimension, start.latent, *(each.train.dimension for each in sets)} != {2}:
            raise InputError("this recipe is for 2-D clouds, and a VAE with codes of two numbers")
        if len(sets[0].train) < 16:
            raise InputError("this recipe needs at least 16 clouds")
        self._sets = [each.train for each in sets]
        self._codes = encode_all(start.eval(), self._sets[0])
        torch.manual_seed(recipe.schedule.seed)
        self.critic = Critic(2, recipe.architecture)
        validation = Clouds.join([each.validation.select(slice(256)) for each in sets])
        data = replace(sets[0], train=Clouds.join(self._sets), validation=validation)
        super().__init__(recipe, data, _with_chart(start, recipe.chart))

    def rescale(self, scaling: Scaling) -> None:
        """Find each drawing's target code, and the typical drawing of each node of the chart."""
        self.model.scaling, (known, *others) = scaling, map(edge_features, self._sets)
        side = torch.linspace(-CHART_REACH, CHART_REACH, self.model.decoding.chart)
        nodes, codes = torch.cartesian_prod(side, side), relocate_outliers(self._codes, known)
        self.target_codes = codes
        self._typical = most_typical(nodes, codes, known, self.recipe.among)
        self._targets = torch.arange(len(self.clouds))
        if not others:
            return
        theirs, is_novel = place_new_drawings(new := torch.cat(others), codes, known)
        for island in theirs[is_novel].unique(dim=0):
            group = (theirs == island).all(1).nonzero()[:, 0]
            # Their mean would be a blur, so the island shows one of them.
            shown = len(codes) + group[(new[group] @ new[group].mean(0)).argmax()]
            self._targets[len(codes) + group] = shown
            self._typical[(nodes - island).norm(dim=1) < _ISLAND] = shown
            codes[(codes - island).norm(dim=1) < _ISLAND] *= 0.8
        self.target_codes = torch.cat([codes, theirs])

    def make_batch(self, draw: Draw) -> _Batch:
        n = value_at_step(self.recipe.points, draw.step, self.schedule.steps)
        chosen = self._choose_batch(draw.rng, evenness=0.5)
        return _Batch(
            self._reconstruction(self.clouds, chosen, self._targets.numpy()[chosen], n, draw),
            self.target_codes[chosen][draw.share],
            tuple(self._encoder_batch(n, draw) for _ in range(self.recipe.glances)),
            self._prior(n, draw),
        )

    def losses(self, batch: _Batch) -> Tensor:
        model, recipe, prior = self.model, self.recipe, batch.prior
        # The decoder is given the target code, since W2's gradient misleads on so uneven a plane.
        mean, error, divergence = self._terms(batch.reconstruction, batch.target_codes)
        distances = [code_distance(mean, batch.target_codes)]
        for seen, target_codes in batch.glances:
            distances.append(
                code_distance(model.posterior(seen.measure, scaled=True)[0], target_codes)
            )
        generated = model.decoder(prior.codes, prior.uniform).points
        adversarial = self.critic.losses(prior.real + prior.jitter[0], generated + prior.jitter[1])
        return (
            recipe.rebuilding * (error + recipe.divergence * divergence)
            + recipe.tether * torch.stack(distances).mean(0)
            + matched_cost(generated, prior.real)
            + recipe.critic * adversarial
        )

    def is_capturable(self) -> bool:
        return takes_whole_samples(self.model, self.clouds, max(self.recipe.points))

    def _choose_batch(self, rng: np.random.Generator, evenness: float) -> np.ndarray:
        """Return the indices of a batch.

        At an `evenness` of 0 all drawings are as likely, and at 1 all data sets.
        """
        sizes = np.array([len(each) for each in self._sets])
        odds = sizes ** (1.0 - evenness)
        sets = rng.choice(len(sizes), self.batch, p=odds / odds.sum())
        return (sizes.cumsum() - sizes)[sets] + rng.integers(sizes[sets])

    def _encoder_batch(self, n: int, draw: Draw) -> tuple[Atoms, Tensor]:
        chosen = self._choose_batch(draw.rng, evenness=1)
        return self._encoder_input(self.clouds, chosen, n, draw), self.target_codes[chosen][
            draw.share
        ]

    def _prior(self, n: int, draw: Draw) -> _Prior:
        (_, rng, share, _), batch, side = draw, self.batch, self.model.decoding.chart
        codes = rng.standard_normal((batch, 2)) * rng.uniform(1, 1.6, (batch, 1))
        across, up = np.rint((codes / CHART_REACH + 1).clip(0, 2) / 2 * (side - 1)).astype(int).T
        chosen = self._typical.numpy()[across * side + up]
        return _Prior(
            torch.from_numpy(codes[share]),
            sobol_noise(batch, n, 3, rng)[share],
            self.model.scaling(self.clouds.draw(chosen, n, rng)[share]).points,
            torch.stack([jitter(_JITTER, (batch, n, 2), rng)[share] for _ in range(2)]),
        )


def _with_chart(model: Autoencoder, side: int) -> Autoencoder:
    if model.decoding.chart:
        return model
    config = model.config()
    grown = Autoencoder.from_config(config | {"decoding": config["decoding"] | {"chart": side}})
    grown.load_state_dict(model.state_dict(), strict=False)
    return grown
