"""Which columns hold positions, and whether several sets of them are individuals or keypoints."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking.labels import DEGREES, ID, chosen, numbered, split_unit, unit_of
from sdnlab.errors import Advice, InputError
from sdnlab.io.names import (
    AXIS_FORMS,
    BOX_FORM,
    DEGREES_FORM,
    LATITUDE,
    LONGITUDE,
    MAP_FORMS,
    PLACE,
    SINGLE_PARTS,
    has_role,
    has_word,
    words,
)
from sdnlab.io.table import XYZ, Column, listing, quote

LEAST_LIKELIHOOD = 0.6
"""This is DeepLabCut's default cutoff, below which a keypoint's position is only a guess."""

_LABELLED = (
    r"(?P<label>.+)/(?P<axis>[xyz])",
    r"(?P<axis>[xyz])([ _.-]|(?=\d))(?P<label>.+)",
    r"(?P<label>.+?)([ _.-]|(?<=\d)|(?-i:(?<=[a-z])(?=[XYZ])))(?P<axis>[xyz])",
    r"(?P<label>.+?)[ _.-](?P<axis>[xyz])(?P<number>[ _.-]?\d+)",
)


@dataclass(frozen=True)
class Point:
    """The columns of one point: an individual's place, or that of a keypoint on its body."""

    axes: Sequence[Column]
    likelihood: Column | None = None
    extent: Sequence[Column] = ()
    """These are the width and the height of a box, if the `axes` are its top left corner."""

    @property
    def unit(self) -> str:
        if _are_degrees(*self.axes[:2]):
            return DEGREES
        unit = unit_of(self.axes[0])
        return "" if unit == DEGREES else unit

    def values(self) -> NDArray:
        """Return the positions `[n, d]`, which are NaN where the tracker was not sure."""
        positions = np.column_stack([*map(numbers, self.axes)])
        if self.extent:
            positions += np.column_stack([*map(numbers, self.extent)]) / 2
        if self.likelihood:
            positions[numbers(self.likelihood) < LEAST_LIKELIHOOD] = np.nan
        return positions


def numbers(column: Column) -> NDArray:
    if column.fault:
        raise InputError(f"column {quote(column.name)} needs numbers: {column.fault.split(';')[0]}")
    return np.asarray(column.values, np.float64)


def chosen_point(columns: Sequence[Column], wanted: Sequence[str | int]) -> Point:
    """Return the point that the columns option gives."""
    axes = [chosen(columns, each, "columns") for each in wanted]
    if len(axes) not in (2, 3):
        raise InputError(f"a position has 2 or 3 columns, not {len(axes)}")
    if _are_degrees(axes[1], axes[0]):
        axes[:2] = axes[1], axes[0]
    return Point(axes)


def plain_point(columns: Sequence[Column]) -> Point | None:
    """Find the one position of each row: x and y in their usual spellings, degrees, or a box."""

    def find(*patterns: str) -> list[Column]:
        fits = (re.compile(each, re.I).fullmatch for each in patterns)
        found = [next(compress(columns, map(each, names)), None) for each in fits]
        return [column for column in found if column] if all(found) else []

    names = [split_unit(column.name)[0] for column in columns]
    for pattern in AXIS_FORMS:
        x, y, z = map(pattern.format, XYZ)
        if axes := find(x, y):
            depth = [column for column in find(z) if not column.is_text]
            return Point(axes + depth, next(iter(find("likelihood")), None))
    if axes := find(*map(DEGREES_FORM.format, (LONGITUDE, LATITUDE))) or find(*MAP_FORMS):
        return Point(axes)
    if box := find(*map(BOX_FORM.format, ("left|x", "top|y", "width|w", "height|h"))):
        return Point(box[:2], extent=box[2:])
    return None


def labelled_points(columns: Sequence[Column]) -> dict[str, Point]:
    """Find the points that share a row, such as x1 and y1, or anna_x and anna_y, by label."""
    found: dict[str, dict[str, Column]] = defaultdict(dict)
    for column in columns:
        name = split_unit(column.name)[0]
        if match := next(filter(None, (re.fullmatch(f, name, re.I) for f in _LABELLED)), None):
            label = match["label"] + match.groupdict().get("number", "")
            found[label][match["axis"].lower()] = column
    likelihoods = {c.name[:-11]: c for c in columns if c.name.lower().endswith("likelihood")}
    return {
        label: Point([axes[axis] for axis in XYZ if axis in axes], likelihoods.get(label))
        for label, axes in found.items()
        if axes.keys() >= {"x", "y"}
    }


