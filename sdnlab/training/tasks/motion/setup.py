"""A law of motion before it trains: its recipe, and the scales that it takes from its tracks."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.tracks import Tracks
from sdnlab.dynamics import order
from sdnlab.errors import InputError
from sdnlab.io.table import quote
from sdnlab.models.laws import Sizes, nearness
from sdnlab.models.motion import LearntMotion, Recording
from sdnlab.training.privacy import blurred, rounded_up
from sdnlab.training.task import Schedule

_UNLIKE_UNIT, _UNLIKE_RATE = 4, 8  # factors between two recordings that are refused
_WALL_BLUR = 0.003  # of the group's width, so that no corner of the walls is a sighting


@dataclass(frozen=True)
class MotionRecipe:
    schedule: Schedule
    widths: tuple[int, ...] = (16, 16)
    batch: int = 3
    """The number of frames from which a step rolls out."""
    horizon: int = 8
    walls: bool = False
    parsimony: float = 0.05
    """The share by which a term of the usual acceleration's size must lower the error."""


def check_one_arena(tracks: Tracks) -> None:
    """Refuse arenas that lie side by side, since one set of walls cannot stand round them."""
    places = tracks.recording_of(tracks.frames)
    groups = [tracks.positions[places == place] for place in np.unique(places)]
    if (np.max([p.min(0) for p in groups], 0) > np.min([p.max(0) for p in groups], 0)).any():
        raise InputError(
            "--walls takes one arena, and some of the recordings do not overlap: "
            "measure each from its arena's centre, or train without --walls"
        )


def check_one_scale(tracks: Tracks) -> None:
    """Refuse recordings whose steps betray unlike units or frame rates, unless both are stated.

    Another unit changes the steps and the spacing alike. Another frame rate changes only the steps,
    as a livelier group does, so that takes a larger factor.
    """
    if tracks.units.length and tracks.units.interval:
        return
    scales = {}
    for span in tracks.recordings:
        own = tracks.recording(span.name)
        if own.pace > 0:
            birds = map(own.birds, own.spread(own.behind > 0, 1 << 20, 20))
            gaps = [order(each)["spacing"] for each in birds if each.size > 1]
            scales[span.name] = np.array([own.pace, np.median(gaps or np.nan)])
    for (name, scale), (other, its) in permutations(scales.items(), 2):
        pace, spacing = scale / its.clip(1e-300)
        if pace > _UNLIKE_RATE or (min(spacing, pace) > _UNLIKE_UNIT and not tracks.units.length):
            raise InputError(
                f"steps are {pace:.3g} times as long in {quote(name)} as in {quote(other)}, so "
                "they seem to be in other units or at another frame rate: convert one, or state "
                "the units in both headers, as in x (cm) and time (s)"
            )


def constant_velocity_error(tracks: Tracks, usable: NDArray, horizon: int) -> float:
    """Return the mean squared error of constant velocity, summed along a rollout."""
    rows = np.flatnonzero(usable)
    here, step = tracks.positions[rows], tracks.steps(rows)[:, 0]
    misses = (tracks.positions[rows + k] - here - k * step for k in range(1, horizon + 1))
    error = sum(float(np.square(miss).sum(1).mean()) for miss in misses)
    if not error > 1e-12 * np.square(step).sum(1).mean():
        raise InputError("nobody ever changes velocity, so there is no law to learn")
    return error


def new_model(tracks: Tracks, usable: NDArray, recipe: MotionRecipe, local: bool) -> LearntMotion:
    """Return an untrained model, on the scale of these tracks."""
    distances, nearest, differences, crowds = [], [], [], []
    rng = np.random.default_rng(0)
    for frame in rng.choice(tracks.frames[usable], 200 if local else 30):
        rows = rng.permutation(tracks.moving(frame))
        p, v = (torch.from_numpy(x) for x in (tracks.positions[rows], tracks.steps(rows)[:, 0]))
        r = torch.cdist(p[: 30 if local else 200], p, compute_mode="donot_use_mm_for_euclid_dist")
        distances.append(r[r > 0])
        crowds.append(r)
        nearest.append(r.where(r > 0, torch.inf).amin(1))
        differences.append(2 * v.var(0, correction=0).sum())
    if not len(apart := torch.cat(distances)):
        raise InputError("no two individuals are seen together, so none interact")
    gaps, horizon = torch.cat(nearest), recipe.horizon
    spacing = gaps[gaps.isfinite()].median().item()
    speeds = np.linalg.norm(tracks.steps(np.flatnonzero(usable))[:, 0], axis=1) / spacing
    falls = sum((k * (k + 1) / 2) ** 2 for k in range(1, horizon + 1))
    acceleration = (constant_velocity_error(tracks, usable, horizon) / falls) ** 0.5 / spacing
    # A local law's attention includes oneself, and is shared out group by group.
    crowding = np.mean(
        [nearness(r / spacing).mean().item() for r in (crowds if local else [apart])]
    )
    sizes = Sizes(
        max(float(np.sqrt(np.mean(speeds**2))), acceleration),
        max(float(speeds.max()), acceleration),
        max(torch.stack(differences).mean().sqrt().item() / spacing, acceleration),
        acceleration,
        apart.max().item() / spacing,
        float(crowding),
    )
    origin = tracks.positions.mean(0)
    # Only walls need to know where on Earth the animals were.
    units = tracks.units if recipe.walls else tracks.units._replace(centre=None)
    about = spacing, tracks.dt, horizon, tracks.simulated, units
    recording = Recording(tuple(origin.tolist()), *about)
    model = LearntMotion(recording, without_extremes(sizes), recipe.widths, recipe.walls, local)
    for walls in model.walls.values():
        places = blurred((tracks.positions - origin) / spacing, _WALL_BLUR * sizes.farthest)
        walls.enclose(torch.from_numpy(places))  # type: ignore[operator]
        if local:
            walls.open_unvisited(*map(torch.from_numpy, (places, tracks.individuals)))  # type: ignore[operator]
    return model


def without_extremes(sizes: Sizes) -> Sizes:
    """Return the sizes with those that single sightings set rounded up."""
    return sizes._replace(fastest=rounded_up(sizes.fastest), farthest=rounded_up(sizes.farthest))
