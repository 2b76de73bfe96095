"""Individuals followed from frame to frame, and the steps that they can be trusted to have made."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.io.table import quote
from sdnlab.measure import Measure

MAX_FRAMES = 10_000_000


@dataclass(frozen=True, eq=False)
class Tracks:
    """A row for each sighting, ordered by individual and then by frame.

    A stretch is a run of rows with no gap and no jump. No step is taken between two stretches.
    """

    positions: NDArray
    frames: NDArray
    """Counted from 0."""
    individuals: NDArray
    """Places among the `names`."""
    names: Sequence[str]
    behind: NDArray
    """The steps since its stretch began."""
    start: float = 0.0
    dt: float = 1.0
    """With `start`, it turns a frame's count into the file's time or frame number."""
    jumps: int = 0
    columns: tuple[str, ...] = ()
    simulated: bool = False

    @classmethod
    def of(cls, times: NDArray, ids: NDArray, positions: NDArray, **about: object) -> Self:
        """From sightings in any order, all of them finite."""
        frames, start, dt = _on_a_clock(np.asarray(times, np.float64))
        names, individuals = np.unique(ids, return_inverse=True)
        order = np.lexsort([frames, individuals])
        frames, individuals = frames[order], individuals[order]
        positions = np.asarray(positions, np.float64)[order]
        same, apart = np.diff(individuals) == 0, np.diff(frames)
        if (twice := np.flatnonzero(same & (apart == 0))).size:
            name, time = names[individuals[twice[0]]], start + dt * frames[twice[0]]
            raise InputError(
                f"the id {quote(name)} appears twice in the frame at {time:g}: "
                "give one recording, and each branch of a track that splits its own id"
            )
        jumps = _jumps(np.diff(positions, axis=0), linked := same & (apart == 1))
        rows = np.arange(len(frames))
        behind = rows - np.maximum.accumulate(rows * np.r_[True, ~linked | jumps])
        found = positions, frames, individuals, [*map(str, names)], behind, start, dt
        return cls(*found, int(jumps.sum()), **about)  # type: ignore[arg-type]

    @property
    def dimension(self) -> int:
        return self.positions.shape[1]

    @cached_property
    def length(self) -> int:
        """In frames."""
        return int(self.frames.max(initial=-1)) + 1

    @cached_property
    def ahead(self) -> NDArray:
        """The steps until its stretch ends."""
        firsts = np.flatnonzero(self.behind == 0)
        sizes = np.diff(firsts, append=len(self.behind))
        return np.repeat(sizes, sizes) - 1 - self.behind

    @cached_property
    def pace(self) -> float:
        """The root mean square of a step."""
        steps = self.steps(np.flatnonzero(self.behind > 0))
        return float(np.sqrt(np.square(steps).sum() / max(1, len(steps))))

    @cached_property
    def _by_frame(self) -> tuple[NDArray, NDArray]:
        order = np.argsort(self.frames, kind="stable")
        return order, self.frames[order]

    def seen(self, frame: int) -> NDArray:
        """The rows of that frame."""
        order, frames = self._by_frame
        return order[slice(*np.searchsorted(frames, [frame, frame + 1]))]

    def moving(self, frame: int) -> NDArray:
        """Those of them that have a velocity."""
        rows = self.seen(frame)
        return rows[self.behind[rows] > 0]

    def steps(self, rows: NDArray, count: int = 1) -> NDArray:
        """`[n, count, d]`, the latest first. A short stretch repeats its earliest, or gives 0."""
        behind = self.behind[rows, None]
        ends = rows[:, None] - np.minimum(np.arange(count), (behind - 1).clip(0))
        return self.positions[ends] - self.positions[ends - (behind > 0)]

    def birds(self, frame: int) -> Measure:
        """Rows (p, v) of those that were seen in the frame before too."""
        if not 0 <= frame < self.length:
            raise InputError(f"the frames are counted from 0 to {self.length - 1}, not to {frame}")
        if not len(rows := self.moving(frame)):
            raise InputError(
                f"nobody has a velocity at {self.time(frame):g}: that takes the frame before it too"
            )
        return Measure(np.hstack([self.positions[rows], self.steps(rows)[:, 0] / self.dt]))

    def time(self, frame: int) -> float:
        return self.start + self.dt * frame

    def frame_at(self, time: float) -> int:
        if not -0.5 < (frame := (time - self.start) / self.dt) < self.length - 0.5:
            last = self.time(self.length - 1)
            raise InputError(
                f"the file's frames or times run from {self.start:g} to {last:g}, not to {time:g}"
            )
        return round(frame)

    def until(self, frame: int) -> Self:
        """As if the recording had stopped before that frame."""
        kept = self.frames < frame
        parts = ("positions", "frames", "individuals", "behind")
        return replace(self, **{name: getattr(self, name)[kept] for name in parts})

    def summary(self) -> str:
        kind = "simulated tracks" if self.simulated else "tracks"
        text = f"{len(self.names):,} {kind} over {self.length:,} frames in {self.dimension}-D"
        return text + f", cut at {self.jumps:,} jump{'s' * (self.jumps > 1)}" * bool(self.jumps)


def _on_a_clock(times: NDArray) -> tuple[NDArray, float, float]:
    """Each time's frame, the first time, and the time between frames, which may waver."""
    distinct, places = np.unique(times, return_inverse=True)
    if len(distinct) < 2:
        raise InputError(f"too few frames: tracks need at least 2, and there are {len(distinct)}")
    gaps = np.diff(distinct)
    least = np.quantile(gaps, 0.1, method="lower")
    ticks = np.round(gaps / np.median(gaps[(gaps >= least) & (gaps < 1.5 * least)]))
    if not ticks.all() or ticks.sum() > MAX_FRAMES:
        raise InputError(
            "the times are not those of evenly spaced frames: put all individuals on one clock"
        )
    dt = (distinct[-1] - distinct[0]) / ticks.sum()
    return (
        np.r_[0, ticks.cumsum()].astype(np.int64)[places],
        float(distinct[0]),
        float(f"{dt:.12g}"),
    )


def _jumps(steps: NDArray, linked: NDArray) -> NDArray:
    """The steps that are far longer than usual, and unlike those on either side."""
    both = linked[1:] & linked[:-1]
    if not both.any():
        return np.zeros_like(linked)
    lengths, changes = (np.linalg.norm(each, axis=1) for each in (steps, np.diff(steps, axis=0)))
    sudden = max(8 * np.quantile(changes[both], 0.9), 3 * np.quantile(lengths[linked], 0.9))
    changes = np.where(both, changes, np.inf)
    unlike = np.minimum(np.r_[np.inf, changes], np.r_[changes, np.inf]) > sudden
    return linked & unlike & (lengths > sudden) & (sudden > 0)
