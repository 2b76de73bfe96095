"""The GAN that §4.2 suggests: a decoder learns from a critic of measures, with no labels.

The generator is the VAE's decoder. Its loss is the non-saturating one, plus W2² from each generated
cloud to a real partner in its batch. The critic stays in the run's state, and is not in the model's
file.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.errors import InputError
from sdnlab.models import Architecture, Classifier, Decoding, Generator, Scaling
from sdnlab.training.batches import epoch_batch, sobol_noise, value_at_step
from sdnlab.training.critic import CRITIC_ARCHITECTURE, Critic, jitter
from sdnlab.training.fitting import fitted_scaling, record_columns
from sdnlab.training.generative import (
    MOST_COMPARED,
    RECIPE_FOR_DATA,
    digit_classifier,
    format_generative_scores,
    matched_samples,
    prior_shares,
    two_sample_test,
    with_generative_settings,
)
from sdnlab.training.settings import Settings
from sdnlab.training.spec import (
    LABELLED_FILE,
    VALIDATION_W2,
    EvaluationOptions,
    LabOptions,
    TaskSpec,
)
from sdnlab.training.task import Draw, Schedule, Scores, Task, make_identity
from sdnlab.transport import matched_cost
from sdnlab.transport.exact import best_partners

_JITTER, _CLOUD_JITTER = 0.09, 0.04  # of an atom, and of a whole cloud's place and size
_VALIDATED = 20


@dataclass(frozen=True)
class GanRecipe:
    architecture: Architecture
    """The architecture of the critic."""
    schedule: Schedule
    decoding: Decoding = field(default_factory=lambda: Decoding(latent=8))
    scaling: Literal["cloud", "axes", "fixed"] = "fixed"
    arcsinh: float | None = None
    batch: int = 32
    points: tuple[int, ...] = (64,)
    """The number of atoms in a real cloud and a generated one, in equal stretches of the run."""
    matching: float = 12.0
    """The weight of W2² from each generated cloud to a real partner in its batch. It spreads the
    codes over all kinds of cloud, of which the critic alone would leave only a few."""


_GAN = GanRecipe(CRITIC_ARCHITECTURE, Schedule(1500, learning_rate=4e-3, weight_decay=0.02))


RECIPES = {
    "general": replace(_GAN, architecture=replace(CRITIC_ARCHITECTURE, radii=())),
    "small": replace(_GAN, scaling="cloud"),
    "digits": replace(
        _GAN,
        schedule=replace(_GAN.schedule, steps=8000),
        decoding=Decoding(latent=16, dense=(128, 192, 192)),
        scaling="cloud",
        points=(64, 64, 64, 100),
    ),
}


class _Batch(NamedTuple):
    """A whole batch, since a generated cloud's partner may be in another process's share."""

    real: Tensor
    codes: Tensor
    uniform: Tensor
    gains: Tensor
    shifts: Tensor
    """Gains and shifts `[2, B, ...]` perturb the real and the generated clouds for the critic.
    Otherwise a real cloud would give itself away by being centred and scaled exactly."""
    lines: Tensor
    """`[d, 16]`: the directions along which partners are found."""
    rows: Tensor
    """The indices of this process's share of the batch."""


