"""The task of giving numbers for a cloud, and its scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.errors import InputError, warn
from sdnlab.io.profile import leaks_answer
from sdnlab.io.table import listing
from sdnlab.models import Architecture, Regressor, Scaling
from sdnlab.models.regressor import TargetScaling
from sdnlab.strays import reach
from sdnlab.training.baseline import regression_baselines
from sdnlab.training.batches import scoring_batches
from sdnlab.training.encoder_spec import EncoderSpec
from sdnlab.training.encoding import COMMITTEE_RECIPE, EncodingTask, Recipe
from sdnlab.training.fitting import fitted_scaling, record_columns
from sdnlab.training.formatting import comparison_table, format_comparison, format_table
from sdnlab.training.metrics import Metrics, Outputs
from sdnlab.training.settings import Settings
from sdnlab.training.spec import EvaluationOptions, LabOptions, LabScore
from sdnlab.training.task import Schedule, Scores

_LEAST_CORRELATION = 0.5  # with a target, at which a size is an input by default
_HUBER_DELTA = 0.3  # in deviations: the loss is quadratic in errors below this, and linear above


RECIPES = {
    "general": Recipe(
        Architecture(widths=(64, 64), features=128, power=2, head=(128,)),
        Schedule(steps=600),
        scaling="fixed",
        batch=32,
    ),
    "committee": replace(COMMITTEE_RECIPE, smoothing=0.0),
}


class RegressionMetrics(Metrics[Regressor]):
    """The metrics of a regressor, whose output is a number for each target."""

    @torch.no_grad()
    def outputs(self, model: Regressor, clouds: Clouds) -> NDArray:
        found, sizes = np.empty((len(clouds), len(model.targets))), sizes_for(model, clouds)
        for chosen, batch in scoring_batches(model, clouds):
            found[chosen] = model(batch, None if sizes is None else sizes[chosen]).cpu()
        return found

    def baselines(self, model: Regressor, train: Clouds | None, clouds: Clouds) -> Outputs:
        if train is None:
            return {}
        sizes = sizes_for(model, train), sizes_for(model, clouds)
        return regression_baselines(train, clouds, model.scaling.arcsinh, *sizes)

    def scores(self, outputs: NDArray, clouds: Clouds) -> dict[str, float]:
        """Return the first target's errors, and the mean R² over all targets."""
        assert clouds.targets is not None
        each = [_scores(*pair) for pair in zip(outputs.T, clouds.targets.T, strict=True)]
        shares = [scores["r2"] for scores in each if "r2" in scores]
        return each[0] | ({"r2": float(np.mean(shares))} if shares else {})

    def details(self, model: Regressor, outputs: NDArray, clouds: Clouds) -> Scores:
        assert clouds.targets is not None
        each = map(_scores, outputs.T, clouds.targets.T)
        return {"targets": dict(zip(model.targets, each, strict=True))}

    def columns(self, model: Regressor, outputs: NDArray, clouds: Clouds) -> dict[str, NDArray]:
        assert clouds.targets is not None
        found: dict[str, NDArray] = {}
        for name, true, given in zip(model.targets, clouds.targets.T, outputs.T, strict=True):
            found |= {f"true {name}": true, f"predicted {name}": given}
        return found


