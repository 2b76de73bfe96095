"""Sightings from any number of tables, as tracks in one unit and with one length of frame."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sdnlab.data.tracking.factors import Factor
from sdnlab.data.tracking.labels import DEGREES
from sdnlab.data.tracking.midnight import DAY, past_midnight
from sdnlab.data.tracking.projection import middle, project
from sdnlab.data.tracking.recordings import TOGETHER
from sdnlab.data.tracking.rows import Rows
from sdnlab.data.tracking.sightings import MOST_REPEATS, Sightings
from sdnlab.data.tracking.units import TrackUnits, length_ratio
from sdnlab.data.tracks import Tracks
from sdnlab.errors import Advice, InputError
from sdnlab.io.table import XYZ, listing, quote

_ONE_SITE = 1.0  # degrees of latitude: recordings that are this close share a map


def join(parts: Sequence[Sightings], recording: str | None, warn: Callable[[str], None]) -> Tracks:
    """Join tables of sightings into tracks.

    `recording` is the user's choice of that column, if she made one.
    """
    if not (parts := [part for part in parts if len(part.rows)]):
        raise InputError("no row has a whole position: a column of it may be empty")
    rows, unit = _in_one_unit(parts)
    timing = parts[0].timing
    if len({(part.timing.counts_frames, part.timing.dated) for part in parts}) > 1:
        names = listing(sorted({part.timing.column for part in parts}))
        raise InputError(Advice(f"the files keep time in unlike ways, in {names}", "time"))
    if recording == TOGETHER:
        rows = _together(rows)
    elif not recording and not any(part.is_one_video for part in parts):
        _refuse_lone_individuals(rows)
    if not timing.dated and all(p.timing.of_day and len(p.rows.id.levels) == 1 for p in parts):
        # An individual's own file does not say whether it starts before midnight or after.
        keys = rows.time.values() % DAY, rows.recording.codes, rows.id.codes
        rows = replace(rows, time=Factor.of(past_midnight(*keys, timing.column)))
    epoch = centre = None
    if timing.dated:
        epoch = float(rows.time.levels[0])
        since = Factor.from_codes(rows.time.codes, (rows.time.levels - epoch).round(6))
        rows = replace(rows, time=since)
    rows = rows.in_order()
    if rows.positions.shape[1] == 3 and not np.diff(rows.positions[:, 2])[rows.same].any():
        # It is a height, or the plane of an image.
        rows = replace(rows, positions=np.ascontiguousarray(rows.positions[:, :2]))
    if timing.dated and (repeats := rows.repeats()).any():
        if repeats.mean() > MOST_REPEATS:
            raise InputError("individuals appear twice at one time: give each fix only once")
        warn(f"left out {repeats.sum():,} of the rows, which repeat an individual's time")
        rows = rows.only(~repeats)
    recordings, axes = rows.by_recording(), XYZ[: rows.positions.shape[1]]
    if unit == DEGREES:
        centre = _shared_centre([own.positions for own in recordings.values()])
    found = {}
    for name, own in recordings.items():
        if len(recordings) > 1 and len(own.time.levels) == 1:
            warn(f"left out the recording {quote(name)}, which has only one frame")
            continue
        try:
            if unit == DEGREES:
                metres = project(own.positions, centre or middle(own.positions))
                own = replace(own, positions=metres)
            about = {"header": parts[0].header, "columns": axes, "epoch": epoch}
            tracks = Tracks.of_rows(own, timing.counts_frames, **about)
        except InputError as error:
            raise (
                error.within(f"recording {quote(name)}") if len(recordings) > 1 else error
            ) from None
        if strays := len(own) - len(tracks.frames):
            warn(f"left out {strays:,} of the rows, which fall between the frames")
        interval = float(own.seconds.levels[-1]) * tracks.dt or None
        units = TrackUnits("m" if unit == DEGREES else unit, interval, centre)
        found[str(name)] = replace(tracks, units=units)
    if not found:
        raise InputError("too few frames: tracks need at least 2, and each recording has 1")
    return Tracks.joined(found)


def combined(files: Mapping[str, Tracks]) -> Tracks:
    """Join the tracks of several files, given by name, in the first unit that one states."""
    first = next(iter(files.values()))
    units = next((own.units for own in files.values() if own.units.length), first.units)
    centres = [own.units.centre for own in files.values()]
    if None in centres or _shared_centre([np.array([centre]) for centre in centres]) is None:
        units = units._replace(centre=None)
    found: dict[str, Tracks] = {}
    for name, own in files.items():
        if own.dimension != first.dimension:
            raise InputError("some tracks are in 2-D and some in 3-D")
        if length_ratio(own.units.length, units.length) is None:
            raise InputError(f"some tracks are in {units.length} and some in {own.units.length}")
        if (own.epoch is None) != (first.epoch is None):
            raise InputError("the files keep time in unlike ways: only some have dates")
        own, later = own.converted(units), (own.epoch or 0) - (first.epoch or 0)
        for span in own.recordings:
            part = own.recording(span.name)
            span = span._replace(first=0, start=span.start + later)
            key = f"{name}/{span.name}" if len(own.recordings) > 1 else name
            found[key] = replace(part, recordings=(span,))
    tracks = Tracks.joined(found)
    for name, digest in zip(found, digests := tracks.digests(), strict=True):
        if (earlier := [*found][digests.index(digest)]) != name and found[name].pace:
            raise InputError(f"{quote(name)} holds the same tracks as {quote(earlier)}")
    # A unit is claimed for all only if each file states one.
    length = units.length if all(own.units.length for own in files.values()) else ""
    interval = units.interval if all(own.units.interval for own in files.values()) else None
    return replace(tracks, units=TrackUnits(length, interval, units.centre))


def _in_one_unit(parts: Sequence[Sightings]) -> tuple[Rows, str]:
    if len({part.rows.positions.shape[1] for part in parts}) > 1:
        raise InputError("some tracks are in 2-D and some in 3-D")
    if len({part.unit == DEGREES for part in parts}) > 1:
        raise InputError("some tracks are in degrees and some in lengths")
    unit, tables = next((part.unit for part in parts if part.unit), ""), []
    for part in parts:
        if (ratio := length_ratio(part.unit, unit)) is None:
            raise InputError(f"some tracks are in {unit} and some in {part.unit}")
        rows = part.rows
        tables.append(rows if ratio == 1 else replace(rows, positions=rows.positions * ratio))
    return Rows.concatenate(tables), unit


def _together(rows: Rows) -> Rows:
    """Put all rows in one recording.

    Files that each count their individuals from 0 get their names before the ids.
    """
    together = replace(rows, recording=Factor.constant("", len(rows)))
    if len(rows.recording.levels) > 1 and together.in_order().repeats().any():
        return replace(together, id=rows.id.within(rows.recording))
    return together


def _refuse_lone_individuals(rows: Rows) -> None:
    """Refuse recordings of one individual each, which may only be each one's own file."""
    if 1 < len(names := rows.recording.levels) == len(rows.individuals.levels):
        raise InputError(
            Advice(
                f"each of the recordings {listing([*names])} holds one individual, so none "
                f"interact; if they were recorded together, give --recording {TOGETHER}",
                "recording",
            )
        )


def _shared_centre(recordings: Sequence[np.ndarray]) -> tuple[float, float] | None:
    """Return the middle of one map for all recordings, or None if their sites are far apart."""
    middles = np.array([*map(middle, recordings)])
    centre = middle(middles)
    apart = (middles - centre + 180) % 360 - 180
    return centre if abs(apart).max() < _ONE_SITE else None
