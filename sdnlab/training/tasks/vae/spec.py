"""A VAE's recipes, how its run is set up, and how the trained model is scored."""

from collections.abc import Sequence
from dataclasses import replace

from sdnlab.data.augment import Augmentation
from sdnlab.data.clouds import Dataset
from sdnlab.models import Architecture, Autoencoder, Decoding, Scaling
from sdnlab.training.critic import CRITIC_ARCHITECTURE
from sdnlab.training.encoding import DRAWING_AUGMENTATION, SMALL_ARCHITECTURE
from sdnlab.training.generative import (
    RECIPE_FOR_DATA,
    digit_classifier,
    format_generative_scores,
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
from sdnlab.training.task import Schedule, Scores
from sdnlab.training.tasks.vae.scores import evaluate_vae
from sdnlab.training.tasks.vae.sharpen import SharpenTask, SharpRecipe
from sdnlab.training.tasks.vae.task import VaeRecipe, VaeTask

_VAE = VaeRecipe(SMALL_ARCHITECTURE, Schedule(steps=1500, learning_rate=3e-3, weight_decay=0.02))


_DIGITS_VAE = VaeRecipe(
    Architecture(widths=(32, 48), radii=(0.5, 0.5), features=192, power=4, head=(192, 128)),
    replace(_VAE.schedule, steps=14_000),
    Decoding(dense=(128, 192, 192)),
    scaling="cloud",
    batch=64,
    points=(64, 64, 64, 64, 64, 128, 128, 128, 128, 256),
    augmentation=Augmentation(turn=3, warp=0.04, jitter=0.04),
    anchors=12_000,
    tether=0.012,
    upright=True,
)


_SHARP_VAE = SharpRecipe(
    CRITIC_ARCHITECTURE,
    Schedule(steps=8000, learning_rate=2.5e-3, weight_decay=0.02),
    batch=48,
    points=(64, 64, 64, 64, 100),
    augmentation=DRAWING_AUGMENTATION,
    tether=0.1,
)


RECIPES = {
    "general": replace(_VAE, architecture=replace(_VAE.architecture, radii=())),
    "small": replace(_VAE, scaling="cloud", tether=4e-3),
    "digits": _DIGITS_VAE,
    "digits-sinkhorn": replace(_DIGITS_VAE, loss="sinkhorn"),
    "digits-sharp": _SHARP_VAE,
}


class VaeSpec(TaskSpec[Autoencoder, VaeRecipe, Sequence[Dataset]]):
    model = Autoencoder
    takes = "clouds"
    recipes = RECIPES
    noun = "a VAE"
    uses = ("block", "radius", "scaling", "arcsinh", "no_augment", "latent")
    lab = LabOptions(
        "VAE",
        data=("mnist-sample", "toy", "drawn", "file"),
        score=VALIDATION_W2,
        picture="Its manifold",
        file_hint=LABELLED_FILE,
        settings={"data": "mnist-sample", "steps": 1500},
        shipped=True,
    )

    def default_recipe(
        self, settings: Settings, data: Sequence[Dataset], start: Autoencoder | None
    ) -> str:
        return RECIPE_FOR_DATA.get(data[0].kind, "general")

    def apply_settings(self, recipe: VaeRecipe, settings: Settings) -> VaeRecipe:
        return with_generative_settings(settings.without_augmentations(recipe), settings)

    def build_task(
        self,
        recipe: VaeRecipe,
        data: Sequence[Dataset],
        start: Autoencoder | None,
        settings: Settings,
    ) -> VaeTask:
        if isinstance(recipe, SharpRecipe):
            return SharpenTask(recipe, data, start)
        return VaeTask(recipe, self.single_dataset(data), start)

    def build_model(
        self, recipe: VaeRecipe, data: Sequence[Dataset], start: Autoencoder | None
    ) -> Autoencoder:
        dimension = data[0].train.dimension
        return start or Autoencoder(dimension, recipe.architecture, Scaling(), recipe.decoding)

    def evaluate(
        self, model: Autoencoder, data: Sequence[Dataset], options: EvaluationOptions
    ) -> Scores:
        clouds, classifier = data[0].split(options.split), digit_classifier(data[0], model)
        return {"split": options.split, **evaluate_vae(model, clouds, data[0].classes, classifier)}

    def format_scores(self, scores: Scores) -> str:
        return format_generative_scores(scores)
