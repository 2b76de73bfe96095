"""The tools whose columns mean more than their names say. A new one is a function in `SCHEMAS`."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from sdnlab.data.tracking.labels import PIXELS, split_unit, unit_named
from sdnlab.data.tracking.positions import Point, labelled_points
from sdnlab.errors import Advice, InputError
from sdnlab.io.profile import are_whole
from sdnlab.io.table import Column, Table

VERBATIM = ("parent", "individual-local-identifier", "tag-local-identifier")
"""These columns of the tools hold names, however much they look like numbers."""


@dataclass(frozen=True)
class TrackerSchema:
    """The roles and units that a tracker's format settles. The rest goes by the usual names."""

    time: Column | None = None
    id: Column | None = None
    point: Point | None = None
    bodies: dict[str, list[Point]] = field(default_factory=dict)
    """These are each individual's keypoints, if a row holds them all."""
    void: tuple[NDArray, str] | None = None
    """These are the rows that the tool marks as invalid, and what it calls them."""
    not_id: Column | None = None
    """This column has the name of an id, but follows nobody."""
    unit: str = ""
    is_one_individual: bool = False
    is_one_video: bool = False
    is_one_arena: bool = False
    """This is True if its groups are known to have moved among each other."""


def schema_of(table: Table) -> TrackerSchema:
    named = {split_unit(column.name)[0].lower(): column for column in reversed(table.columns)}
    return next(filter(None, (schema(table.columns, named) for schema in SCHEMAS)), TrackerSchema())


def _deeplabcut(columns: Sequence[Column], named: dict[str, Column]) -> TrackerSchema | None:
    """Recognise DeepLabCut's table.

    Its header's rows are joined by slashes, and its first column counts the frames.
    """
    if not columns[0].name.lower().endswith("/coords"):
        return None
    bodies = defaultdict(list)
    for label, point in labelled_points(columns).items():
        bodies[label.rpartition("/")[0]].append(point)
    if len(bodies) > 1:
        bodies.pop("single", None)  # the arena's landmarks
    return TrackerSchema(
        Column("frame", columns[0].values, columns[0].fault), bodies=bodies, is_one_video=True
    )


def _sleap(columns: Sequence[Column], named: dict[str, Column]) -> TrackerSchema | None:
    """Recognise SLEAP's table, in which a project of one animal leaves the track empty."""
    if not {"track", "frame_idx"} <= named.keys():
        return None
    is_untracked = (named["track"].labels() == "").all()
    return TrackerSchema(is_one_individual=is_untracked, is_one_video=True)


def _trex(columns: Sequence[Column], named: dict[str, Column]) -> TrackerSchema | None:
    """Recognise TRex's table, and take its centroid.

    Its plain X and Y are the head's, which is lost whenever the posture is.
    """
    sources = [s for s in ("#wcentroid", "#centroid", "#pcentroid") if f"y{s}" in named]
    if not sources or f"x{sources[0]}" not in named:
        return None
    point = Point([named[axis + sources[0]] for axis in "xy"])
    void = (named["missing"].values == 1, "") if "missing" in named else None
    has_ids = any(name in named for name in ("id", "individual", "fish"))
    return TrackerSchema(point=point, void=void, is_one_individual=not has_ids)


def _imaris(columns: Sequence[Column], named: dict[str, Column]) -> TrackerSchema | None:
    """Recognise Imaris's table, in which the ID is a spot's, and the spot's parent its track."""
    if not {"position x", "position y"} <= named.keys():
        return None
    units = named["unit"].take(np.arange(1)).texts() if "unit" in named else [""]
    return TrackerSchema(id=named.get("trackid") or named.get("parent"), unit=unit_named(units[0]))


