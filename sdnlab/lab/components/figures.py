"""Charts that write themselves as SVG and as CSV.

Bokeh's export needs a browser on the server. A page can show this SVG too, which costs a visit far
less than a Bokeh figure does.
"""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, Protocol

import numpy as np
from markupsafe import Markup

from sdnlab.io.writing import table_csv
from sdnlab.lab.components.readings import figure
from sdnlab.lab.components.style import PALETTE, colour
from sdnlab.lab.links import shorten

Mark = Literal["solid", "dashed", "dots"]
STYLES: tuple[tuple[str, Mark], ...] = ("accent", "solid"), ("warm", "dashed")
"""The colours and marks of a chart's first and second line."""

_WIDTH, _LINE, _LETTER = 400, 17, 6.4  # the picture's width, a line's height and a letter's width
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 382, 28, 188  # the edges of a plot
_TEXT = '<text x="{:.1f}" y="{:.1f}" text-anchor="{}" font-size="{}" style="fill:{}">{}</text>'
_BOX = '<rect x="{:.1f}" y="{}" width="{:.1f}" height="{}" rx="4" opacity="{:.2}" style="fill:{}"/>'
_PATH = (
    '<polyline points="{}" stroke-width="{}" stroke-dasharray="{}" fill="none" style="stroke:{}"/>'
)
_DOT = '<circle cx="{:.1f}" cy="{:.1f}" r="3" opacity="0.8" style="fill:{}"/>'
_NOT_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class Figure(Protocol):
    """A chart that a visitor can save."""

    @property
    def title(self) -> str: ...
    def svg(self, *, on_page: bool = False) -> Markup: ...
    def csv(self) -> bytes: ...


@dataclass(frozen=True)
class Line:
    """A series of a chart. NaN breaks it, and `spread` draws a bar above and below each point."""

    name: str
    x: Sequence[float] = ()
    y: Sequence[float] = ()
    colour: str = "accent"
    mark: Mark = "solid"
    spread: Sequence[float] = ()


