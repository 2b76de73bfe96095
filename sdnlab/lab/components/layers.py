"""What a stage draws. `scripts/paint.js` has a painter for each class.

In place of an array, a string names that field of the player's frame. A colour is one of
`style.PALETTE`, which follows the theme, or any CSS colour. With several colours, `shades` gives
each row's place among them, and a fraction mixes two.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from bokeh.colors import named
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.lab.components import wire
from sdnlab.lab.components.style import PALETTE
from sdnlab.measure import Measure

Rows = Any
"""An array, a tensor, nested lists, a `Measure`, or the name of a frame's field."""

_ARRAYS = ("points", "paths", "vectors", "weights", "shades", "shift", "about", "corners")
_COLOURS = {*PALETTE, *named.__all__, "transparent"}


@dataclass(frozen=True, eq=False)
class Layer:
    columns: ClassVar[tuple[int, ...]] = (2,)
    _: KW_ONLY
    alpha: float = 1.0

    def __post_init__(self) -> None:
        self.text  # noqa: B018 (so that a fault shows on the line that made it)
        given = getattr(self, "colour", ())
        for name in [given] if isinstance(given, str) else given:
            if not isinstance(name, str) or (name.isalpha() and name.lower() not in _COLOURS):
                raise InputError(f"{name!r} is no CSS colour, and none of {', '.join(PALETTE)}")

    @property
    def names(self) -> dict[str, str]:
        """The frame's fields that it draws, by the argument that names each."""
        return {k: rows for k in _ARRAYS if isinstance(rows := getattr(self, k, None), str)}

    @cached_property
    def text(self) -> str:
        """As the browser gets it."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        if isinstance(cloud := values.get("points"), Measure) and values.get("weights", 0) is None:
            values["weights"] = cloud.weights
        given = {name: values[name] for name in _ARRAYS if values.get(name) is not None}
        values |= {name: self._array(name, given[name]) for name in given.keys() - self.names}
        return wire.encode({**values, "kind": type(self).__name__, "names": self.names})

    def _array(self, name: str, rows: Rows) -> Any:
        if name == "paths" and isinstance(rows, Sequence):
            return [self._array("points", path) for path in rows if len(wire.numbers(path))]
        array = wire.numbers(rows).astype(np.float32)
        if name == "paths" and array.ndim == 2 and array.size:
            raise InputError(f"Lines takes a list of paths, not one of shape {list(array.shape)}")
        axes = {"points": 2, "vectors": 2, "paths": 3}.get(name)
        if axes and array.size and (array.ndim != axes or array.shape[-1] not in self.columns):
            raise InputError(
                f"{type(self).__name__} needs rows of {' or '.join(map(str, self.columns))} "
                f"numbers, but its {name} have shape {list(array.shape)}"
            )
        return array


@dataclass(frozen=True, eq=False)
class Points(Layer):
    """Discs in 2-D or 3-D, whose area follows their weight."""

    columns = (2, 3)
    points: Rows
    colour: str | Sequence[str] = "accent"
    _: KW_ONLY
    shades: Rows = None
    weights: Rows = None
    radius: float | None = None
    """Of the heaviest, in the stage's units. Or give `pixels`, or `size` times what suits."""
    pixels: float | None = None
    size: float = 1.0
    unit_weight: float | None = None
    """A point of this weight has that radius, in place of the heaviest."""
    edge: str | None = None
    edge_width: float = 2.0
    square: bool = False


@dataclass(frozen=True, eq=False)
class Lines(Layer):
    """Strokes: a list of paths `[m, 2]`, or an array `[k, m, 2]`."""

    paths: Rows
    colour: str = "text"
    _: KW_ONLY
    width: float = 1.5
    """In pixels. `brush` adds to it, in the stage's units."""
    brush: float = 0.0


@dataclass(frozen=True, eq=False)
class Arrows(Layer):
    """Each vector, centred on its point. With `pixels`, all have that length."""

    points: Rows
    vectors: Rows
    colour: str = "muted"
    _: KW_ONLY
    width: float = 1.0
    pixels: float | None = None


@dataclass(frozen=True, eq=False)
class Density(Layer):
    """Points blurred over a radius, by default a thirtieth of their extent."""

    points: Rows
    colour: str = "muted"
    _: KW_ONLY
    weights: Rows = None
    blur: float | None = None
    contrast: float = 1.0
    shift: Rows = None


@dataclass(frozen=True, eq=False)
class Trails(Layer):
    """The paths so far of the first 150 rows of a frame's field."""

    points: str
    colour: str | Sequence[str] = "muted"
    _: KW_ONLY
    shades: Rows = None
    alpha: float = 0.35


@dataclass(frozen=True, eq=False)
class Darts(Layer):
    """Rows (x, y, vx, vy), or the same in 3-D, each pointing along its velocity."""

    columns = (4, 6)
    points: Rows
    colour: str | Sequence[str] = "accent"
    _: KW_ONLY
    shades: Rows = None
    about: Rows = None
    """The place that the camera turns about, in 3-D."""


@dataclass(frozen=True, eq=False)
class Labels(Layer):
    points: Rows
    texts: Sequence[str]
    colour: str | Sequence[str] = "green"
    _: KW_ONLY
    shades: Rows = None


@dataclass(frozen=True, eq=False)
class Picture(Layer):
    """An image, given as a data URL, between its bottom left and top right corners."""

    url: str
    corners: Rows


@dataclass(frozen=True, eq=False)
class Spotlight(Layer):
    """A rectangle between two opposite corners, outside which all is dimmed."""

    corners: Rows


@dataclass(frozen=True, eq=False)
class Ground(Layer):
    """A grid fixed to the ground, which shows the view's drift and zoom."""

    colour: str = "hover"


def circle(centre: Rows, radius: float) -> NDArray:
    """Return a circle as a path."""
    angle = np.linspace(0, 2 * np.pi, 73)
    return wire.numbers(centre) + radius * np.stack([np.cos(angle), np.sin(angle)], 1)


def segments(starts: Rows, ends: Rows) -> NDArray:
    """Return a path from each start to its end. One start may serve all the ends."""
    return np.stack(np.broadcast_arrays(wire.numbers(starts), wire.numbers(ends)), 1)


def handles(places: Rows, colour: str) -> Points:
    return Points(places, colour, pixels=9.7, edge="card", edge_width=2.5)
