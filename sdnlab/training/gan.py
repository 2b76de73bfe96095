"""The GAN that §4.2 suggests: a decoder learns from a critic of measures, with no labels."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from sdnlab.data.clouds import Dataset
from sdnlab.devices import sent
from sdnlab.errors import InputError
from sdnlab.models import Architecture, Decoding, Generator, Scaling
from sdnlab.training.batches import epoch_batch, lattice, stage
from sdnlab.training.critic import Critic, jittered
from sdnlab.training.fitting import acquaint, fitted_scaling
from sdnlab.training.task import Schedule, Task, describe
from sdnlab.training.vae_scores import matched_samples
from sdnlab.transport import matched_cost

_JITTER, _NUDGE = 0.09, 0.04  # of an atom, and of a whole cloud's place and size
_VALIDATED = 20


@dataclass(frozen=True)
class GanRecipe:
    architecture: Architecture
    """The critic's."""
    schedule: Schedule
    decoding: Decoding = field(default_factory=lambda: Decoding(latent=8))
    scaling: Literal["cloud", "axes", "fixed"] = "fixed"
    arcsinh: float | None = None
    batch: int = 32
    points: tuple[int, ...] = (64,)
    """Atoms of a real cloud and of a made one, in equal stretches of the run."""
    matching: float = 12.0
    """The weight of W2² from each made cloud to a real partner in its batch. It spreads the codes
    over all kinds of cloud, of which the critic alone would leave only a few."""


class GanTask(Task):
    model: Generator
    critic: Critic

    def __init__(self, recipe: GanRecipe, data: Dataset, start: Generator | None = None):
        """With `start`, that model is trained further, against a new critic."""
        data = data.like(start.columns if start else ())
        self.recipe, self.schedule, self.classes = recipe, recipe.schedule, data.classes
        self.clouds, self.validation = data.train, data.validation
        dimension, self.batch = self.clouds.dimension, min(recipe.batch, len(self.clouds))
        if not len(self.validation):
            raise InputError("training needs at least two clouds")
        if start is not None and start.dimension != dimension:
            raise InputError("the model to start from takes clouds of another dimension")
        torch.manual_seed(self.schedule.seed)
        self.critic = Critic(dimension, recipe.architecture)
        self.model = start or Generator(
            dimension, fitted_scaling(recipe.scaling, self.clouds, recipe.arcsinh), recipe.decoding
        )
        acquaint(self.model, data, self.clouds, self.validation)

    def rescale(self, scaling: Scaling) -> None:
        self.model.scaling = scaling

    def losses(self, step: int, rng: np.random.Generator, share: slice) -> Tensor:
        """The critic's, which is 2 log 2 when it is at a loss, and the matching term."""
        model, batch, like = self.model, self.batch, self.model.decoder.output.weight
        chosen = epoch_batch(len(self.clouds), batch, self.schedule.seed, step)
        n = stage(self.recipe.points, step, self.schedule.steps)
        real = model.scaling(self.clouds.draw(chosen, n, rng)).to(like).points
        codes = sent(torch.from_numpy(rng.standard_normal((batch, model.latent))), like)
        made = model.decoder(codes, lattice(batch, n, 1 + model.dimension, rng)).points
        shown = (jittered(_nudged(x, rng)[share], _JITTER, batch, share, rng) for x in (real, made))
        losses, partners = self.critic.contest(*shown), _partners(made.detach(), real, rng)
        return losses + self.recipe.matching * matched_cost(made[share], partners[share])

    def validate(self) -> dict[str, float]:
        return {"validation_w2": matched_samples(self.model.eval(), self.validation, _VALIDATED)}

    def identity(self) -> dict[str, Any]:
        return describe(self.recipe, self.model, self.clouds.points, self.clouds.weights)


def _nudged(points: Tensor, rng: np.random.Generator) -> Tensor:
    """Or a real cloud would give itself away by being centred and scaled exactly."""
    noise = _NUDGE * rng.standard_normal((len(points), 1, 1 + points.shape[-1]))
    size, place = sent(torch.from_numpy(noise), points).tensor_split([1], -1)
    return points * (1 + size) + place


def _partners(made: Tensor, real: Tensor, rng: np.random.Generator) -> Tensor:
    """The real clouds, in the order that matches the made ones best in sliced W2."""
    from scipy.optimize import linear_sum_assignment

    lines = sent(torch.from_numpy(rng.standard_normal((made.shape[-1], 16))), made)
    ours, theirs = ((x @ lines).sort(1).values.flatten(1) for x in (made, real))
    costs = torch.cdist(ours, theirs).square()
    order = linear_sum_assignment(costs.nan_to_num().cpu().numpy())[1]
    return real[torch.as_tensor(order, device=real.device)]