class GanTask(Task):
    """Trains a generator against a critic."""

    model: Generator
    critic: Critic

    def __init__(self, recipe: GanRecipe, data: Dataset, start: Generator | None = None):
        """Train `start` further if it is given, against a new critic."""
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
        record_columns(self.model, data, self.clouds, self.validation)

    def rescale(self, scaling: Scaling) -> None:
        self.model.scaling = scaling

    def make_batch(self, draw: Draw) -> _Batch:
        model, batch, (step, rng, share, _) = self.model, self.batch, draw
        chosen = epoch_batch(len(self.clouds), batch, self.schedule.seed, step)
        n, d = value_at_step(self.recipe.points, step, self.schedule.steps), model.dimension
        real = model.scaling(self.clouds.draw(chosen, n, rng)).points
        codes = torch.from_numpy(rng.standard_normal((batch, model.latent)))
        uniform, gains, shifts = sobol_noise(batch, n, 1 + d, rng), [], []
        for _ in ("real", "made"):
            cloud_noise = torch.from_numpy(_CLOUD_JITTER * rng.standard_normal((batch, 1, 1 + d)))
            gains.append(1 + cloud_noise[..., :1])
            shifts.append(cloud_noise[..., 1:] + jitter(_JITTER, (batch, n, d), rng))
        lines, rows = torch.from_numpy(rng.standard_normal((d, 16))), torch.arange(batch)[share]
        return _Batch(real, codes, uniform, torch.stack(gains), torch.stack(shifts), lines, rows)

    def losses(self, batch: _Batch) -> Tensor:
        """Return the critic's loss, which is 2 log 2 at chance, plus the matching term."""
        generated, rows = self.model.decoder(batch.codes, batch.uniform).points, batch.rows
        shown = batch.shifts.addcmul(batch.gains, torch.stack([batch.real, generated]))
        losses = self.critic.losses(*shown.index_select(1, rows))
        partners = batch.real[_partners(generated.detach(), batch.real, batch.lines)[rows]]
        return losses + self.recipe.matching * matched_cost(
            generated.index_select(0, rows), partners
        )

    def validate(self) -> dict[str, float]:
        return {"validation_w2": matched_samples(self.model.eval(), self.validation, _VALIDATED)}

    def identity(self) -> dict[str, Any]:
        return make_identity(self.recipe, self.model, self.clouds.points, self.clouds.weights)


class GanSpec(TaskSpec[Generator, GanRecipe, Sequence[Dataset]]):
    """The spec of a GAN, whose settings of blocks apply to its critic."""

    model = Generator
    takes = "clouds"
    recipes = RECIPES
    noun = "a GAN"
    uses = ("block", "radius", "scaling", "arcsinh", "latent")
    lab = LabOptions(
        "GAN",
        data=("toy", "mnist-sample", "drawn", "file"),
        score=VALIDATION_W2,
        picture="What it makes",
        file_hint=LABELLED_FILE,
        settings={"steps": 1500},
    )

    def default_recipe(
        self, settings: Settings, data: Sequence[Dataset], start: Generator | None
    ) -> str:
        return RECIPE_FOR_DATA.get(data[0].kind, "general")

    def apply_settings(self, recipe: GanRecipe, settings: Settings) -> GanRecipe:
        return with_generative_settings(recipe, settings)

    def build_task(
        self,
        recipe: GanRecipe,
        data: Sequence[Dataset],
        start: Generator | None,
        settings: Settings,
    ) -> GanTask:
        return GanTask(recipe, self.single_dataset(data), start)

    def build_model(
        self, recipe: GanRecipe, data: Sequence[Dataset], start: Generator | None
    ) -> Generator:
        return start or Generator(data[0].train.dimension, Scaling(), recipe.decoding)

    def evaluate(
        self, model: Generator, data: Sequence[Dataset], options: EvaluationOptions
    ) -> Scores:
        clouds, classifier = data[0].split(options.split), digit_classifier(data[0], model)
        return {"split": options.split, **evaluate_generator(model, clouds, classifier)}

    def format_scores(self, scores: Scores) -> str:
        return format_generative_scores(scores)

    def can_score_mnist(self, model: Generator) -> bool:
        return model.dimension == 2 and not model.columns


def evaluate_generator(
    model: Generator, clouds: Clouds, classifier: Classifier | None = None
) -> Scores:
    """Return how like real clouds the generated ones are, and with a classifier, their classes."""
    if clouds.dimension != model.dimension or not len(clouds):
        raise InputError(f"the model makes {model.dimension}-D clouds, and that split has none")
    rng = np.random.default_rng(0)
    scores = {
        "count": len(clouds),
        "matched_w2": matched_samples(model, clouds, MOST_COMPARED),
        **two_sample_test(model, clouds, rng),
    }
    return scores | ({"prior_shares": prior_shares(model, classifier, rng)} if classifier else {})


def _partners(generated: Tensor, real: Tensor, lines: Tensor) -> Tensor:
    """Return the order of the real clouds that matches the generated ones best in sliced W2."""
    ours, theirs = ((x @ lines).sort(1).values.flatten(1) for x in (generated, real))
    return best_partners(ours[None], theirs[None])[0]
