"""Tracks as a film: as they were recorded, or moved by a law with the real ones as ghosts."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from sdnlab.data.builtin import school
from sdnlab.data.tracking.units import length_ratio
from sdnlab.data.tracks import Tracks
from sdnlab.dynamics import order
from sdnlab.errors import InputError
from sdnlab.lab.components.player import Frame
from sdnlab.lab.components.readings import figure
from sdnlab.lab.concurrency.cache import CacheKey
from sdnlab.lab.flock import newcomers
from sdnlab.lab.flock.settings import STEERING, FlockSettings
from sdnlab.lab.inputs import models
from sdnlab.lab.inputs.tracks import MAX_GROUP
from sdnlab.measure import Measure
from sdnlab.models import LearntMotion

_BATCH_FRAMES, _BATCH_PAIRS = 20, 300_000  # a batch ends at either


class TracksFrame(Frame):
    moving_fields = ("birds",)

    step: int
    """The recording's frame."""
    birds: NDArray
    """Rows (p, v): about the middle of the arena, and with velocities per frame."""
    birds_ids: NDArray
    groups: NDArray
    """1 for each that is real, and 0 for each that a law moves."""
    ghosts: NDArray
    ghosts_ids: NDArray
    newcomer: NDArray
    """No row, or that of the one whom the visitor put in the way."""
    centre: NDArray
    view: NDArray
    dynamics: list
    real: dict[str, float]
    simulated: dict[str, float]


@dataclass(frozen=True, eq=False)
class Replay:
    key: tuple
    tracks: Tracks | None
    """The one recording that is played, in the law's units."""
    given: Tracks | None
    """The same in the file's units."""
    law: LearntMotion | None
    """None if there is none for these tracks."""
    doubt: str
    can_vouch: bool
    """True if there is a doubt that the visitor's word settles, or has settled."""
    since: int
    widenings: dict[int, list[float]] = field(default_factory=dict)
    """The factor of the fans, for each frame that has shown them."""

    @cached_property
    def box(self) -> tuple[NDArray, NDArray]:
        """The arena's middle, and half its sides."""
        assert self.tracks
        low, high = np.quantile(self.tracks.positions, [0.0005, 0.9995], axis=0)
        return (low + high) / 2, (high - low) / 2 + 0.07 * ((high - low).max() or 1)

    @property
    def ratio(self) -> float:
        """The file's lengths in one of the law's."""
        assert self.tracks and self.given
        return length_ratio(self.tracks.units.length, self.given.units.length) or 1

    def length(self, value: float) -> str:
        """Return one of the law's lengths in the file's unit, which it names if the file does."""
        assert self.given
        return f"{figure(value * self.ratio)} {self.given.units.length}".strip()

    @cached_property
    def origin(self) -> str:
        assert self.tracks
        return CacheKey(None, self.tracks.positions).digest

    @cached_property
    def first(self) -> TracksFrame | None:
        return _frame(self, self.since, []) if self.tracks else None


def replay(state: FlockSettings) -> Replay:
    own, doubt, can_vouch = models.own(state), "", False
    law = own.model if own and isinstance(own.model, LearntMotion) else None
    tracks = state.file_tracks or (own and own.tracks) or None
    if tracks is None and (law is None or law.recording.simulated):
        tracks = school.simulated()
    if law is None and tracks and tracks.simulated:
        law = models.shipped("motion")
    if law and tracks and (doubt := law.doubt(tracks) or ""):
        can_vouch = not law.doubt(replace(tracks, same_units=True))
        law, doubt = (law, "") if can_vouch and state.same_units else (None, doubt)
    since = 0
    if tracks:
        moving = tracks.frames[tracks.behind > 0]
        later = moving[moving >= round(state.since * tracks.length)]
        since = int(later.min() if len(later) else moving.max(initial=0))
    key = tracks, law, since
    if tracks:  # a law that ran on into the next recording would mix the two
        span = tracks.recordings[tracks.recording_of(since)]
        tracks, since = tracks.recording(span.name), since - span.first
    matched = law.matched(replace(tracks, same_units=True)) if law and tracks else tracks
    found = Replay(key, matched, tracks, law, doubt, can_vouch, since)
    found.first  # noqa: B018 (it is made in this thread)
    return found