def _movebank(columns: Sequence[Column], named: dict[str, Column]) -> TrackerSchema | None:
    """Recognise Movebank's table.

    Its names have hyphens on the website, underscores from the API, and points from R.
    """
    named = {re.sub("[_. ]", "-", name): column for name, column in named.items()}
    if not {"location-long", "location-lat"} <= named.keys():
        return None

    def says(name: str, word: str) -> NDArray:
        if name not in named:
            return np.zeros(len(columns[0].values), bool)
        spellings = [word, word.upper(), word.title(), str(int(word == "true"))]
        return np.isin(named[name].texts(), spellings)

    outliers = says("visible", "false")
    if "visible" not in named:
        marked = [
            says(f"{by}-marked-outlier", "true") for by in ("manually", "algorithm", "import")
        ]
        outliers = np.any(marked, 0) & ~says("manually-marked-valid", "true")
    ids = ("individual-local-identifier", "individual-id", "tag-local-identifier", "tag-id")
    given = (named[name] for name in ids if name in named)
    return TrackerSchema(
        named.get("timestamp"),
        next((c for c in given if c.fault or np.isfinite(c.values).any()), None),
        Point([named["location-long"], named["location-lat"]]),
        void=(outliers, "marked as outliers"),
    )


def _cellprofiler(columns: Sequence[Column], named: dict[str, Column]) -> TrackerSchema | None:
    """Recognise CellProfiler's table.

    Its objects are numbered afresh in each image, so only another column can name a track.
    """
    if not {"imagenumber", "objectnumber"} <= named.keys():
        return None
    return TrackerSchema(not_id=named["objectnumber"])


def _highd(columns: Sequence[Column], named: dict[str, Column]) -> TrackerSchema | None:
    """Recognise highD's table, whose x and y are a vehicle's upper left corner, in metres."""
    if not {"x", "y", "width", "height", "xvelocity", "precedingid", "laneid"} <= named.keys():
        return None
    box = Point([named["x"], named["y"]], extent=[named["width"], named["height"]])
    return TrackerSchema(point=box, unit="m")


def _metrica(columns: Sequence[Column], named: dict[str, Column]) -> TrackerSchema | None:
    """Recognise Metrica's table, with each player's name over the x and nothing over the y."""
    xs, ys = columns[3::2], columns[4::2]
    if [column.name for column in columns[:2]] != ["Period", "Frame"] or len(xs) != len(ys):
        return None
    if not ys or not all(y.name.startswith("Unnamed: ") for y in ys):
        return None
    return TrackerSchema(bodies={x.name: [Point([x, y])] for x, y in zip(xs, ys, strict=True)})


def _flock_lab(columns: Sequence[Column], named: dict[str, Column]) -> TrackerSchema | None:
    """Recognise the Flock lab's export, whose groups are flocks that were painted in one sky."""
    names = [column.name for column in columns]
    is_own = names[:5] == ["time", "id", "group", "x", "y"] and names[-1] == "weight"
    return TrackerSchema(is_one_arena=True) if is_own and "vx" in names else None


SCHEMAS: tuple[Callable[[Sequence[Column], dict[str, Column]], TrackerSchema | None], ...] = (
    _deeplabcut,
    _sleap,
    _trex,
    _imaris,
    _movebank,
    _cellprofiler,
    _highd,
    _metrica,
    _flock_lab,
)


def unstacked(table: Table) -> Table:
    """Return Ctrax's table with a row for each fly in each frame, and any other as it is.

    It has no header, and a row for each frame. Each fly has six columns: its id, x and y, and its
    ellipse's two axes and angle. A negative id leaves the six empty.
    """
    columns = table.columns
    if table.named or len(columns) < 12 or len(columns) % 6 or any(c.fault for c in columns):
        return table
    flies = np.column_stack([column.values for column in columns]).reshape(-1, 6)
    present = np.flatnonzero(flies[:, 0] >= 0)
    ids, x, y, major, minor, angle = flies[present].T
    frames = present // (len(columns) // 6)
    are_ellipses = (major >= minor) & (minor > 0) & (abs(angle) < 2 * np.pi)
    if not len(ids) or not are_whole(ids) or are_ellipses.mean() < 0.95:
        return table
    found = {"frame": frames.astype(float), "id": ids, "x": x, "y": y}
    return Table([*map(Column, found, found.values())], warnings=table.warnings)