class RegressTask(EncodingTask):
    """Trains a regressor by a smooth Huber loss on standardised targets."""

    model: Regressor
    metrics = RegressionMetrics()
    last_outputs: NDArray
    """The predictions for the validation clouds, at the last `validate`."""

    def __init__(
        self, recipe: Recipe, data: Dataset, start: Regressor | None = None, size: str | None = None
    ):
        """Take one of `settings.SIZES` as an input: by default, one that a target follows."""
        data = data.like(start.columns if start else ())
        self.recipe, self.schedule, self.is_new = recipe, recipe.schedule, start is None
        self.clouds, self.validation = data.train, data.validation
        if self.clouds.targets is None or len(self.clouds) < 2:
            raise InputError("a regressor needs at least two clouds to train on, each with numbers")
        if start and (start.dimension, *start.targets) != (self.clouds.dimension, *data.targets):
            raise InputError("the model to start from has other targets or another dimension")
        self.batch = min(recipe.batch, len(self.clouds))
        torch.manual_seed(self.schedule.seed)
        self.model = start or Regressor(
            data.targets,
            self.clouds.dimension,
            recipe.architecture,
            fitted_scaling(recipe.scaling, self.clouds, recipe.arcsinh, recipe.architecture.pose),
            _units(data, size),
        )
        record_columns(self.model, data, self.clouds, self.validation)
        units = self.model.units
        self._standardised = torch.from_numpy((self.clouds.targets - units.centre) / units.scale)
        self._sizes = sizes_for(self.model, self.clouds)
        self.rescale(self.model.scaling)

    def validate(self) -> dict[str, float]:
        if not len(self.validation):
            return {}
        self.last_outputs = self.metrics.outputs(self.model.eval(), self.validation.resident())
        scores = self.metrics.scores(self.last_outputs, self.validation)
        return {f"validation_{name}": scores[name] for name in ("mae", "r2") if name in scores}

    def _targets(self, chosen: NDArray) -> Tensor:
        """Return each cloud's weight, its size or else 0, and its standardised targets."""
        sizes = np.zeros(len(chosen)) if self._sizes is None else self._sizes[chosen]
        columns = self._sample_weights(chosen), torch.from_numpy(sizes)[:, None]
        return torch.cat([*columns, self._standardised[chosen]], 1)

    def _loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        weights, sizes, wanted = targets[:, 0], targets[:, 1], targets[:, 2:]
        errors = self.model.standard(outputs, None if self._sizes is None else sizes) - wanted
        return weights * ((errors.square() + _HUBER_DELTA**2).sqrt() - _HUBER_DELTA).mean(-1)


