"""Individuals followed from frame to frame, and the steps that they can be trusted to have made."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timezone
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking.clock import find_clock
from sdnlab.data.tracking.factors import Factor
from sdnlab.data.tracking.midnight import DAY
from sdnlab.data.tracking.projection import project
from sdnlab.data.tracking.rows import Rows
from sdnlab.data.tracking.steps import stretches
from sdnlab.data.tracking.times import instant, since_midnight
from sdnlab.data.tracking.units import TrackUnits, is_same_rate, length_ratio
from sdnlab.errors import InputError
from sdnlab.io.table import listing, quote
from sdnlab.measure import Measure

_RECENT = 30  # frames: enough to tell a jump from the usual steps


class Span(NamedTuple):
    """The place of one recording among the frames of the tracks."""

    name: str = ""
    first: int = 0
    start: float = 0.0
    """This is the file's time or frame number at the recording's first frame."""
    dt: float = 1.0
    """This is the length of its frames, in its file's times or frame numbers."""


class Header(NamedTuple):
    """The file's names for the columns whose values the tracks hold, and its form of times."""

    time: str = "time"
    id: str = "id"
    axes: tuple[str, ...] = ("x", "y", "z")
    counts_frames: bool = False
    """This is True if the file's times are frame numbers."""
    has_colons: bool = False
    of_day: bool = False
    zone: timezone | None = None


