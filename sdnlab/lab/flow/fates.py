"""The questions that a visitor asks of a learnt flow: a cell's futures, and a group's ancestors."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sdnlab.lab.components.layers import Arrows, Layer, Lines, Points, Trails, handles
from sdnlab.lab.components.style import RAMP
from sdnlab.lab.concurrency.cache import shared
from sdnlab.lab.flow import scenes
from sdnlab.lab.flow.learnt import Film
from sdnlab.lab.flow.settings import FlowSettings
from sdnlab.lab.inputs import strokes
from sdnlab.measure import Measure
from sdnlab.models.futures import DRAWS, descendants, futures, nearest

_CHANCE = "neutral", "green"
_FANNED = 40  # futures that are drawn
_COLOURED = 6  # earlier snapshots, at most
_DRAWS, _WORK = 40, 4000  # futures of each coloured cell, and their steps in all snapshots
_SAVED = 100_000  # futures of all the cells in a CSV


class Fan(NamedTuple):
    """The futures of one cell."""

    paths: Tensor
    """These are some of them, `[futures, times, 2]`."""
    chance: float | None
    """This is the share of its descendants that join the circled group, if there is one."""


class Ancestry(NamedTuple):
    """Some snapshots' chances of joining a group of the last."""

    chances: dict[int, Tensor]
    seen: float
    """This is the group's share of the last snapshot."""
    reached: float
    """This is its share of the first snapshot's descendants."""


def tapped(film: Film, frame: int, place: NDArray, grip: float) -> dict[str, int]:
    """Return the settings for the cell at a place: a moving one, or else one of a snapshot."""
    for now, points in (frame, film.frames[frame].left), (-1, film.snapshots[:-1].numpy()):
        gaps = np.linalg.norm(points.reshape(-1, 2) - place, axis=1)
        if gaps.min() < grip and now < len(film.frames) - 1:
            return {"cell": int(gaps.argmin()), "frame": now}
    return {"cell": -1, "frame": -1}


def loop(group: str) -> NDArray:
    """Return the closed path around a group, on the stage."""
    path = np.concatenate(strokes.decode(group)) * scenes.UNIT
    return np.vstack([path, path[:1]])


def members(film: Film, group: str) -> Tensor | None:
    """Return which cells of the last snapshot are circled, or None if none is or all are."""
    if not group:
        return None
    offsets = (loop(group) @ [1, 1j])[:, None] - film.snapshots[-1].numpy() @ [1, 1j]
    turns = np.angle(offsets[1:] * offsets[:-1].conj()).sum(0)  # 2π times the winding number
    inside = torch.from_numpy(np.abs(turns) > np.pi)
    return inside if inside.any() and not inside.all() else None


@torch.no_grad()
def fan(state: FlowSettings, film: Film) -> Fan | None:
    """Return the futures of the tapped cell, if there is one."""
    model, count = film.model, film.snapshots.shape[1]
    snapshot, row = divmod(state.cell, count)
    if not 0 <= snapshot < len(film.snapshots) - 1:
        return None
    if state.frame < 0:
        time, cloud = model.course.times[snapshot], Measure(model.examples[snapshot])
    else:
        time, cloud = film.frames[state.frame].time, film.clouds[state.frame]
    grid = model.course.grid(model.course.times[-1] - time, time)
    ((paths, grown),) = futures(
        model, cloud.points[[row]], cloud, grid, DRAWS, state.seed, whole=True
    )
    chance = None
    if (inside := members(film, state.group)) is not None:
        chance = grown[0].softmax(0)[inside[nearest(paths[-1, 0], model.examples[-1])]].sum().item()
    return Fan(paths[:, 0, :_FANNED].transpose(0, 1) @ film.axes, chance)


@shared(8)
@torch.no_grad()
def ancestry(film: Film, group: str, seed: int) -> Ancestry | None:
    """Return the earlier cells' chances to join the circled group, if there is one."""
    if (inside := members(film, group)) is None:
        return None
    model, times, last = film.model, film.model.course.times, film.model.examples[-1]
    chosen = np.unique(np.linspace(0, len(times) - 2, _COLOURED).round().astype(int)).tolist()
    grids = [model.course.grid(times[-1] - times[k], times[k]) for k in chosen]
    draws, fates = min(max(_WORK // sum(map(len, grids)), 8), _DRAWS), [last[inside], last[~inside]]
    found = {
        k: descendants(model, Measure(model.examples[k]), fates, grid, draws, seed)
        for k, grid in zip(chosen, grids, strict=True)
    }
    chances = {k: each.shares[:, 0] for k, each in found.items()} | {len(times) - 1: inside.float()}
    reached = found[0].grown.softmax(0) @ chances[0]
    return Ancestry(chances, inside.float().mean().item(), reached.item())


@torch.no_grad()
def chances(film: Film, cells: Measure, group: str, seed: int) -> Tensor | None:
    """Return the chances of the first snapshot's scaled cells to join the circled group, if any."""
    if (inside := members(film, group)) is None:
        return None
    course, last = film.model.course, film.model.examples[-1]
    grid, fates = course.grid(course.times[-1] - course.times[0]), [last[inside], last[~inside]]
    draws = min(max(_SAVED // cells.size, 8), DRAWS)
    return descendants(film.model, cells, fates, grid, draws, seed).shares[:, 0]


def layers(
    film: Film, state: FlowSettings, fan: Fan | None, ancestry: Ancestry | None
) -> list[Layer]:
    """Return the snapshots, coloured by their times or their chances, and the flow over them."""
    made: list[Layer] = [*film.contours] if state.contours else []
    if ancestry:
        made += [
            Points(film.snapshots[k], _CHANCE, shades=shades, alpha=0.35)
            for k, shades in ancestry.chances.items()
        ]
    else:
        shades = np.linspace(0, 2, len(film.snapshots))
        made += [
            Points(points, RAMP, shades=np.full(len(points), shade), alpha=0.42)
            for shade, points in zip(shades, film.snapshots, strict=True)
        ]
    made += [Lines([loop(state.group)], "green")] if state.group else []
    made += [Arrows(film.probes, "left_field", alpha=0.6)] if state.field else []
    made += [Trails("left", "text")] if state.trails else []
    moving = partial(Points, "left", weights="sizes", unit_weight=1)
    if ancestry:
        made.append(moving(_CHANCE, shades=ancestry.chances[0], edge="muted", edge_width=0.5))
    else:
        made.append(moving(("neutral", "text"), shades="vigour", size=0.75, alpha=0.8))
    if fan:
        made += [Lines(fan.paths, "accent", width=1, alpha=0.5), Points(fan.paths[:, -1], pixels=3)]
        made.append(handles(fan.paths[:1, 0], "accent"))
    return made
