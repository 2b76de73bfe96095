"""Strokes: their form in a link, and what a pen and an eraser do to them.

A sample is x and then y, with y up. Each runs from −1 to 1 in 4,096 steps, written as two
characters of URL-safe base 64. Full stops separate the strokes. The canvas's shorter side spans
−0.5 to 0.5.
"""

import re
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
import param
from numpy.typing import NDArray

from sdnlab.errors import InputError
from sdnlab.ink import Stroke, distance_to
from sdnlab.io.table import NO_NAME
from sdnlab.io.writing import table_csv
from sdnlab.measure import Measure

MAX_SAMPLES = 3000
"""Keeps a link to 15 kB, which browsers and Tornado take."""

_ALPHABET = np.frombuffer(
    f"{string.ascii_uppercase}{string.ascii_lowercase}{string.digits}-_".encode(), np.uint8
)
_DIGIT = np.zeros(128, int)
_DIGIT[_ALPHABET] = range(64)
_STROKE = re.compile(r"(?:[A-Za-z0-9_-]{4})+")


class Strokes(param.String):
    """A parameter that holds encoded strokes. It can be set to a list of paths `[m, 2]` too."""

    def __set__(self, owner: Any, value: Any) -> None:
        is_paths = isinstance(value, list | tuple | np.ndarray)
        super().__set__(owner, encode([np.array(p, float) for p in value]) if is_paths else value)

    def _validate(self, value: Any) -> None:
        if isinstance(value, Measure):
            raise InputError(f"{self.name} takes strokes; give a Measure to the lab's .open")
        super()._validate(value)
        if value and not are_strokes(value):
            raise ValueError(f"{self.name} must be strokes, as a list of paths or as in a link")


def are_strokes(text: object) -> bool:
    if not isinstance(text, str) or len(text) > 5 * MAX_SAMPLES:
        return False
    return all(map(_STROKE.fullmatch, text.split(".")))


def decode(text: str | None) -> list[Stroke]:
    rows = (_DIGIT[np.frombuffer(part.encode(), np.uint8)] for part in (text or "").split("."))
    return [row.reshape(-1, 2, 2) @ [64, 1] / 2047.5 - 1 for row in rows if len(row)]


def encode(strokes: Sequence[Stroke], most: int = MAX_SAMPLES) -> str:
    """Return up to `most` samples as text. Long strokes are thinned, and then the oldest go."""
    while sum(map(len, strokes)) > most:
        long = any(len(stroke) > 8 for stroke in strokes)
        halved = [np.vstack([s[:-1:2], s[-1:]]) if len(s) > 8 else s for s in strokes]
        strokes = halved if long else strokes[1:]
    cells = (np.rint((stroke.clip(-1, 1) + 1) * 2047.5).astype(int) for stroke in strokes)
    digits = (np.stack(np.divmod(row, 64), -1) for row in cells)
    return ".".join(_ALPHABET[row].tobytes().decode() for row in digits)


def fitted(text: str) -> list[Stroke]:
    """Return the strokes centred, with a longer side of 1."""
    every = np.concatenate(paths := decode(text))
    low, high = every.min(0), every.max(0)
    return [(path - (low + high) / 2) / max(*(high - low), 0.05) for path in paths]


def as_csv(drawings: Sequence[str], **columns: Sequence[str]) -> bytes:
    """Return a long table of pen samples, which `sdnlab train` reads. A column has a value for
    each.
    """
    rows = [
        (sample, *(f"'{name}" if name in NO_NAME else name for name in about), number, *place)
        for sample, (drawing, *about) in enumerate(zip(drawings, *columns.values(), strict=True))
        for number, stroke in enumerate(decode(drawing))
        for place in stroke.round(5)
    ]
    names = "sample", *columns, "stroke", "x", "y"
    return table_csv(dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))


def with_stroke(text: str | None, path: NDArray) -> str:
    return encode([*decode(text), path])


def cut(strokes: Sequence[Stroke], path: Stroke, radius: float) -> list[Stroke]:
    """Return the strokes less what lies within the radius of the path, also between samples."""
    pieces = []
    for stroke in strokes:
        lengths = np.linalg.norm(np.diff(stroke, axis=0), axis=1)
        near = distance_to([path], stroke[:-1]) < radius + lengths
        parts = np.where(near, np.ceil(6 * lengths / radius).clip(1), 1).astype(int)
        along = np.append(0, np.repeat(1 / parts, parts).cumsum())
        fine = np.stack([np.interp(along, range(len(stroke)), axis) for axis in stroke.T], 1)
        kept = distance_to([path], fine) >= radius
        edges = np.flatnonzero(np.diff(kept)) + 1
        runs = zip(np.split(fine, edges), np.split(kept, edges), strict=True)
        pieces += [piece for piece, stays in runs if stays[0]]
    return pieces