class RegressorSpec(EncoderSpec[Regressor]):
    model = Regressor
    takes = "numbers"
    recipes = RECIPES
    noun = "a regressor"
    uses = (*EncoderSpec.uses, "size")
    lab = LabOptions(
        "Regressor",
        data=("toy-numbers", "file"),
        score=LabScore("validation_mae", "Validation error"),
        picture="Its answers",
        file_hint="a table with a sample column, and a column with each sample’s number",
        settings={"data": "toy-numbers", "steps": 400},
        verdict="Its mean absolute error is {own}; the best baseline’s is {best}.",
    )

    def sized_recipe(self, name: str, data: Sequence[Dataset]) -> Recipe:
        """Give many clouds a longer run: 60 epochs, within bounds."""
        recipe = super().sized_recipe(name, data)
        if name != "general":
            return recipe
        steps = np.clip(60 * len(data[0].train) // recipe.batch, recipe.schedule.steps, 20_000)
        return replace(recipe, schedule=replace(recipe.schedule, steps=int(steps)))

    def build_task(
        self, recipe: Recipe, data: Sequence[Dataset], start: Regressor | None, settings: Settings
    ) -> RegressTask:
        return RegressTask(recipe, self.single_dataset(data), start, settings.size)

    def build_model(
        self, recipe: Recipe, data: Sequence[Dataset], start: Regressor | None
    ) -> Regressor:
        layers = data[0].train.dimension, recipe.architecture
        return start or Regressor(data[0].targets, *layers, Scaling(), TargetScaling((), ()))

    def evaluate(
        self, model: Regressor, data: Sequence[Dataset], options: EvaluationOptions
    ) -> Scores:
        if (own := len(model.targets)) != (given := len(data[0].targets)):
            raise InputError(f"the model gives {own} numbers, and the data {given}")
        return RegressionMetrics().evaluate(model, data[0], options.split)

    def format_scores(self, scores: Scores) -> str:
        parts = [format_comparison(scores)]
        if len(targets := scores["targets"]) > 1:
            tables = {repr(name): comparison_table(each) for name, each in targets.items()}
            head = max((table[0] for table in tables.values()), key=len)
            rows = [[name, *table[1][1:]] for name, table in tables.items()]
            parts.append("Those errors are the first target's, and R² is the mean over these:")
            parts.append(format_table([head, *rows]))
        return "\n\n".join(parts)


def sizes_for(model: Regressor, clouds: Clouds) -> NDArray | None:
    """Return the size of each cloud as the model takes it, or None if it takes none."""
    return None if model.units.size is None else _sizes(clouds, model.units.size)


def _sizes(clouds: Clouds, kind: str) -> NDArray:
    if kind == "atoms":
        return clouds.counts.astype(float)
    if clouds.masses is None or not np.isfinite(clouds.masses).all():
        raise InputError("the clouds' total masses are not known: a Measure's is always 1")
    return clouds.masses


def _units(data: Dataset, size: str | None) -> TargetScaling:
    """Return the targets' centres and scales, fitted without outliers, and the size's."""
    clouds, centres, scales, inliers = data.train, [], [], np.ones(len(data.train), bool)
    assert clouds.targets is not None
    for name, values in zip(data.targets, clouds.targets.T, strict=True):
        gaps = abs(values - np.median(values))
        if (far := gaps > reach(gaps)).any():
            where = listing([clouds.names[k] if clouds.names else str(k) for k in np.where(far)[0]])
            warn(f"the {name!r} of {where} is far from all others, and was kept out of the scaling")
        if not np.ptp(values):
            warn(f"every cloud that trains has the same {name!r}")
        with np.errstate(over="ignore"):
            centres.append(float(values[~far].mean()))
            scales.append(float(values[~far].std()) or 1.0)
        inliers &= ~far
    size = _informative_size(clouds, inliers) if size is None else size
    if size == "none":
        return TargetScaling(tuple(centres), tuple(scales))
    kind: Literal["atoms", "mass"] = "atoms" if size == "atoms" else "mass"
    sizes = _sizes(clouds, kind)
    spread = float(sizes.std() or sizes.mean())
    return TargetScaling(tuple(centres), tuple(scales), kind, float(sizes.mean()), spread)


def _informative_size(clouds: Clouds, inliers: NDArray) -> str:
    """Return the kind of size that a target clearly follows, or "none"."""
    assert clouds.targets is not None
    candidates = ("atoms", "mass") if _has_masses(clouds) else ("atoms",)
    best, kind = max(_LEAST_CORRELATION, 3.3 / inliers.sum() ** 0.5), "none"
    for name in candidates:
        with np.errstate(all="ignore"):
            correlations = np.corrcoef(
                _sizes(clouds, name)[inliers].round(9), clouds.targets[inliers].T
            )[0, 1:]
        if (correlation := np.nan_to_num(abs(correlations)).max()) > best:
            best, kind = correlation, name
    if kind != "none":
        what = "number of atoms" if kind == "atoms" else "total mass"
        warn(
            f"took each cloud's {what} as an input, since it alone explains {best**2:.0%} of a "
            "target's variance; if that is an accident of sampling, give --size none"
        )
    return kind


def _has_masses(clouds: Clouds) -> bool:
    """Tell whether the clouds have weights, other than a target that is repeated on every row."""
    if clouds.masses is None or not (abs(clouds.masses - clouds.counts) > 0).any():
        return False
    assert clouds.targets is not None
    starts = clouds.offsets[:-1]
    if (
        np.minimum.reduceat(clouds.weights, starts) < np.maximum.reduceat(clouds.weights, starts)
    ).any():
        return True
    return not any(leaks_answer(clouds.masses / clouds.counts, each) for each in clouds.targets.T)


def _scores(outputs: NDArray, true: NDArray) -> dict[str, float]:
    errors = outputs - true
    found = {"mae": float(abs(errors).mean()), "rmse": float(np.sqrt(np.mean(errors**2)))}
    return found | ({"r2": float(1 - np.mean(errors**2) / true.var())} if np.ptp(true) else {})
