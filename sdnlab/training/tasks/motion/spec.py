"""How the run of a law of motion is set up, and how the trained law is scored."""

from dataclasses import replace

from sdnlab.data.tracks import Tracks
from sdnlab.errors import InputError
from sdnlab.io.table import listing
from sdnlab.models.fans import LEVEL
from sdnlab.models.laws import Sizes
from sdnlab.models.motion import LearntMotion, Recording
from sdnlab.training.formatting import format_table
from sdnlab.training.settings import Settings, override
from sdnlab.training.spec import EvaluationOptions, LabOptions, LabScore, TaskSpec
from sdnlab.training.task import Schedule, Scores
from sdnlab.training.tasks.motion.mean_field import MeanFieldTask
from sdnlab.training.tasks.motion.scores import evaluate_motion
from sdnlab.training.tasks.motion.setup import MotionRecipe
from sdnlab.training.tasks.motion.task import MotionTask, starts_per_step

RECIPES = {
    "general": MotionRecipe(Schedule(400, learning_rate=4e-2, optimizer="adam", validations=4))
}


class MotionSpec(TaskSpec[LearntMotion, MotionRecipe, Tracks]):
    model = LearntMotion
    takes = "tracks"
    recipes = RECIPES
    noun = "a law of motion"
    uses = ("horizon", "walls")
    lab = LabOptions(
        "Law of motion",
        data=("tracks", "file"),
        score=LabScore("validation_relative_error", "Error over constant velocity’s"),
        picture="Frames ahead",
        file_hint="a table with a frame or time, an id and a position",
        settings={"data": "tracks", "width": 16, "rate": 0.04, "steps": 400},
        shipped=True,
        verdict="On the last third its error is {own}; the best baseline’s is {best}.",
    )

    def sized_recipe(self, name: str, data: Tracks) -> MotionRecipe:
        recipe = replace(self.recipes[name], batch=starts_per_step(data))
        if len(data.recordings) < 2:
            return recipe
        # A batch holds few of the recordings, so its gradient is noisier.
        return replace(recipe, schedule=replace(recipe.schedule, steps=600, learning_rate=2.5e-2))

    def apply_settings(self, recipe: MotionRecipe, settings: Settings) -> MotionRecipe:
        if settings.points:
            raise InputError("a law of motion sees the whole group, and has no setting --points")
        widths = settings.widths(recipe.widths)
        return override(recipe, widths=widths, horizon=settings.horizon, walls=settings.walls)

    def build_task(
        self, recipe: MotionRecipe, data: Tracks, start: LearntMotion | None, settings: Settings
    ) -> MotionTask:
        return (MeanFieldTask if start and not start.local else MotionTask)(recipe, data, start)

    def build_model(
        self, recipe: MotionRecipe, data: Tracks, start: LearntMotion | None
    ) -> LearntMotion:
        recording = Recording((0.0,) * data.dimension)
        return start or LearntMotion(recording, Sizes(), recipe.widths, recipe.walls)

    def evaluate(self, model: LearntMotion, data: Tracks, options: EvaluationOptions) -> Scores:
        return evaluate_motion(model, data)

    def format_scores(self, scores: Scores) -> str:
        laws = {"learnt law": scores, **scores["baselines"]}
        names = {"cucker_smale": "fitted Cucker-Smale"}
        rows = [["", "relative error", "ADE", "FDE"]] + [
            [
                names.get(key, key.replace("_", " ")),
                f"{law['relative_error']:.3f}",
                *(f"{law[score]:#.3g}" if score in law else "" for score in ("ade", "fde")),
            ]
            for key, law in laws.items()
        ]
        fitted = laws["cucker_smale"]
        values = ", ".join(f"{key} {fitted[key]:.4g}" for key in ("coupling", "reach", "exponent"))
        lines = [
            f"{scores['horizon']} frames ahead\n{format_table(rows)}",
            "relative error: the squared error over constant velocity's, in the last third",
            "ADE and FDE: the mean and the final distance, in all that did not train",
            f"Cucker-Smale's parameters, where a frame lasts {fitted['dt']:g}: {values}",
        ]
        if "coverage" in scores:
            lines.append(
                f"the fan's {LEVEL:.0%} region holds {scores['coverage']:.0%} of the places"
            )
        if "held_out" in scores:
            lines.append(f"these are of a copy that trained without {listing(scores['held_out'])}")
        return "\n".join(lines)