@torch.no_grad()
def frames_after(found: Replay, state: FlockSettings, last: TracksFrame) -> list[TracksFrame]:
    """Return the next batch, with the law and its sliders as they are now."""
    tracks, law, frames = found.tracks, found.law, [last]
    if tracks is None or len(last.birds) > MAX_GROUP:
        raise InputError("The page sent a frame of the wrong size.")
    dynamics = steering(found, state)
    count = np.clip(_BATCH_PAIRS // (len(last.birds) ** 2 + 1), 1, _BATCH_FRAMES)
    for step in range(last.step + 1, last.step + 1 + (count if dynamics else _BATCH_FRAMES)):
        if law and dynamics and (start := _start(found, law, frames[-1], state.law)):
            frames.append(_moved(found, law, state, frames[-1], *start))
            continue
        is_over = step >= tracks.length  # those that a law moved wait for it to go on
        frames.append(frames[-1].replace() if is_over else _frame(found, step, dynamics))
        if step >= tracks.length - 1:
            frames[-1].end = "The recording has ended."
            break
    return frames[1:]


def steering(found: Replay, state: FlockSettings) -> list:
    """Return the law and its settings, or nothing for the recording itself."""
    has_law = found.law and state.law != "recorded"
    return [*state.values(STEERING).values()] if has_law else []


def has_entered(frame: TracksFrame, state: FlockSettings) -> bool:
    """Tell whether the law already moves the newcomer of these settings in that frame."""
    return frame.dynamics[-1:] == [state.newcomer]


def _moved(
    found: Replay,
    law: LearntMotion,
    state: FlockSettings,
    last: TracksFrame,
    birds: Measure,
    ids: NDArray,
) -> TracksFrame:
    """Return the frame after the last, in which the law has moved these birds and any newcomer."""
    (middle, half), dt = found.box, law.recording.dt
    placed = newcomers.rows(state.newcomer, half, law)
    p, v = np.hsplit(last.newcomer[:1] if has_entered(last, state) else placed, 2)
    everyone = Measure(np.vstack([birds.points, np.hstack([p + middle, v / dt])]))
    seeded = torch.Generator().manual_seed(state.seed * 1_000_003 + last.step)
    gains = {"attraction": state.attraction, "alignment": state.alignment}
    after = law(everyone, state.law, **gains, noise=seeded if state.noise and law.noise else None)
    p, v = np.hsplit(after.points.numpy(), 2)
    own, newcomer = np.split(np.hstack([p - middle, v * dt]), [len(ids)])
    newcomer = placed if newcomers.stands(placed) else newcomer
    frame = _frame(found, last.step + 1, steering(found, state), (own, ids))
    return frame.replace(newcomer=newcomer.astype(np.float32))


def _clock(tracks: Tracks, step: int) -> str:
    """Return the file's number of that frame, or its time with the digits that tell it apart."""
    time, decimals = tracks.time(step), max(0, 1 - math.floor(math.log10(tracks.dt)))
    if tracks.header.counts_frames:
        return f"frame {time:.0f}"
    if tracks.epoch is not None or tracks.header.has_colons:
        is_coarse = tracks.epoch is not None and tracks.dt >= 1
        time -= (time + (tracks.epoch or 0)) % 1 if is_coarse else 0
        return tracks.written(time).replace("T", " ")
    return f"t = {round(time, decimals):.14g}"


def _start(
    found: Replay, law: LearntMotion, last: TracksFrame, name: str
) -> tuple[Measure, NDArray] | None:
    """Return those that the law moves, in its units, and their ids. None if nobody moves yet."""
    tracks = found.tracks
    assert tracks
    if last.simulated:
        p, v = np.hsplit(last.birds.astype(float), 2)
        return Measure(np.hstack([p + found.box[0], v / law.recording.dt])), last.birds_ids
    if not len(rows := tracks.moving(last.step)):
        return None
    return law.start(tracks, last.step, name), tracks.individuals[rows]  # type: ignore[arg-type]


def _framed(places: NDArray, arena: NDArray, with_arena: bool) -> tuple[NDArray, NDArray]:
    """Return the centre and half sides of a view of these places, and of the arena near them."""
    low, high = places.min(0) - 0.06 * arena, places.max(0) + 0.06 * arena
    both = (np.maximum(high, arena) - np.minimum(low, -arena)) / 2
    half = np.maximum(both.clip(max=arena * (4 if with_arena else 1)), (high - low) / 2)
    return np.zeros(len(half)).clip(high - half, low + half), half


def _order(found: Replay, birds: NDArray) -> dict[str, float]:
    """Return the readings in the file's units, without those that one alone does not have."""
    readings = order(Measure(birds * found.ratio))
    return {name: value for name, value in readings.items() if not math.isnan(value)}


def _frame(
    found: Replay, step: int, dynamics: list, moved: tuple[NDArray, NDArray] | None = None
) -> TracksFrame:
    tracks = found.tracks
    assert tracks
    (middle, half), rows, d = found.box, tracks.seen(step), tracks.dimension
    real = np.hstack([tracks.positions[rows] - middle, tracks.steps(rows)[:, 0]])
    ids, moving = tracks.individuals[rows], real[tracks.behind[rows] > 0]
    (birds, birds_ids), ghostly = moved or (real, ids), len(rows) if moved else 0

    centre, half = _framed(birds[:, :d], half, bool(ghostly)) if moved else (np.zeros(d), half)
    view = [*centre, *half] if d == 2 else [0, 0, *[np.linalg.norm(half)] * 2]
    return TracksFrame(
        tracks.time(step),
        step=step,
        clock=_clock(tracks, step),
        origin=found.origin,
        birds=birds.astype(np.float32),
        birds_ids=birds_ids,
        groups=np.full(len(birds), int(not moved)),
        ghosts=real[:ghostly].astype(np.float32),
        ghosts_ids=ids[:ghostly],
        newcomer=np.zeros((0, 2 * d), np.float32),
        centre=centre.astype(np.float32),
        view=np.array(view, np.float32),
        dynamics=dynamics,
        real=_order(found, moving) if len(moving) else {},
        simulated=_order(found, birds) if moved else {},
    )
