"""Clouds into the Flow lab, and out of it."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from sdnlab.data.snapshots import open_snapshots
from sdnlab.devices import CPU
from sdnlab.errors import InputError
from sdnlab.io.limits import BROWSER_LIMITS
from sdnlab.io.options import Options
from sdnlab.io.writing import encode, table_csv
from sdnlab.lab.flow import scenes
from sdnlab.lab.flow.film import FlowFrame
from sdnlab.lab.flow.learnt import Film
from sdnlab.lab.flow.settings import FlowSettings
from sdnlab.lab.inputs.framing import rounded
from sdnlab.lab.inputs.models import MAX_DIMENSION, StoredModel
from sdnlab.lab.inputs.upload import READERS, DroppedFile, Upload, described, thinned
from sdnlab.training import Plan
from sdnlab.training.loop import fit
from sdnlab.training.process_group import ProcessGroup
from sdnlab.training.tasks.flow import FlowTask

_KEPT = 20_000  # points of a file
_STEPS, _POINTS = 250, 128  # of the run on a dropped table
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp")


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
    """Read a table with a column of times, whose value is then its `Snapshots`."""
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
    return DroppedFile(data, data.summary(), warnings)


@lru_cache(4)  # not `shared`, whose callers would all wait for it
def learn(file: DroppedFile, counts: bool) -> StoredModel:
    """Return a flow from a short run on a file's snapshots, with some of their rows to show."""
    task = Plan("flow", counts=counts, steps=_STEPS, points=_POINTS).make(file.value)
    assert isinstance(task, FlowTask)
    fit(task, ProcessGroup(CPU))
    return StoredModel(task.model, snapshots=task.individuals())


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


def learnt_csv(film: Film, index: int) -> bytes:
    """Return a learnt flow's frame in the units and columns of the data that it learnt from."""
    cloud = film.model.scaling.undo(film.clouds[index])
    return encode(cloud, ".csv", film.model.course.columns or None)