def keypoints(columns: Sequence[Column]) -> list[Point]:
    """Find the points of the one individual in each row: its body's, or its box's corners."""
    corners = [
        [c for axis in "xy" for c in columns if _is(BOX_FORM.format(form.format(axis)), c)]
        for form in ("{0}[ _.]?(1|min)", "{0}[ _.]?(2|max)")
    ]
    if all(len(axes) == 2 for axes in corners) and len(labelled_points(columns)) <= 2:
        low, high = map(Point, corners)
        if np.mean(low.values() > high.values()) < 0.01:
            return [low, high]
    points = labelled_points(columns)
    names = {column.name for column in columns}
    scored = [p for label, p in points.items() if p.likelihood or f"{label}.score" in names]
    places = {label: point for label, point in points.items() if not _is_no_place(label)}
    on_body = [point for label, point in places.items() if _is_on_body(label)]
    if not scored and not on_body and len(places) > 1:
        raise _unclear(f"any of {listing([*places])} could be the position")
    return scored or on_body or [*places.values()]


def has_numbered_individuals(columns: Sequence[Column]) -> bool:
    """Tell whether the names number several, as fish0_x and fish1_x do beside a centre_x."""
    return len({_owner(label) for label in labelled_points(columns) if numbered(label, ID)}) > 1


def individuals(columns: Sequence[Column]) -> dict[str, list[Point]]:
    """Find each individual's keypoints in a wide table.

    A lone body that has no name is under "".
    """
    points = labelled_points(columns)
    places = {label: point for label, point in points.items() if not _is_no_place(label)}
    owners = {label: _owner(label) for label in places}
    if any(map(_is_body_part, places)):
        owners = _owners_of_bodies([*places])
    elif places and all(point.likelihood for point in places.values()):
        owners = {label: _owner(label) if numbered(label, ID) else "" for label in places}
    bodies: dict[str, dict[str, Point]] = defaultdict(dict)
    for label, owner in owners.items():
        bodies[owner][label] = places[label]
    return {owner: _own_points(owner, body) for owner, body in bodies.items()}


def _owner(label: str) -> str:
    """Return the individual in a label that may say more: fish0 in fish0_pos or fish0_smooth."""
    if found := numbered(label, ID):
        return label[: found[-1].end()]
    return re.sub(rf"^({PLACE})[ _./-]|[ _./-]({PLACE})$", "", label, flags=re.I)


def _owners_of_bodies(labels: Sequence[str]) -> dict[str, str]:
    """Return the individual that each keypoint belongs to, as in mouse1_nose or Nose_1."""

    def owner(label: str) -> str:
        if found := numbered(label, ID):
            return label[: found[0].end()] if found[0].start() == 0 else found[0][0]
        rest = (w for w in words(label) if not has_role(w, "body word", "side word"))
        return "_".join(rest)

    owners = {label: owner(label) for label in labels}
    if all(numbered(name, ID) for name in owners.values()):
        return owners
    parts: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for label, name in owners.items():
        parts[name].add(tuple(word for word in words(label) if word not in words(name)))
    first, *others = parts.values()
    # The numbers in nose1 and nose2 are two animals', and those in spine1 and spine2 are not.
    has_own = any(re.fullmatch(SINGLE_PARTS, word) for part in first for word in part)
    are_numbers = all(name.isdecimal() for name in parts)
    if "" not in parts and (has_own or not are_numbers) and all(each == first for each in others):
        return owners
    if all(map(_is_on_body, labels)) and all(
        name.isdecimal() and not re.search(SINGLE_PARTS, label, re.I)
        for label, name in owners.items()
        if name
    ):
        return dict.fromkeys(labels, "")
    raise _unclear(f"it is not clear which of {listing(labels)} belong to one individual")


def _own_points(owner: str, body: dict[str, Point]) -> list[Point]:
    """Return an individual's keypoints, or only its position if the others are off its body."""
    if len(body) == 1 or all(p.likelihood or _is_on_body(label) for label, p in body.items()):
        return [*body.values()]
    for label, point in body.items():
        if all(word in words(owner) or re.fullmatch(PLACE, word) for word in words(label)):
            return [point]
    if on_body := [point for label, point in body.items() if _is_on_body(label)]:
        return on_body
    raise _unclear(f"any of {listing([*body])} could be the position of {quote(owner)}")


def _unclear(cause: str) -> InputError:
    cure = "name one individual's position with --columns, or remove the other columns"
    return InputError(Advice(f"{cause}; {cure}", "columns"))


def _is(pattern: str, column: Column) -> bool:
    return bool(re.fullmatch(pattern, split_unit(column.name)[0], re.I))


def _are_degrees(x: Column, y: Column) -> bool:
    pairs = (LONGITUDE, x), (LATITUDE, y)
    return all(any(re.fullmatch(axis, word) for word in words(c.name)) for axis, c in pairs)


def _is_no_place(label: str) -> bool:
    return has_word(label, "motion word")


def _is_body_part(label: str) -> bool:
    return has_word(label, "body word")


def _is_on_body(label: str) -> bool:
    return _is_body_part(label) or any(re.fullmatch(PLACE, word) for word in words(label))
