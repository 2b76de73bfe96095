"""What a model takes from its data before the first step: a scaling, and a record of the data."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.clouds import Clouds, Dataset
from sdnlab.errors import InputError, warn
from sdnlab.io.table import listing
from sdnlab.models import Scaling
from sdnlab.models.base import TWO_ARCSINHS
from sdnlab.models.fitted import Fitted
from sdnlab.strays import reach

_MARGIN = 3  # values are clipped at this many times the farthest one that is no stray,
_LEAST_BOUND = 12.0  # or at this many deviations, if that is more
_MOST_FINGERPRINTS = 1024  # clouds


def fitted_scaling(
    kind: Literal["cloud", "axes", "fixed"], clouds: Clouds, arcsinh: float | None, pose: int = 0
) -> Scaling:
    """Return a scaling. A "fixed" one standardises each column, with all clouds counting equally.

    Strays do not count, and the scaling clips them. With `pose`, that many leading columns
    share one scale, the clouds' usual radius, and are not clipped.
    """
    if kind != "fixed":
        return Scaling(kind, arcsinh=arcsinh)
    points = clouds.points.astype(np.float64)
    points = np.arcsinh(points / arcsinh) if arcsinh else points
    live = clouds.weights > 0
    inliers = np.column_stack([_inliers(column, live) for column in points.T])
    weights = clouds.weights[:, None] * inliers
    points = np.where(inliers, points, points[inliers.argmax(0), np.arange(clouds.dimension)])
    with np.errstate(all="ignore"):
        centre = np.average(points, 0, weights)
        spread = np.sqrt(np.average((points - centre) ** 2, 0, weights))
    spread[np.ptp(points, axis=0) == 0] = 1
    if not (np.isfinite(spread) & (spread > 0)).all():
        raise InputError("a column's values are too large or too small to be squared")
    # It is rounded, or the model's file would give away each column's farthest value.
    bound = np.ceil(np.maximum(_MARGIN * abs(points - centre).max(0) / spread, _LEAST_BOUND))
    if pose:
        centre[:pose], spread[:pose], bound[:pose] = 0, _median_radius(clouds, pose), 1e30
    return Scaling("fixed", (*centre.tolist(),), (*spread.tolist(),), arcsinh, (*bound.tolist(),))


def _median_radius(clouds: Clouds, space: int) -> float:
    x, w, starts = clouds.points[:, :space].astype(np.float64), clouds.weights, clouds.offsets[:-1]
    w = w / np.add.reduceat(w, starts).repeat(clouds.counts)
    x = x - np.add.reduceat(w[:, None] * x, starts).repeat(clouds.counts, 0)
    return float(np.median(np.add.reduceat(w * np.linalg.norm(x, axis=1), starts))) or 1.0


def _inliers(values: NDArray, live: NDArray) -> NDArray:
    distances = abs(values - np.quantile(values[live], 0.5, method="lower"))
    return live & (distances <= reach(distances[live]))


def record_columns(model: Fitted, data: Dataset, *splits: Clouds) -> None:
    """Record in the model how its data was read, and the first split's fingerprints.

    It also warns of values, in any of the splits, that lie far outside the model's scaling.
    """
    if data.covariates and model.scaling.kind != "fixed":
        raise InputError("scaling each cloud by itself would erase its covariates: take fixed")
    model.columns, model.group, model.covariates = data.columns, data.group, data.covariates
    if (done := data.preprocessing or model.preprocessing).arcsinh and model.scaling.arcsinh:
        raise InputError(TWO_ARCSINHS)
    model.preprocessing = done._replace(up="z" if model.dimension == 3 else None)
    model.compensated = bool(done.compensated) or (model.compensated and done.compensated is None)
    model.sample, model.label, model.part = data.sample, data.label, data.matrix
    model.foreground, model.positions = data.foreground, data.positions
    model.stages = () if data.train.after is None else data.classes
    model.seen = tuple(sorted({*model.seen, *splits[0].fingerprints()})[:_MOST_FINGERPRINTS])
    if model.scaling.kind != "fixed":
        return
    count, places, columns = 0, list[str](), set[int]()
    for clouds in splits:
        beyond = model.scaling.beyond(torch.from_numpy(clouds.points)).numpy()
        rows, which = np.nonzero(beyond & (clouds.weights > 0)[:, None])
        owners = np.unique(np.searchsorted(clouds.offsets, rows, "right") - 1)
        places += [clouds.names[k] for k in owners if clouds.names and clouds.names[k]]
        count, columns = count + len(rows), columns | set(which.tolist())
    if count:
        names = [data.columns[k] if data.columns else str(k) for k in sorted(columns)]
        where = f" of {listing(places)}" if places else ""
        fate = ", and kept them out of the scaling" if model.scaling.bound else ""
        values = "values" if count > 1 else "value"
        warn(
            f"{'clipped' if fate else 'found'} {count:,} {values} far from all "
            f"others{fate}: see column {listing(names)}{where}"
        )


def was_trained_on(model: Fitted, data: Dataset, split: str) -> bool:
    """Return whether any cloud of that split is known to have trained the model."""
    if model.seen:
        return not data.split(split).fingerprints().isdisjoint(model.seen)
    scaling, clouds = model.scaling, data.train
    if split not in ("train", "all") or len(scaling.centre) != clouds.dimension:
        return False
    # A file of format 1 has no fingerprints, but its centre is the mean of what trained it.
    points = scaling.compressed(torch.from_numpy(clouds.points).double()).numpy()
    gaps = np.average(points, 0, clouds.weights) - scaling.centre
    return bool((abs(gaps) < 1e-9 * np.array(scaling.scale)).all())
