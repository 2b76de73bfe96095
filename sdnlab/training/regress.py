"""The task of giving numbers for a cloud, and its scores."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.errors import InputError, warn
from sdnlab.io.profile import leaks_answer
from sdnlab.io.table import listing
from sdnlab.models import Regressor
from sdnlab.models.regressor import TargetScaling
from sdnlab.strays import reach
from sdnlab.training.baseline import regression_baselines
from sdnlab.training.batches import scoring_batches
from sdnlab.training.encoding import EncodingTask, Recipe
from sdnlab.training.fitting import acquaint, fitted_scaling
from sdnlab.training.supervised import Answers, Judge

SIZES = ("atoms", "mass", "none")

_TELLING = 0.5  # the least correlation with a target at which a size is an input by default
_KNEE = 0.3  # in deviations: the loss is quadratic in errors below this, and linear above


class RegressionJudge(Judge):
    @torch.no_grad()
    def answers(self, model: Regressor, clouds: Clouds) -> NDArray:
        found, sizes = np.empty((len(clouds), len(model.targets))), sizes_for(model, clouds)
        for chosen, batch in scoring_batches(model, clouds):
            found[chosen] = model(batch, None if sizes is None else sizes[chosen]).cpu()
        return found

    def baselines(self, model: Regressor, train: Clouds | None, clouds: Clouds) -> Answers:
        if train is None:
            return {}
        sizes = sizes_for(model, train), sizes_for(model, clouds)
        return regression_baselines(train, clouds, model.scaling.arcsinh, *sizes)

    def scores(self, answers: NDArray, clouds: Clouds) -> dict[str, float]:
        """Of the first target, but for R², which is the mean over them all."""
        assert clouds.targets is not None
        each = [_scores(*pair) for pair in zip(answers.T, clouds.targets.T, strict=True)]
        shares = [scores["r2"] for scores in each if "r2" in scores]
        return each[0] | ({"r2": float(np.mean(shares))} if shares else {})

    def details(self, model: Regressor, answers: NDArray, clouds: Clouds) -> dict[str, Any]:
        assert clouds.targets is not None
        each = map(_scores, answers.T, clouds.targets.T)
        return {"targets": dict(zip(model.targets, each, strict=True))}

    def columns(self, model: Regressor, answers: NDArray, clouds: Clouds) -> dict[str, NDArray]:
        assert clouds.targets is not None
        found: dict[str, NDArray] = {}
        for name, true, given in zip(model.targets, clouds.targets.T, answers.T, strict=True):
            found |= {f"true {name}": true, f"predicted {name}": given}
        return found


class RegressTask(EncodingTask):
    model: Regressor
    judge = RegressionJudge()
    last_answers: NDArray
    """For the validation clouds, at the last `validate`."""

    def __init__(
        self, recipe: Recipe, data: Dataset, start: Regressor | None = None, size: str | None = None
    ):
        """`size` is one of `SIZES`. By default it is an input if it goes with a target."""
        data = data.like(start.columns if start else ())
        self.recipe, self.schedule, self.fresh = recipe, recipe.schedule, start is None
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
        acquaint(self.model, data, self.clouds, self.validation)
        units = self.model.units
        self._wanted = torch.from_numpy((self.clouds.targets - units.centre) / units.scale)
        self._sizes = sizes_for(self.model, self.clouds)
        self.rescale(self.model.scaling)

    def validate(self) -> dict[str, float]:
        if not len(self.validation):
            return {}
        self.last_answers = self.judge.answers(self.model.eval(), self.validation.resident())
        scores = self.judge.scores(self.last_answers, self.validation)
        return {f"validation_{name}": scores[name] for name in ("mae", "r2") if name in scores}

    def _truth(self, chosen: NDArray) -> Tensor:
        """Return each cloud's weight, its size or else 0, and its standardised targets."""
        sizes = np.zeros(len(chosen)) if self._sizes is None else self._sizes[chosen]
        columns = self._sample_weights(chosen), torch.from_numpy(sizes)[:, None]
        return torch.cat([*columns, self._wanted[chosen]], 1)

    def _loss(self, outputs: Tensor, truth: Tensor) -> Tensor:
        weights, sizes, wanted = truth[:, 0], truth[:, 1], truth[:, 2:]
        errors = self.model.standard(outputs, None if self._sizes is None else sizes) - wanted
        return weights * ((errors.square() + _KNEE**2).sqrt() - _KNEE).mean(-1)


def sizes_for(model: Regressor, clouds: Clouds) -> NDArray | None:
    return None if model.units.size is None else _sizes(clouds, model.units.size)


def _sizes(clouds: Clouds, kind: str) -> NDArray:
    if kind == "atoms":
        return clouds.counts.astype(float)
    if clouds.masses is None or not np.isfinite(clouds.masses).all():
        raise InputError("the clouds' total masses are not known: a Measure's is always 1")
    return clouds.masses


def _units(data: Dataset, size: Any) -> TargetScaling:
    """From the targets that are no strays."""
    clouds, centres, scales, tame = data.train, [], [], np.ones(len(data.train), bool)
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
        tame &= ~far
    size = _telling_size(clouds, tame) if size is None else size
    if size == "none":
        return TargetScaling(tuple(centres), tuple(scales))
    sizes = _sizes(clouds, size)
    spread = float(sizes.std() or sizes.mean())
    return TargetScaling(tuple(centres), tuple(scales), size, float(sizes.mean()), spread)


def _telling_size(clouds: Clouds, tame: NDArray) -> str:
    """The size that a target follows beyond doubt. Without weights, the mass is the count."""
    assert clouds.targets is not None
    weighed = _has_masses(clouds)
    best, kind = max(_TELLING, 3.3 / tame.sum() ** 0.5), "none"
    for name in SIZES[: 1 + weighed]:
        with np.errstate(all="ignore"):
            links = np.corrcoef(_sizes(clouds, name)[tame].round(9), clouds.targets[tame].T)[0, 1:]
        if (link := np.nan_to_num(abs(links)).max()) > best:
            best, kind = link, name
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


def _scores(answers: NDArray, true: NDArray) -> dict[str, float]:
    errors = answers - true
    found = {"mae": float(abs(errors).mean()), "rmse": float(np.sqrt(np.mean(errors**2)))}
    return found | ({"r2": float(1 - np.mean(errors**2) / true.var())} if np.ptp(true) else {})
