"""How a classifier's run is set up, and how the trained model is scored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sdnlab.data.clouds import Dataset
from sdnlab.data.corruptions import turned
from sdnlab.errors import InputError
from sdnlab.models import Classifier, Scaling
from sdnlab.training.baseline import baseline_accuracy, class_baselines
from sdnlab.training.encoder_spec import EncoderSpec
from sdnlab.training.encoding import Recipe
from sdnlab.training.settings import Settings
from sdnlab.training.spec import LABELLED_FILE, EvaluationOptions, LabOptions, LabScore
from sdnlab.training.task import Scores
from sdnlab.training.tasks.classifier.corruptions import evaluate_corruptions, transform_clouds
from sdnlab.training.tasks.classifier.recipes import RECIPES
from sdnlab.training.tasks.classifier.scores import ClassificationMetrics, evaluate
from sdnlab.training.tasks.classifier.task import ClassifyTask
from sdnlab.training.tasks.classifier.text import format_report

_RECIPE_FOR_DATA = {
    "mnist": "digits",
    "pen": "digits",
    "modelnet": "shapes",
    "toy": "small",
    "mnist-sample": "small",
}
_SHAPE_EPOCHS, _FEWEST_STEPS = 300, 600  # bounds on a run of the shapes recipe


class ClassifierSpec(EncoderSpec[Classifier]):
    model = Classifier
    takes = "labels"
    recipes = RECIPES
    noun = "a classifier"
    evaluation_uses = ("points", "turned", "corruptions")
    lab = LabOptions(
        "Classifier",
        data=("toy", "toy-spots", "mnist-sample", "drawn", "file"),
        score=LabScore("validation_accuracy", "Validation accuracy", is_fraction=True),
        picture="Confusion",
        file_hint=LABELLED_FILE,
        shipped=True,
        verdict="The best baseline gets {best}.",
    )

    def default_recipe(
        self, settings: Settings, data: Sequence[Dataset], start: Classifier | None
    ) -> str:
        return _RECIPE_FOR_DATA.get(data[0].kind) or super().default_recipe(settings, data, start)

    def sized_recipe(self, name: str, data: Sequence[Dataset]) -> Recipe:
        """Give fewer shapes than ModelNet40's a shorter run, of about as many epochs."""
        recipe = super().sized_recipe(name, data)
        if name != "shapes":
            return recipe
        needed = _SHAPE_EPOCHS * sum(len(each.train) for each in data) // recipe.batch
        steps = int(np.clip(needed, _FEWEST_STEPS, recipe.schedule.steps))
        return replace(recipe, schedule=replace(recipe.schedule, steps=steps))

    def build_task(
        self, recipe: Recipe, data: Sequence[Dataset], start: Classifier | None, settings: Settings
    ) -> ClassifyTask:
        return ClassifyTask(recipe, data, start)

    def build_model(
        self, recipe: Recipe, data: Sequence[Dataset], start: Classifier | None
    ) -> Classifier:
        if start is not None:
            return Classifier(data[0].classes, start.dimension, start.architecture, Scaling())
        return Classifier(data[0].classes, data[0].train.dimension, recipe.architecture, Scaling())

    def evaluate(
        self, model: Classifier, data: Sequence[Dataset], options: EvaluationOptions
    ) -> Scores:
        if options.turned and model.dimension not in (2, 3):
            raise InputError("--turned is for clouds in 2-D or 3-D")
        if options.corruptions and options.points is not None:
            raise InputError("--points does not go with --corruptions")
        split, classes, train = options.split, data[0].classes, data[0].train
        clouds = data[0].split(split)
        if options.turned and len(clouds):
            clouds = transform_clouds(clouds, turned)
        scores = {"split": split, **evaluate(model, clouds, classes, options.points)}
        if options.turned:
            scores["turned"] = True
        if options.corruptions:
            scores |= evaluate_corruptions(model, clouds, classes)
        if split in ("validation", "test") and len(classes) > 1 and len(train):
            metrics, arcsinh = ClassificationMetrics(), model.scaling.arcsinh
            scores["baseline_accuracy"] = baseline_accuracy(train, clouds, arcsinh)
            logits = class_baselines(train, clouds, arcsinh, len(classes))
            scores["baselines"] = {name: metrics.scores(logits[name], clouds) for name in logits}
        return scores

    def best_baseline(self, report: Scores) -> float:
        others = (scores["accuracy"] for scores in report.get("baselines", {}).values())
        return max([report["baseline_accuracy"], *others])

    def format_scores(self, scores: Scores) -> str:
        return format_report(scores)

    def check_default_data(self, settings: Settings) -> None:
        if "shapes" in (settings.recipe or ""):
            raise InputError("this recipe is for ModelNet: give its folder with --data")

    def can_score_mnist(self, model: Classifier) -> bool:
        return model.dimension == 2 and any(name.isdigit() for name in model.classes)
