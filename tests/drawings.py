"""Digits as strokes on the unit square, y up."""

import numpy as np


def _arc(x, y, rx, ry, start, stop):
    angle = np.radians(np.linspace(start, stop, 16))
    return np.stack([x + rx * np.cos(angle), y + ry * np.sin(angle)], 1)


DRAWINGS = {
    "0": [_arc(0.5, 0.5, 0.2, 0.32, 90, 450)],
    "1": [np.array([[0.5, 0.85], [0.5, 0.15]])],
    "3": [
        np.vstack([_arc(0.48, 0.66, 0.17, 0.15, 150, -90), _arc(0.48, 0.33, 0.2, 0.18, 90, -150)])
    ],
    "4": [
        np.array([[0.4, 0.85], [0.28, 0.45], [0.72, 0.45]]),
        np.array([[0.62, 0.8], [0.6, 0.15]]),
    ],
    "7": [np.array([[0.28, 0.8], [0.72, 0.8], [0.42, 0.15]])],
}


def as_csv(strokes):
    rows = (f"{x},{y},{k}" for k, stroke in enumerate(strokes) for x, y in stroke)
    return "x,y,stroke\n" + "\n".join(rows) + "\n"