@dataclass(frozen=True)
class LineChart:
    title: str
    lines: Sequence[Line]
    x_label: str = "x"
    log_x: bool = False
    log_y: bool = False
    is_fraction: bool = False
    """Whether y is shown as a percentage."""
    categories: Sequence[str] = ()
    """The names of x = 0, 1, 2 and so on, in place of numbers."""
    note: str = ""
    """It stands under the chart."""
    x_span: Sequence[float] = ()
    """The axes reach these values, and those of the lines."""
    y_span: Sequence[float] = ()

    def ends(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """Return the ends of the axis across, and those of the axis up."""
        xs = [*self.x_span, *(x for line in self.lines for x in line.x)]
        xs += [-0.4, len(self.categories) - 0.6] if self.categories else []
        ys = [*self.y_span, *(y for line in self.lines for y in line.y)]
        for line in self.lines:
            ys += [y + d for y, s in zip(line.y, line.spread, strict=False) for d in (-s, s)]
        return span(xs, self.log_x, 0), span(ys, self.log_y, 0.08)

    def csv(self) -> bytes:
        """Return a row for each point."""
        rows = [
            (line.name, x, y)
            for line in self.lines
            for x, y in zip(line.x, line.y, strict=True)
            if math.isfinite(x + y)
        ]
        names, xs, ys = (np.array([row[k] for row in rows]) for k in range(3))
        return table_csv({"series": names, self.x_label: xs, self.title: ys})

    def svg(self, *, on_page: bool = False) -> Markup:
        canvas, lines = _Canvas(self.title, on_page), [line for line in self.lines if len(line.x)]
        x_ends, y_ends = self.ends()
        across = _Axis(x_ends, self.log_x, _LEFT, _RIGHT)
        up = _Axis(y_ends, self.log_y, _BOTTOM, _TOP)
        for y in up.ticks():
            canvas.path([(_LEFT, up(y)), (_RIGHT, up(y))], "line", 1)
            label = f"{figure(100 * y, 6)}%" if self.is_fraction else figure(y, 6)
            canvas.text(_LEFT - 5, up(y) + 4, label, "end")
        named: list[tuple[float, str]] = [*enumerate(self.categories)]
        for x, label in named or [(x, figure(x, 6)) for x in across.ticks()]:
            canvas.text(across(x), _BOTTOM + 15, label, "middle")
        bottom = _BOTTOM + 32
        canvas.text((_LEFT + _RIGHT) / 2, bottom, self.x_label, "middle")
        for line in lines:
            canvas.series([(across(x), up(y)) for x, y in zip(line.x, line.y, strict=True)], line)
            for x, y, spread in zip(line.x, line.y, line.spread, strict=False):
                if spread > 0:
                    canvas.path([(across(x), up(y + d)) for d in (-spread, spread)], line.colour, 2)
            bottom += 4
            canvas.series([(x, bottom + _LINE - 4) for x in (6, 24)], line)
            for part in textwrap.wrap(line.name, 58, max_lines=3):
                canvas.text(32, bottom := bottom + _LINE, part, ink="text")
        return canvas.svg(bottom + 8, self.note)


@dataclass(frozen=True)
class HeatMap:
    title: str
    rows: Sequence[str]
    columns: Sequence[str]
    cells: Sequence[Sequence[tuple[float, str, str]]]
    """Each has a shade from 0 to 1, a reading, and a second line."""
    row_label: str = ""
    column_label: str = ""
    note: str = ""

    def svg(self, *, on_page: bool = False) -> Markup:
        canvas, rows = _Canvas(self.title, on_page), [shorten(name, 24) for name in self.rows]
        left = 10 + _LETTER * max(map(len, [*rows, self.row_label]))
        width, height, top = (
            (_WIDTH - left) / len(self.columns),
            36,
            58 if self.column_label else 42,
        )
        canvas.text(left - 8, top - 6, self.row_label, "end")
        canvas.text((left + _WIDTH) / 2, top - 22, self.column_label, "middle")
        for j, name in enumerate(self.columns):
            label = shorten(name, max(3, int(width / _LETTER)))
            canvas.text(left + (j + 0.5) * width, top - 6, label, "middle", "text")
        for i, (name, cells) in enumerate(zip(rows, self.cells, strict=True)):
            y = top + i * height
            canvas.text(left - 8, y + 21, name, "end", "text")
            for j, (shade, reading, second) in enumerate(cells):
                x, middle = left + j * width, left + (j + 0.5) * width - 1
                canvas.box(x, y, width - 2, height - 2, "hover", 1)
                canvas.box(x, y, width - 2, height - 2, "accent", 0.5 * shade)
                canvas.text(middle, y + (15 if second else 21), reading, "middle", "text")
                canvas.text(middle, y + 29, second, "middle", "text", 10)
        return canvas.svg(top + height * len(rows), self.note)


def span(values: Sequence[float], log: bool, margin: float) -> tuple[float, float]:
    """Return the ends of an axis that holds these values, with a margin as a share of it."""
    places = np.array(values, float)
    places = places[np.isfinite(places)]
    places = np.log(places[places > 0]) if log else places
    low, high = (places.min(), places.max()) if len(places) else (0.0, 1.0)
    flat = 1e-3 * abs(high) if margin else 0  # times, which take no margin, may be far from 0
    room = margin * (high - low) if high - low > flat else 0.05 * abs(high) or 0.05
    ends = np.array([low - room, high + room])
    return tuple((np.exp(ends) if log else ends).tolist())


class _Axis:
    """Calling it gives a value's place between two edges, or NaN if it has none."""

    def __init__(self, ends: tuple[float, float], log: bool, start: int, end: int):
        (self._low, self._high), self._log, self._edges = ends, log, (start, end)

    def __call__(self, value: float) -> float:
        if self._log and not value > 0:
            return math.nan
        scale: Callable[[float], float] = math.log if self._log else float
        share = (scale(value) - scale(self._low)) / (scale(self._high) - scale(self._low))
        return self._edges[0] + share * (self._edges[1] - self._edges[0])

    def ticks(self) -> list[float]:
        low, high = self._low, self._high
        if self._log and high > 30 * low:
            powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
            return [10.0**k for k in powers[:: 1 + len(powers) // 6]]
        unit = 10.0 ** math.floor(math.log10(least := (high - low) / 5))
        step = next(k * unit for k in (1, 2, 5, 10) if k * unit >= least)
        return [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]


class _Canvas:
    """An SVG picture in the making: in the theme of the page around it, or else on white."""

    def __init__(self, title: str, on_page: bool):
        self._title, self._on_page, self._parts = title, on_page, list[Markup]()
        self.text(0, 15, title, ink="text", size=14)

    def text(
        self,
        x: float,
        y: float,
        words: str,
        anchor: str = "start",
        ink: str = "muted",
        size: int = 12,
    ) -> None:
        if words:
            self._add(_TEXT, x, y, anchor, size, self._paint(ink), _NOT_XML.sub(" ", words))

    def box(self, x: float, y: float, width: float, height: float, ink: str, alpha: float) -> None:
        self._add(_BOX, x, y, width, height, float(alpha), self._paint(ink))

    def path(
        self, points: Sequence[tuple[float, float]], ink: str, width: float, dashes: str = "none"
    ) -> None:
        places = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        self._add(_PATH, places, width, dashes, self._paint(ink))

    def series(self, points: Sequence[tuple[float, float]], line: Line) -> None:
        pieces = groupby(points, lambda point: math.isfinite(sum(point)))
        for piece in (list(piece) for is_finite, piece in pieces if is_finite):
            if line.mark == "dots" or len(piece) == 1:
                for x, y in piece:
                    self._add(_DOT, x, y, self._paint(line.colour))
            else:
                self.path(piece, line.colour, 2, "5 3" if line.mark == "dashed" else "none")

    def svg(self, height: float, note: str) -> Markup:
        for part in textwrap.wrap(note, 60):
            self.text(0, (height := height + _LINE) - 4, part)
        size = f'width="{1.5 * _WIDTH:.0f}" height="{1.5 * height:.0f}" style="background:white"'
        size = (
            'style="display:block;width:100%;max-width:480px;margin:auto"'
            if self._on_page
            else size
        )
        whole = Markup(
            '<svg xmlns="http://www.w3.org/2000/svg" role="img" aria-label="{}" '
            'viewBox="-2 0 {} {:.0f}" font-family="system-ui, sans-serif" {}>{}</svg>'
        )
        title = _NOT_XML.sub(" ", self._title)
        return whole.format(title, _WIDTH + 4, height, Markup(size), Markup("\n").join(self._parts))

    def _paint(self, name: str) -> str:
        return colour(name) if self._on_page else PALETTE[name][0]

    def _add(self, form: str, *values: object) -> None:
        self._parts.append(Markup(form).format(*values))
