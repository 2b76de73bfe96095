"""Clouds into the Flow lab, and out of it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.row_names import row_names
from sdnlab.data.snapshots import Snapshots, open_snapshots, times_of
from sdnlab.devices import CPU
from sdnlab.errors import InputError
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.io.opening import open_table
from sdnlab.io.options import Options
from sdnlab.io.reading import interpret
from sdnlab.io.writing import column_names, table_csv
from sdnlab.lab.concurrency.cache import CacheKey
from sdnlab.lab.flow import fates, scenes
from sdnlab.lab.flow.film import FlowFrame
from sdnlab.lab.flow.learnt import Film
from sdnlab.lab.flow.settings import FlowSettings
from sdnlab.lab.inputs import models
from sdnlab.lab.inputs.framing import rounded
from sdnlab.lab.inputs.models import MAX_DIMENSION, StoredModel
from sdnlab.lab.inputs.upload import READERS, DroppedFile, Upload, described, thinned
from sdnlab.measure import Measure
from sdnlab.models import LearntFlow
from sdnlab.training import Plan
from sdnlab.training.loop import fit
from sdnlab.training.process_group import ProcessGroup
from sdnlab.training.tasks.flow import FlowTask

_KEPT = 20_000  # points of a file
_STEPS, _POINTS = 250, 128  # of the run on a dropped table
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")


@dataclass(frozen=True)
class FileSnapshots(Snapshots):
    """A dropped table's snapshots, with the first one's cells and their ids in the file's order."""

    first: Measure = field(kw_only=True)
    ids: NDArray = field(kw_only=True)


def read(upload: Upload, points: int, options: dict[str, Any]) -> DroppedFile:
    """Read a `scenes.FileCloud`. A table with times that is not in 2-D is read as snapshots."""
    reading, names = upload.read_with_names(**options)
    file = described(reading, min(reading.cloud.size, points), sampled=False)
    if (dimension := reading.cloud.dimension) != 2:
        with suppress(InputError):
            return read_snapshots(upload, options)
        return replace(file, problem=f"its points have dimension {dimension}, and the lab shows 2")
    cloud, rows = thinned(reading.cloud, _KEPT, np.random.default_rng(0))
    is_picture = upload.name.lower().endswith(_IMAGES) or bool(reading.strokes)
    ids = None if is_picture else names["id"].cells[rows]
    return replace(file, value=scenes.FileCloud(cloud, rows, ids))


def read_snapshots(upload: Upload, options: dict[str, Any]) -> DroppedFile:
    """Read a table with a column of times, whose value is then a `FileSnapshots`."""
    warnings: list[str] = []
    time = options.pop("time", None)
    with READERS:
        data = open_snapshots(
            upload.content(),
            name=upload.name,
            time=time,
            options=Options(**options),
            limits=BROWSER_LIMITS,
            warn=warnings.append,
        )
        if data.clouds[0].dimension > MAX_DIMENSION:
            raise InputError(f"the lab takes up to {MAX_DIMENSION} columns; the commands take more")
        table = open_table(upload.content(), upload.name, BROWSER_LIMITS, Options(**options))
        column, times = times_of(table, time)
        cells = table.without({column.name}).only(is_first := times == data.times[0])
        first = interpret(cells, Options(**options), data.columns)
        names = row_names(upload.content(), table, upload.name)
    ids = np.arange(table.length) if names is None else np.array(names.tolist())
    value = FileSnapshots(**vars(data), first=first.cloud, ids=ids[is_first][first.complete])
    return DroppedFile(value, data.summary(), warnings)


def learn(state: FlowSettings) -> StoredModel | None:
    """Return a flow from a short run on the dropped table, with some of its rows to show.

    The same table is not learnt again, as when a page is reloaded or the server restarted.
    """
    if not state.snapshots_file:
        return None
    data = state.snapshots_file.value
    with suppress(InputError):  # the browser had no room for the model's file
        if state.fitted:
            model = models.get(state.fitted, LearntFlow).model
            return StoredModel(model, snapshots=_task(data, state.counts).individuals())
    names = repr((data.times, data.sizes, data.columns, data.matrix, data.clouds[0].preprocessing))
    arrays = (each for cloud in data.clouds for each in (cloud.points, cloud.weights))
    return _learn(CacheKey(data, names, *arrays), state.counts)


@lru_cache(4)  # not `shared`, whose callers would all wait for it
def _learn(data: CacheKey[Snapshots], counts: bool) -> StoredModel:
    fit(task := _task(data.value, counts), ProcessGroup(CPU))
    return StoredModel(task.model, snapshots=task.individuals())


def _task(data: Snapshots, counts: bool) -> FlowTask:
    task = Plan("flow", counts=counts, steps=_STEPS, points=_POINTS).make(data)
    assert isinstance(task, FlowTask)
    return task


def as_csv(frame: FlowFrame, state: FlowSettings) -> bytes:
    """Return a frame in the units of the source's file, of the target's, or of both."""
    sides = {"": frame.left} | ({} if frame.right is None else {"right_": frame.right})
    aim = state.target_file if scenes.target(state) else None
    files = [(file, side) for file, side in ((state.file, -1), (aim, 1)) if file]
    columns: dict[str, Any] = {}
    for end, (file, side) in zip(("", "_in_target"), files or [(None, 0)], strict=False):
        for start, points in sides.items():
            home = scenes.home(state.preset, side)
            x, y = (
                scenes.unplaced(points, file.value.cloud, home)
                if file
                else rounded(points.astype(float), 1)
            ).T
            columns |= {f"{start}x{end}": x, f"{start}y{end}": y}
    weights = frame.weights / frame.weights.sum(dtype=float)
    columns["weight"] = rounded(weights.astype(float), weights.min(where=weights > 0, initial=1))
    if not state.file or (found := state.file.value).ids is None:
        return table_csv(columns)
    # In the file's order, and then the points that were painted in, which have no id.
    _, chosen = scenes.chosen(found.cloud, state.points, state.seed)
    painted = np.arange(len(chosen), len(frame.left))
    columns["id"] = (
        np.append(found.ids[chosen].astype(str), [""] * len(painted))
        if len(painted)
        else found.ids[chosen]
    )
    order = np.append(found.rows[chosen].argsort(), painted)
    return table_csv({name: values[order] for name, values in columns.items()})


def learnt_csv(film: Film, index: int, state: FlowSettings) -> bytes:
    """Return the first snapshot's cells at a frame, in the data's units, and their chances.

    Those of a dropped table are all its own, and not the sample that the stage shows.
    """
    model, ids = film.model, {}
    if state.snapshots_file:
        data = state.snapshots_file.value
        if data.first.size > _KEPT:
            raise InputError(f"The lab saves up to {_KEPT:,} cells; the commands take more.")
        duration = film.frames[index].time - data.times[0]
        cloud = model.predict(data.first, duration, seed=state.seed) if index else data.first
        first, ids = model.scaling(data.first).to(model.examples), {"id": data.ids}
    else:
        first, cloud = film.clouds[0], model.scaling.undo(film.clouds[index])
    names = column_names(model.course.columns or None, cloud.dimension)
    columns = dict(zip(names, cloud.points.numpy().T, strict=True))
    weights = cloud.weights.numpy()
    more = ({"weight": weights} if np.ptp(weights) else {}) | ids
    if (chances := fates.chances(film, first, state.group, state.seed)) is not None:
        more["fate_circled"] = chances.numpy()
    return table_csv(columns | {f"{k}_" if k in columns else k: v for k, v in more.items()})