def schema_without_header(table: Table) -> TrackerSchema | None:
    """Return the schema of MOT, VATIC, ETH and UCY, or PeTrack, if the values bear it out."""
    columns = table.columns
    if len(columns) >= 10 and columns[9].is_text and columns[9].fault:
        return _vatic(columns)
    if len(columns) < 4 or any(column.is_text for column in columns):
        return None
    first, second = (column.values for column in columns[:2])
    if not (are_whole(first) and are_whole(second)):
        return None
    if len(columns) in (9, 10):
        return _mot(columns)
    if len(columns) == 8 and not columns[3].values.any() and not columns[6].values.any():
        axes = [columns[2], columns[4]]  # ETH's obsmat: x, z, y, and then their velocities
    elif len(columns) in (4, 5):
        axes = [*columns[2:4]]
    else:
        return None
    positions = np.column_stack([axis.values for axis in axes])
    as_given, swapped = _usual_step(first, second, positions), _usual_step(second, first, positions)
    if not (2 * as_given < swapped or 2 * swapped < as_given):
        return None
    time, identity = columns[:2] if as_given < swapped else columns[1::-1]
    if len(columns) == 5 and _usual_step(time.values, identity.values, columns[4].values[:, None]):
        return None  # the last is no person's height, so it may be a depth or anything else
    return TrackerSchema(Column("frame", time.values, time.fault), identity, Point(axes))


def _mot(columns: Sequence[Column]) -> TrackerSchema | None:
    """Recognise a table in MOT's format.

    Its columns are frame, id, left, top, width, height and confidence; then x, y, z, or class and
    visibility.
    """
    _, _, left, top, width, height, confidence, *rest = (column.values for column in columns)
    if len(rest) == 2:
        fits = are_whole(rest[0]) and (abs(rest[1]) <= 1).all()
    else:
        fits = np.isin(rest[2], (-1, 0)).all()
    if not fits or np.mean((width > 0) & (height > 0)) < 0.5:
        return None
    if ((width > left) & (height > top)).all():
        raise InputError(
            Advice(
                "columns 4 and 5 could be a box's size, as in MOT, or its far corner: add a header "
                "such as frame,id,left,top,width,height or frame,id,x1,y1,x2,y2, or give --columns",
                "columns",
            )
        )
    is_flag = np.isin(confidence, (0, 1)).all() and confidence.any()
    return TrackerSchema(
        Column("frame", columns[0].values, columns[0].fault),
        columns[1],
        Point(columns[2:4], extent=columns[4:6]),
        void=((confidence == 0) & is_flag, "marked to be ignored"),
        unit=PIXELS,
    )


def _vatic(columns: Sequence[Column]) -> TrackerSchema | None:
    """Recognise a table in VATIC's format, as Stanford Drone has it.

    Its columns are an id, two corners, a frame, and the flags lost, occluded and generated.
    """
    ids, left, top, right, bottom, frames, *flags = (column.values for column in columns[:9])
    are_boxes = (left <= right).all() and (top <= bottom).all()
    if not (are_boxes and are_whole(ids) and are_whole(frames) and np.isin(flags, (0, 1)).all()):
        return None
    extent = [Column("width", right - left), Column("height", bottom - top)]
    return TrackerSchema(
        Column("frame", frames, columns[5].fault),
        columns[0],
        Point(columns[1:3], extent=extent),
        void=(flags[0] == 1, "marked as lost"),
        unit=PIXELS,
    )


def _usual_step(times: NDArray, ids: NDArray, positions: NDArray) -> float:
    """Return the median step along the tracks that these times and ids would make."""
    order = np.lexsort([times, ids])
    steps = np.linalg.norm(np.diff(positions[order], axis=0), axis=1)
    steps = steps[(np.diff(ids[order]) == 0) & np.isfinite(steps)]
    return float(np.median(steps)) if len(steps) else np.inf