@dataclass(frozen=True, eq=False)
class Tracks:
    """Tracked positions, with a row for each sighting, ordered by individual and then by frame.

    A stretch is a run of rows with no gap and no jump. No step is taken between two stretches.
    Recordings follow one another in the count of frames, so a frame holds only one recording.
    """

    positions: NDArray
    frames: NDArray
    """This is each row's frame, counted from 0."""
    individuals: NDArray
    """This is each row's individual, as an index into `names`."""
    names: Sequence[str]
    """These are the individuals' ids. Two recordings may have the same id, for two individuals."""
    behind: NDArray
    """This is each row's number of steps since its stretch began."""
    recordings: tuple[Span, ...] = (Span(),)
    dt: float = 1.0
    """This is the length of a frame, in the first recording's times or frame numbers."""
    jumps: int = 0
    columns: tuple[str, ...] = ()
    simulated: bool = False
    units: TrackUnits = TrackUnits()  # noqa: RUF009 (a tuple)
    epoch: float | None = None
    """If the file has dates, times are the seconds since this many seconds after 1970."""
    header: Header = Header()  # noqa: RUF009 (a tuple)
    groups: Mapping[str, NDArray] = field(default_factory=dict)
    """These are each row's cells in the file's columns of groups and recordings, by column."""
    jitter: float = 0.0
    """This is the most by which a time in the file misses its frame's, as rounded ones do."""
    same_units: bool = False
    """This is True if the user vouches that what the file leaves unsaid is as a law learnt it."""

    @classmethod
    def of(
        cls, times: NDArray, ids: NDArray, positions: NDArray, counted: bool = False, **about: Any
    ) -> Self:
        """Make one recording of finite sightings in any order.

        `counted` times are frame numbers.
        """
        unknown, times = Factor.constant("", len(times)), np.asarray(times, np.float64)
        keys = unknown, Factor.of(ids), Factor.of(times)
        rows = Rows(*keys, np.array(positions, np.float64), np.arange(len(times)), unknown)
        return cls.of_rows(rows.in_order(), counted, **about)

    @classmethod
    def of_rows(cls, rows: Rows, counted: bool, **about: Any) -> Self:
        """Make one recording of rows that are in order."""
        frames, start, dt, jitter = find_clock(rows.time, rows.same, rows.positions, counted)
        kept = slice(None) if frames.min() >= 0 else frames >= 0
        frames, individuals, positions = frames[kept], rows.id.codes[kept], rows.positions[kept]
        twice = (individuals[1:] == individuals[:-1]) & (frames[1:] == frames[:-1])
        if twice.any():
            name, time = rows.id.levels[individuals[k := twice.argmax()]], start + dt * frames[k]
            raise InputError(
                f"the id {quote(name)} appears twice in the frame at {time:g}: "
                "give each individual its own id, and each recording its own folder"
            )
        behind, jumps = stretches(positions, frames, individuals)
        found = positions, frames, individuals.astype(np.intp), [*map(str, rows.id.levels)], behind
        about["groups"] = {name: cells.values(kept) for name, cells in rows.groups.items()}
        return cls(*found, (Span(start=start, dt=dt),), dt, jumps, jitter=jitter, **about)

    @classmethod
    def joined(cls, recordings: Mapping[str, Self]) -> Self:
        """Join single recordings in one unit of length, given by name, one after another."""
        first, parts = next(iter(recordings.values())), [*recordings.values()]
        _check_rates(recordings)
        firsts = [0, *accumulate(part.length for part in parts[:-1])]
        starts, dts = [part.time(0) for part in parts], [part.dt for part in parts]
        spans = tuple(map(Span, recordings, firsts, starts, dts))
        if len(parts) == 1:
            return replace(first, recordings=spans)
        counts = [0, *accumulate(len(part.names) for part in parts[:-1])]
        return replace(
            first,
            positions=np.concatenate([part.positions for part in parts]),
            frames=np.concatenate([p.frames + k for p, k in zip(parts, firsts, strict=True)]),
            individuals=np.concatenate(
                [p.individuals + k for p, k in zip(parts, counts, strict=True)]
            ),
            names=[name for part in parts for name in part.names],
            behind=np.concatenate([part.behind for part in parts]),
            recordings=spans,
            jumps=sum(part.jumps for part in parts),
            jitter=max(part.jitter for part in parts),
            groups={
                name: np.concatenate([part.groups[name] for part in parts])
                for name in first.groups
                if all(name in part.groups for part in parts)
            },
        )

    @property
    def dimension(self) -> int:
        return self.positions.shape[1]

    @cached_property
    def length(self) -> int:
        """This is the number of frames."""
        return int(self.frames.max(initial=-1)) + 1

    @cached_property
    def ahead(self) -> NDArray:
        """This is each row's number of steps until its stretch ends."""
        firsts = np.flatnonzero(self.behind == 0)
        sizes = np.diff(firsts, append=len(self.behind))
        return np.repeat(sizes, sizes) - 1 - self.behind

    @cached_property
    def pace(self) -> float:
        """This is the root mean square of a step's length."""
        steps = self.steps(np.flatnonzero(self.behind > 0))
        return float(np.sqrt(np.square(steps).sum() / max(1, len(steps))))

    @cached_property
    def _by_frame(self) -> tuple[NDArray, NDArray]:
        order = np.argsort(self.frames, kind="stable")
        return order, self.frames[order]

    def seen(self, frame: int) -> NDArray:
        """Return the indices of that frame's rows."""
        order, frames = self._by_frame
        return order[slice(*np.searchsorted(frames, [frame, frame + 1]))]

    def moving(self, frame: int) -> NDArray:
        """Return the indices of that frame's rows that have a velocity."""
        rows = self.seen(frame)
        return rows[self.behind[rows] > 0]

    def spread(self, rows: NDArray, pairs: int, most: int) -> NDArray:
        """Return up to `most` evenly spread frames of a mask's rows, with about that many pairs."""
        frames = np.unique(self.frames[rows])
        size = len(self.moving(frames[len(frames) // 2]))
        count = min(len(frames), most, max(3, pairs // size**2))
        return frames[np.linspace(0, len(frames) - 1, count).round().astype(int)]

    def alike(self, frames: NDArray, pairs: int) -> Iterator[NDArray]:
        """Yield those frames' moving rows, in batches `[B, n]` of up to about that many pairs."""
        by_size: dict[int, list[NDArray]] = {}
        for rows in map(self.moving, frames):
            by_size.setdefault(len(rows), []).append(rows)
        for n, groups in by_size.items():
            for first in range(0, len(groups), count := max(1, pairs // n**2)):
                yield np.stack(groups[first : first + count])

    def steps(self, rows: NDArray, count: int = 1) -> NDArray:
        """Return the last `count` steps that led to each row, `[n, count, d]`, the latest first.

        A short stretch repeats its earliest, or gives 0.
        """
        behind = self.behind[rows, None]
        ends = rows[:, None] - np.minimum(np.arange(count), (behind - 1).clip(0))
        return self.positions[ends] - self.positions[ends - (behind > 0)]

    def birds(self, frame: int) -> Measure:
        """Return rows (p, v) for the individuals of a frame who were seen in the one before too."""
        self._check_frame(frame)
        if not len(rows := self.moving(frame)):
            raise self._no_velocity(frame)
        dt = self.recordings[self.recording_of(frame)].dt
        return Measure(np.hstack([self.positions[rows], self.steps(rows)[:, 0] / dt]))

    def recent(self, frame: int, count: int = _RECENT) -> Self:
        """Return what was known at that frame: the last `count` of its recording, counted from 0.

        Jumps are judged afresh, since the judgement of the whole tracks has seen the future.
        """
        self._check_frame(frame)
        span, (order, frames) = self.recordings[self.recording_of(frame)], self._by_frame
        first = max(span.first, frame + 1 - count)
        own = self.only(np.sort(order[slice(*np.searchsorted(frames, [first, frame + 1]))]))
        behind, jumps = stretches(own.positions, own.frames, own.individuals)
        if not behind[own.frames == frame].any():
            raise self._no_velocity(frame)
        span = span._replace(first=0, start=self.time(first))
        own = replace(own, frames=own.frames - first, behind=behind, jumps=jumps)
        return replace(own, recordings=(span,), dt=span.dt)

    def _check_frame(self, frame: int) -> None:
        if not 0 <= frame < self.length:
            raise InputError(f"the frames are counted from 0 to {self.length - 1}, not to {frame}")

    def _no_velocity(self, frame: int) -> InputError:
        return InputError(
            f"nobody has a velocity at {self.written(self.time(frame))}: "
            "that takes the frame before it too"
        )

    @cached_property
    def bounds(self) -> NDArray:
        """These are the first frame of each recording, and then the `length`."""
        return np.array([*(span.first for span in self.recordings), self.length])

    def recording_of(self, frames: int | NDArray) -> NDArray:
        """Return the index among the `recordings` of each of these frames."""
        return np.searchsorted(self.bounds[1:-1], frames, side="right")

    def recording(self, name: str) -> Self:
        """Return that recording alone, with its frames counted from 0."""
        if name not in (names := [span.name for span in self.recordings]):
            known = f"only {listing(names)}" if len(names) > 1 else "since they are all one"
            raise InputError(f"the tracks have no recording {quote(name)}, {known}")
        if len(names) == 1:
            return self
        span = self.recordings[place := names.index(name)]
        own = self.only(self.recording_of(self.frames) == place)
        present, individuals = np.unique(own.individuals, return_inverse=True)
        cuts = (np.diff(individuals) == 0) & (np.diff(own.frames) == 1) & (own.behind[1:] == 0)
        return replace(
            own,
            frames=own.frames - span.first,
            individuals=individuals,
            names=[self.names[k] for k in present],
            recordings=(span._replace(first=0),),
            dt=span.dt,
            jumps=int(cuts.sum()),
        )

    def digests(self) -> list[str]:
        """Return a hash of each recording's steps from frame to frame, which no unit changes."""
        places = self.recording_of(self.frames)
        signs = np.diff(self.positions, axis=0, prepend=0) > 0
        return [
            hashlib.sha256(signs[(places == k) & (self.behind > 0)]).hexdigest()[:16]
            for k in range(len(self.recordings))
        ]

    def time(self, frame: int) -> float:
        """Return the file's time or frame number at that frame."""
        span = self.recordings[self.recording_of(frame)]
        return span.start + span.dt * (frame - span.first)

    def written(self, time: float) -> str:
        """Return a time as the file would write it: as a date, a time of day or a number."""
        if self.epoch is not None:
            moment = datetime.fromtimestamp(round(self.epoch + time, 3), self.header.zone or UTC)
            moment = moment.replace(tzinfo=self.header.zone)
            is_whole = self.dt >= 1 and not moment.microsecond
            return moment.isoformat(timespec="seconds" if is_whole else "milliseconds")
        digits = -math.floor(math.log10(self.dt))
        if not self.header.has_colons:
            return f"{round(time, digits + 9):.14g}"
        digits = max(3, digits + 1)
        time = round(time, digits) % (DAY if self.header.of_day else math.inf)
        minutes, seconds = divmod(time, 60)
        text = f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:0{digits + 3}.{digits}f}"
        return text.removesuffix(".000") if self.dt >= 1 else text

    def frame_at(self, time: float | str) -> int:
        """Return the last frame that is no later than a number, a time of day or an ISO 8601 time.

        Where the file's times are rounded or uneven, the time may be early by as little.
        """
        starts, dts = np.array([(span.start, span.dt) for span in self.recordings]).T
        first, last = starts.min(), max(map(self.time, self.bounds[1:] - 1))
        slack = min(2 * self.jitter, dts.min() / 2) + 1e-4 * dts.min()
        counts = (self._as_number(time, first - slack, last) + slack - starts) / dts
        places = np.flatnonzero((counts >= 0) & (counts < np.diff(self.bounds)))
        if len(places) == 1:
            return int(self.bounds[places[0]] + counts[places[0]])
        if len(places):
            names = listing([self.recordings[place].name for place in places])
            raise InputError(f"the recordings {names} all reach {time}: choose one with --take")
        raise InputError(
            f"the file's frames or times run from {self.written(first)} to {self.written(last)}, "
            f"not to {time}"
        )

    def _as_number(self, time: float | str, first: float, last: float) -> float:
        """Return the time as `self.time` counts. A time of day is the one from first to last."""
        with suppress(ValueError):
            return float(time)
        zone, clock = self.header.zone, since_midnight(str(time))
        if self.epoch is not None:
            if clock is None:
                return instant(str(time), zone) - self.epoch
            clock -= self.epoch + (zone or UTC).utcoffset(None).total_seconds()
        elif clock is None or not self.header.has_colons:
            like = f"like {self.written(last)}" if self.header.has_colons else "numbers"
            raise InputError(f"the file's times are {like}, not {quote(time)}")
        elif not self.header.of_day:
            return clock
        if (number := first + (clock - first) % DAY) + DAY <= last:
            cure = "the date too" if self.epoch is not None else "the seconds since its first 00:00"
            raise InputError(f"the file passes {time} on several days: give {cure}")
        return number

    def only(self, rows: NDArray) -> Self:
        """Return the tracks of the rows that a mask keeps.

        It may end a stretch early, but must not start one late.
        """
        parts = ("positions", "frames", "individuals", "behind")
        groups = {name: cells[rows] for name, cells in self.groups.items()}
        return replace(self, groups=groups, **{name: getattr(self, name)[rows] for name in parts})

    def until(self, frame: int) -> Self:
        """Return the tracks as if they had stopped before that frame."""
        begun = self.recordings[: self.recording_of(frame - 1) + 1]
        return replace(self.only(self.frames < frame), recordings=begun)

    def converted(self, units: TrackUnits) -> Self:
        """Return the tracks in that unit of length and on that map, as far as both are known."""
        ratio, shift = length_ratio(self.units.length, units.length) or 1, np.zeros(self.dimension)
        if ratio != 1:
            own = self.units._replace(length=units.length)
            return replace(self, positions=self.positions * ratio, units=own)
        if not units.centre or self.units.centre in (None, units.centre):
            return self
        shift[:2] = project(np.array([self.units.centre]), units.centre)[0]
        own = self.units._replace(centre=units.centre)
        return replace(self, positions=self.positions + shift, units=own)

    def summary(self) -> str:
        kind = (
            "simulated tracks" if self.simulated else "tracks" if len(self.names) > 1 else "track"
        )
        text = f"{len(self.names):,} {kind} over {self.length:,} frames in {self.dimension}-D"
        if len(self.recordings) > 1:
            text += f", from {len(self.recordings):,} recordings"
        if self.epoch is not None:
            text += f", {self.dt:g} s apart"
        if self.units.length:
            text += f", in {self.units.length}"
        if self.jumps:
            text += f", cut at {self.jumps:,} {'jumps' if self.jumps > 1 else 'jump'}"
        return text


def _check_rates(recordings: Mapping[str, Tracks]) -> None:
    """Refuse unlike frame rates: by their seconds where both state them, and else by their dt."""
    first = next(iter(recordings))
    timed = next((name for name, part in recordings.items() if part.units.interval), first)
    for name, part in recordings.items():
        for model in dict.fromkeys([first, timed]):
            other, own, unit = recordings[model].units.interval, part.units.interval, " s"
            if not (own and other):
                other, own, unit = recordings[model].dt, part.dt, ""
            if not is_same_rate(own, other):
                raise InputError(
                    f"frames are {other:.4g}{unit} apart in {quote(model)} and {own:.4g}{unit} in "
                    f"{quote(name)}: give recordings that have one frame rate"
                )
