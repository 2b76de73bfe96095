"""Strokes, as text for a link. `static/strokes.js` is the other half.

A sample is x and then y, with y up. Each runs from −1 to 1 in 4,096 steps, written as two
characters of URL-safe base 64. Full stops separate the strokes. The canvas's shorter side spans
−0.5 to 0.5.
"""

import re
import string
from typing import Any

import numpy as np
import param

from sdnlab.ink import Stroke

MAX_SAMPLES = 3000
"""Keeps a link to 15 kB, which browsers and Tornado take."""

_ALPHABET = string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_"
_DIGIT = {character: value for value, character in enumerate(_ALPHABET)}
_STROKE = re.compile(r"(?:[A-Za-z0-9_-]{4})+")


class Strokes(param.String):
    """A setting that holds encoded strokes."""

    def _validate(self, value: Any) -> None:
        super()._validate(value)
        if value and not are_strokes(value):
            raise ValueError("these are not strokes")


def are_strokes(text: object) -> bool:
    if not isinstance(text, str) or len(text) > 5 * MAX_SAMPLES:
        return False
    return all(map(_STROKE.fullmatch, text.split(".")))


def decode(text: str) -> list[Stroke]:
    digits = ([_DIGIT[character] for character in stroke] for stroke in text.split(".") if stroke)
    return [np.reshape(row, (-1, 2, 2)) @ [64, 1] / 2047.5 - 1 for row in digits]


def encode(strokes: list[Stroke]) -> str:
    cells = (np.rint((stroke.clip(-1, 1) + 1) * 2047.5).astype(int).ravel() for stroke in strokes)
    return ".".join("".join(_ALPHABET[v // 64] + _ALPHABET[v % 64] for v in row) for row in cells)
