"""Learning a flow from unpaired snapshots: its settings, its scores and its words."""

from dataclasses import replace

from sdnlab.data.snapshots import Snapshots
from sdnlab.errors import InputError
from sdnlab.models import LearntFlow, Scaling
from sdnlab.models.flow_parts import Gains
from sdnlab.training.settings import Settings, override
from sdnlab.training.spec import VALIDATION_W2, EvaluationOptions, LabOptions, TaskSpec
from sdnlab.training.task import Scores
from sdnlab.training.tasks.flow.scores import evaluate_flow, true_cosine
from sdnlab.training.tasks.flow.task import RECIPES, FlowRecipe, FlowTask

__all__ = ["RECIPES", "FlowRecipe", "FlowSpec", "FlowTask", "evaluate_flow", "true_cosine"]


class FlowSpec(TaskSpec[LearntFlow, FlowRecipe, Snapshots]):
    model = LearntFlow
    takes = "snapshots"
    recipes = RECIPES
    noun = "a flow"
    uses = ("block", "arcsinh", "counts", "without")
    lab = LabOptions(
        "Learnt flow",
        data=("snapshots", "file"),
        score=VALIDATION_W2,
        picture="The flow",
        file_hint="a table with a time column",
        settings={
            "data": "snapshots",
            "block": "all-pairs",
            "batch": 2,
            "points": 128,
            "steps": 300,
        },
        shipped=True,
    )

    def apply_settings(self, recipe: FlowRecipe, settings: Settings) -> FlowRecipe:
        without = tuple(sorted({*settings.without.split(",")})) if settings.without else ()
        if unknown := [name for name in without if name not in Gains._fields]:
            raise InputError(f"a flow's parts are {', '.join(Gains._fields)}, not {unknown[0]!r}")
        if settings.counts and "growth" in without:
            raise InputError("a flow without growth cannot follow the counts: drop one of the two")
        return override(
            recipe,
            widths=settings.widths(recipe.widths),
            reaches={"pointwise": (), "local": recipe.reaches[:2]}.get(settings.block or ""),
            points=settings.points,
            arcsinh=settings.arcsinh,
            counts=settings.counts,
            without=without,
        )

    def build_task(
        self, recipe: FlowRecipe, data: Snapshots, start: LearntFlow | None, settings: Settings
    ) -> FlowTask:
        return FlowTask(recipe, data, start)

    def build_model(
        self, recipe: FlowRecipe, data: Snapshots, start: LearntFlow | None
    ) -> LearntFlow:
        scaling = Scaling("fixed", (0.0,) * data.clouds[0].dimension)
        layers = start or recipe  # an earlier kind of flow gains its growth when it trains on
        return LearntFlow(scaling, recipe.course(data), layers.widths, layers.reaches)

    def evaluate(self, model: LearntFlow, data: Snapshots, options: EvaluationOptions) -> Scores:
        data = data.with_columns(model.course.columns)
        return evaluate_flow(model, replace(data, clouds=tuple(c.named(()) for c in data.clouds)))

    def format_scores(self, scores: Scores) -> str:
        names = ("flow", "previous", "interpolation", "floor")
        lines = ["W2 to each snapshot", f"{'time':>10}" + "".join(f"{name:>15}" for name in names)]
        for row in scores["snapshots"]:
            cells = "".join(f"{row[name]:15.4g}" if name in row else " " * 15 for name in names)
            note = "  held out" if row["held_out"] else ""
            lines.append(f"{row['time']:10g}{cells}{note}")
        if "cosine" in scores:
            lines.append(f"cosine with the true velocity field: {scores['cosine']:.3f}")
        return "\n".join(lines)
